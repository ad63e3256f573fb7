//! Replaces a stream, which is the only way for a client to clear its write error.

use std::io::SeekFrom;

use async_nats::jetstream::{
    consumer::{self, DeliverPolicy},
    stream::{self, RawMessageErrorKind},
};
use backon::{ConstantBuilder, Retryable};
use bytes::Bytes;
use futures::TryStreamExt;
use slotkeep_model::{Code, Error, Result};
use tokio::{
    fs::File,
    io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt},
};

use crate::{Bus, Lane, Published, unavailable};

/// Once the old stream is deleted, its saved messages exist only in this process.
const RESTORE_RETRIES: ConstantBuilder = ConstantBuilder::new().with_max_times(30);

/// The messages and consumers of a stream that nothing else would recreate.
struct SavedStream {
    config: stream::Config,
    consumers: Vec<consumer::Config>,
    /// Each payload, preceded by its length as a `u64`.
    file: File,
    message_count: u64,
}

impl Bus {
    /// Deletes the stream of `lane` and creates it again, with its durable consumers. Messages that no producer
    /// would send again are carried over unless every consumer has acknowledged them. One caller at a time.
    pub async fn replace_stream(&self, lane: Lane) -> Result<()> {
        let saved = self.save_stream(lane).await?;
        let deletion = self.jetstream.delete_stream(&saved.config.name).await;
        // A deletion whose reply was lost may have happened, and restoring into the old stream only fails.
        let restored = (|| self.restore_stream(lane, &saved)).retry(RESTORE_RETRIES).await;
        restored.map_err(|error| deletion.err().map_or(error, unavailable("deleting a stream")))
    }

    async fn save_stream(&self, lane: Lane) -> Result<SavedStream> {
        let stream = self.ensure_stream(lane).await?;
        let stream::Info { config, state, .. } = stream.cached_info();
        let consumers: Vec<consumer::Info> =
            stream.consumers().try_collect().await.map_err(unavailable("listing consumers"))?;
        let first_unacknowledged = match lane {
            Lane::Signal | Lane::Ingress | Lane::Stored => None,
            Lane::ReplayRequest | Lane::ReplayCancel | Lane::Extracted => {
                consumers.iter().map(|consumer| consumer.ack_floor.stream_sequence + 1).min()
            }
        };
        let mut file = File::from_std(tempfile::tempfile().map_err(build_spool_error)?);
        let mut message_count = 0;
        for sequence in
            first_unacknowledged.unwrap_or(u64::MAX).max(state.first_sequence)..=state.last_sequence
        {
            let payload = match stream.get_raw_message(sequence).await {
                Ok(message) => message.payload,
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => continue,
                Err(error) => return Err(unavailable("reading a stream")(error)),
            };
            let record = [&(payload.len() as u64).to_be_bytes()[..], &payload].concat();
            file.write_all(&record).await.map_err(build_spool_error)?;
            message_count += 1;
        }
        file.flush().await.map_err(build_spool_error)?;
        let configs = consumers.into_iter().map(|consumer| consumer.config);
        let consumers = configs.filter(|config| config.durable_name.is_some()).collect();
        Ok(SavedStream { config: config.clone(), consumers, file, message_count })
    }

    /// A repeated call publishes the messages again, which at-least-once delivery permits.
    async fn restore_stream(&self, lane: Lane, saved: &SavedStream) -> Result<()> {
        // Another process may have created the stream meanwhile, with the default limits.
        let stream = self.ensure_stream(lane).await?;
        self.jetstream.update_stream(&saved.config).await.map_err(unavailable("replacing a stream"))?;
        for config in &saved.consumers {
            // Sequence numbers start again from 1.
            let config = consumer::Config { deliver_policy: DeliverPolicy::All, ..config.clone() };
            let name = config.durable_name.clone().unwrap_or_default();
            stream
                .get_or_create_consumer(&name, config)
                .await
                .map_err(unavailable("restoring a consumer"))?;
        }
        let mut file = saved.file.try_clone().await.map_err(build_spool_error)?;
        file.seek(SeekFrom::Start(0)).await.map_err(build_spool_error)?;
        for _ in 0..saved.message_count {
            let payload = read_record(&mut file).await.map_err(build_spool_error)?;
            if self.publish(lane, payload, None).await? == Published::Full {
                return Err(Code::BusUnavailable.error(format!("the new {lane} stream is full")));
            }
        }
        Ok(())
    }
}

async fn read_record(file: &mut File) -> std::io::Result<Bytes> {
    let (length, mut payload) = (file.read_u64().await?, Vec::new());
    file.take(length).read_to_end(&mut payload).await?;
    Ok(payload.into())
}

fn build_spool_error(cause: std::io::Error) -> Error {
    Code::BusUnavailable.error(format!("a stream's messages cannot be kept in a temporary file: {cause}"))
}
