//! The size and the replica count of the streams: noticing that they differ, and changing them.

use async_nats::jetstream::stream::{self, RetentionPolicy, Stream};
use bytesize::ByteSize;
use slotkeep_model::{Code, Result};
use strum::IntoEnumIterator;

use crate::{Bus, BusSettings, Lane, streams::refusal};

/// What an operator may choose about the streams. `None` is no choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// The size of the ingress stream, of which the others are fractions.
    pub bytes: Option<u64>,
    pub replicas: Option<usize>,
}

impl Bus {
    /// Gives every stream the shape that `settings` ask for, while services use them.
    /// Returns how many had to be changed.
    pub async fn reshape(urls: &str, settings: BusSettings) -> Result<usize> {
        let bus = Self::dial(urls, settings).await?;
        let mut changes = Vec::new();
        for lane in Lane::iter() {
            let stream = bus.ensure_stream(lane).await?;
            let stream::Info { config, state, .. } = stream.cached_info();
            let asked = bus.as_asked(lane, config);
            // The server would make room by dropping the oldest messages.
            let shrinks = config.max_bytes.cast_unsigned() > asked.max_bytes.cast_unsigned();
            if shrinks
                && config.retention == RetentionPolicy::WorkQueue
                && state.bytes > bus.capacity_bytes(lane)
            {
                return Err(Code::SettingsInvalid.error(format!(
                    "stream {} holds {} of work, too much for that --stream-size: let the services empty it first",
                    config.name,
                    ByteSize(state.bytes)
                )));
            }
            changes.extend((asked != *config).then_some(asked));
        }
        for config in &changes {
            bus.jetstream
                .update_stream(config)
                .await
                .map_err(|error| refusal(&config.name, &error.kind()))?;
        }
        Ok(changes.len())
    }

    /// Processes with different flags would otherwise undo each other's changes.
    pub(crate) fn check_shape(&self, lane: Lane, stream: &Stream) -> Result<()> {
        let found = &stream.cached_info().config;
        let asked = self.as_asked(lane, found);
        if asked == *found {
            return Ok(());
        }
        let describe = |config: &stream::Config| {
            let size = u64::try_from(config.max_bytes)
                .map_or("unlimited".into(), |bytes| ByteSize(bytes).to_string());
            format!("size {size}, replicas {}", config.num_replicas)
        };
        Err(Code::SettingsInvalid.error(format!(
            "stream {} has {}, but the settings ask for {}: run `slotkeep migrate` with the same --stream-size \
             and --stream-replicas to change it, or leave them unset",
            found.name,
            describe(found),
            describe(&asked)
        )))
    }

    fn as_asked(&self, lane: Lane, found: &stream::Config) -> stream::Config {
        let Shape { bytes, replicas } = self.settings.asked;
        stream::Config {
            max_bytes: bytes.map_or(found.max_bytes, |_| self.stream_config(lane).max_bytes),
            num_replicas: replicas.unwrap_or(found.num_replicas),
            ..found.clone()
        }
    }
}
