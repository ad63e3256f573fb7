//! The streams and their consumers: names, limits, and making them exist.

use std::{ops::RangeInclusive, time::Duration};

use async_nats::jetstream::{
    ErrorCode,
    consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull},
    context::{CreateStreamErrorKind, GetStreamErrorKind},
    stream::{self, ConsumerErrorKind, DiscardPolicy, RetentionPolicy, StorageType, Stream},
};
use slotkeep_model::{Code, Error, Result};
use strum::IntoEnumIterator;

use crate::{Bus, BusSettings, unavailable};

const DEFAULT_STREAM_BYTES: u64 = 256 << 20;
/// Two of the largest message.
const MIN_STREAM_BYTES: u64 = 2 << 20;
/// How long the messages of a consumer that died are out of reach. A live one reports progress.
pub(crate) const ACK_WAIT: Duration = Duration::from_secs(6);

/// An arrow between two services: a subject, its work queue, and the consumer that replicas share.
/// `Extracted` alone leads out to users: it keeps its newest messages for consumers of their own.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Lane {
    Signal,
    Ingress,
    Stored,
    #[strum(serialize = "replay.request")]
    ReplayRequest,
    #[strum(serialize = "replay.cancel")]
    ReplayCancel,
    Extracted,
}

impl Lane {
    fn consumer(self) -> &'static str {
        match self {
            Self::Signal => "hydration",
            Self::Ingress => "raw-persist",
            Self::Stored | Self::ReplayRequest | Self::ReplayCancel | Self::Extracted => "core-extract",
        }
    }

    /// The lanes that the service consuming this one reads or, for `Extracted`, writes.
    pub fn list_service_lanes(self) -> impl Iterator<Item = Self> {
        Self::iter().filter(move |lane| lane.consumer() == self.consumer())
    }

    fn bytes(self, ingress_bytes: u64) -> u64 {
        let share = match self {
            Self::Ingress => ingress_bytes,
            Self::Signal => ingress_bytes / 4,
            Self::Extracted => ingress_bytes / 2,
            Self::ReplayRequest => ingress_bytes / 8,
            Self::Stored | Self::ReplayCancel => ingress_bytes / 32,
        };
        share.max(MIN_STREAM_BYTES)
    }
}

/// What a stream holds.
#[derive(Clone, Debug)]
pub struct Backlog {
    pub messages: u64,
    pub bytes: u64,
    pub capacity_bytes: u64,
    /// No message outside these is in the stream.
    pub sequences: RangeInclusive<u64>,
}

impl Bus {
    pub(crate) fn subject(&self, lane: Lane) -> String {
        format!("slotkeep.{}.{lane}", self.settings.network)
    }

    pub(crate) fn stream_name(&self, lane: Lane) -> String {
        format!("slotkeep_{}_{lane}", self.settings.network).replace('.', "_")
    }

    /// The size that this process would give the lane's stream.
    pub fn capacity_bytes(&self, lane: Lane) -> u64 {
        let BusSettings { asked, remembered, .. } = &*self.settings;
        lane.bytes(asked.bytes.or(remembered.bytes).unwrap_or(DEFAULT_STREAM_BYTES))
    }

    pub(crate) fn stream_config(&self, lane: Lane) -> stream::Config {
        let (retention, discard) = match lane {
            // An absent reader must not halt ingestion.
            Lane::Extracted => (RetentionPolicy::Limits, DiscardPolicy::Old),
            _ => (RetentionPolicy::WorkQueue, DiscardPolicy::New),
        };
        stream::Config {
            name: self.stream_name(lane),
            description: Some(format!("Slotkeep store {}", self.settings.store_id)),
            subjects: vec![self.subject(lane)],
            retention,
            storage: StorageType::File,
            discard,
            max_bytes: i64::try_from(self.capacity_bytes(lane)).unwrap_or(i64::MAX),
            num_replicas: self.settings.asked.replicas.or(self.settings.remembered.replicas).unwrap_or(1),
            // An age limit would delete work that nobody has done.
            max_age: Duration::ZERO,
            // Each sending has an id of its own, so remembering them for long would only cost memory.
            duplicate_window: Duration::from_secs(5),
            ..Default::default()
        }
    }

    pub(crate) async fn ensure_stream(&self, lane: Lane) -> Result<Stream> {
        self.check_connected()?;
        let wanted = self.stream_config(lane);
        let Some(stream) = self.find_stream(&wanted.name).await? else {
            return self.create_stream(wanted).await;
        };
        let found = &stream.cached_info().config;
        if found.description != wanted.description {
            return self.take_over(lane, stream, wanted).await;
        }
        check_unchanged(&stream, &wanted)?;
        Ok(stream)
    }

    pub(crate) async fn find_stream(&self, name: &str) -> Result<Option<Stream>> {
        match self.jetstream.get_stream(name).await {
            Ok(stream) => Ok(Some(stream)),
            Err(error) => match error.kind() {
                GetStreamErrorKind::JetStream(cause) if cause.error_code() == ErrorCode::STREAM_NOT_FOUND => {
                    Ok(None)
                }
                _ => Err(unavailable("looking up a stream")(error)),
            },
        }
    }

    async fn create_stream(&self, config: stream::Config) -> Result<Stream> {
        let name = config.name.clone();
        self.jetstream.create_stream(config).await.map_err(|error| refusal(&name, &error.kind()))
    }

    /// The streams of a store that nobody runs can go: its producers send again what has no receipt.
    async fn take_over(&self, lane: Lane, stream: Stream, wanted: stream::Config) -> Result<Stream> {
        self.check_abandoned(lane, &stream).await?;
        self.jetstream.delete_stream(&wanted.name).await.map_err(unavailable("replacing a stream"))?;
        self.create_stream(wanted).await
    }

    pub(crate) async fn check_abandoned(&self, lane: Lane, stream: &Stream) -> Result<()> {
        let consumer = stream.consumer_info(lane.consumer()).await;
        if consumer.is_ok_and(|consumer| consumer.num_waiting > 0) {
            return Err(Code::SettingsInvalid.error(format!(
                "another {} store is running on this NATS server: give each store its own server or account",
                self.settings.network
            )));
        }
        Ok(())
    }

    pub(crate) async fn ensure_consumer(&self, lane: Lane) -> Result<PullConsumer> {
        let config = pull::Config {
            durable_name: Some(lane.consumer().to_owned()),
            deliver_policy: DeliverPolicy::All,
            ack_policy: AckPolicy::Explicit,
            ack_wait: ACK_WAIT,
            // A message past a delivery limit would stay in the stream for ever; bad ones become dead letters.
            max_deliver: -1,
            max_ack_pending: 4096,
            ..Default::default()
        };
        let stream = self.ensure_stream(lane).await?;
        let mut bound = stream.get_or_create_consumer(lane.consumer(), config.clone()).await;
        if let Err(ConsumerErrorKind::JetStream(cause)) = bound.as_ref().map_err(|error| error.kind())
            && cause.error_code() == ErrorCode::CONSUMER_MAX_PENDING_ACK_EXCESS
        {
            // With 0, the server picks a value within the account's limit.
            let config = pull::Config { max_ack_pending: 0, ..config };
            bound = stream.get_or_create_consumer(lane.consumer(), config).await;
        }
        let consumer: PullConsumer = bound.map_err(unavailable("binding a consumer"))?;
        let found = &consumer.cached_info().config;
        if (found.ack_policy, found.ack_wait, found.max_deliver) != (AckPolicy::Explicit, ACK_WAIT, -1) {
            return Err(Code::SettingsInvalid.error(format!(
                "consumer {} was changed so that it could drop work: delete it, and it is made again",
                lane.consumer()
            )));
        }
        Ok(consumer)
    }

    pub async fn backlog(&self, lane: Lane) -> Result<Backlog> {
        Ok(Backlog::of(&self.ensure_stream(lane).await?))
    }

    /// The sequence number up to which the lane's consumer will deliver nothing more. The stream may still
    /// count such messages: after a partial write, an older server cannot read back what it acknowledged.
    pub async fn get_passed_sequence(&self, lane: Lane) -> Result<u64> {
        let stream = self.ensure_stream(lane).await?;
        Ok(match stream.consumer_info(lane.consumer()).await {
            Ok(consumer) if consumer.num_waiting > 0 && consumer.num_ack_pending == 0 => {
                stream.cached_info().state.last_sequence
            }
            Ok(consumer) => consumer.ack_floor.stream_sequence,
            // No consumer exists yet.
            Err(_) => 0,
        })
    }
}

impl Backlog {
    pub(crate) fn of(stream: &Stream) -> Self {
        let stream::Info { config, state, .. } = stream.cached_info();
        Self {
            messages: state.messages,
            bytes: state.bytes,
            capacity_bytes: config.max_bytes.unsigned_abs(),
            sequences: state.first_sequence..=state.last_sequence,
        }
    }
}

/// Why the stream `name` could not be made or changed.
pub(crate) fn refusal(name: &str, kind: &CreateStreamErrorKind) -> Error {
    let CreateStreamErrorKind::JetStream(cause) = kind else {
        return unavailable("making or changing a stream")(kind);
    };
    match cause.error_code() {
        ErrorCode::STORAGE_RESOURCES_EXCEEDED => {
            Code::SettingsInvalid.error(format!("NATS has no room for stream {name}: lower --stream-size"))
        }
        ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED => {
            Code::SettingsInvalid.error("this store's streams had replicas, and NATS is no cluster: give --stream-replicas 1")
        }
        // Its servers may still be starting.
        ErrorCode::CLUSTER_NO_PEERS => Code::BusUnavailable.error(format!(
            "too few NATS servers are up and have room for stream {name}: start them, or lower --stream-replicas or --stream-size"
        )),
        code => Code::BusUnavailable.error(format!("NATS refused stream {name} with error {}", code.0)),
    }
}

pub(crate) fn check_unchanged(stream: &Stream, wanted: &stream::Config) -> Result<()> {
    let essence =
        |config: &stream::Config| (config.retention, config.discard, config.max_age, config.subjects.clone());
    // The feed's limits are its readers' to change.
    if wanted.retention == RetentionPolicy::WorkQueue
        && essence(&stream.cached_info().config) != essence(wanted)
    {
        return Err(Code::SettingsInvalid.error(format!(
            "stream {} was changed so that it could drop work: delete it, and it is made again",
            wanted.name
        )));
    }
    Ok(())
}
