//! The connection to NATS.

use std::{fmt, sync::Arc, time::Duration};

use async_nats::{Client, ServerInfo, connection::State, jetstream};
use slotkeep_model::{Code, Network, Result};
use strum::IntoEnumIterator;
use uuid::Uuid;

use crate::{Access, Lane, Shape};

/// Room for the largest document with its headers; also the server's default.
const MIN_MAX_PAYLOAD: usize = 1 << 20;
const OLDEST: Version = Version(2, 9);
/// Older clusters can acknowledge a message that they did not store.
const OLDEST_CLUSTERED: Version = Version(2, 12);

/// A server's major and minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32);

impl Version {
    pub(crate) fn of(server: &ServerInfo) -> Self {
        let mut numbers = server.version.split('.').map(|part| part.parse().unwrap_or(0));
        Self(numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[derive(Clone, Debug)]
pub struct BusSettings {
    pub network: Network,
    /// The store that the streams feed. Two stores must not share streams.
    pub store_id: Uuid,
    pub access: Access,
    /// What this process's settings say. Streams that differ from it are refused at the start.
    pub asked: Shape,
    /// What was last asked of this store, for making streams where `asked` is silent.
    pub remembered: Shape,
}

#[derive(Clone)]
pub struct Bus {
    pub(crate) client: Client,
    pub(crate) jetstream: jetstream::Context,
    pub(crate) settings: Arc<BusSettings>,
}

impl Bus {
    /// Connects to `urls`, separated by commas, and makes the streams that are missing.
    pub async fn connect(urls: &str, settings: BusSettings) -> Result<Self> {
        let bus = Self::dial(urls, settings).await?;
        for lane in Lane::iter() {
            bus.check_shape(lane, &bus.ensure_stream(lane).await?)?;
        }
        Ok(bus)
    }

    /// Connects, and refuses a server that will not do.
    pub(crate) async fn dial(urls: &str, settings: BusSettings) -> Result<Self> {
        let client = settings.access.connect(urls).await?;
        let server = client.server_info();
        // A leaf node without JetStream stores nothing: its account's streams are on the hub.
        let (needed, kind) = if server.jetstream && server.cluster.is_some() {
            (OLDEST_CLUSTERED, "clustered NATS")
        } else {
            (OLDEST, "NATS")
        };
        let version = Version::of(&server);
        if version < needed {
            return Err(
                Code::SettingsInvalid.error(format!("{kind} must be {needed} or later, not {version}"))
            );
        }
        if server.jetstream && server.cluster.is_none() && settings.asked.replicas > Some(1) {
            return Err(Code::SettingsInvalid.error("--stream-replicas above 1 needs a NATS cluster"));
        }
        let bus = Self { jetstream: jetstream::new(client.clone()), client, settings: Arc::new(settings) };
        if !server.jetstream && bus.ping().await.is_err() {
            return Err(Code::SettingsInvalid.error(
                "the NATS server has no JetStream: start it with -js or, for a leaf node, connect it to a hub that has",
            ));
        }
        if server.max_payload < MIN_MAX_PAYLOAD {
            return Err(Code::SettingsInvalid.error("the NATS server's max_payload must be at least 1 MiB"));
        }
        Ok(bus)
    }

    /// While it is away, the client would queue what it is given and deliver it late.
    pub fn check_connected(&self) -> Result<()> {
        let connected = self.client.connection_state() == State::Connected;
        connected.ok_or_else(|| Code::BusUnavailable.error("the connection to NATS is down"))
    }

    /// Asks JetStream something, and changes nothing.
    pub async fn ping(&self) -> Result<()> {
        self.check_connected()?;
        self.find_stream(&self.stream_name(Lane::Ingress)).await.map(drop)
    }

    /// Sends what is still buffered, acknowledgements above all.
    pub async fn flush(&self) {
        // With NATS away they are lost, and their messages come again.
        let _ = tokio::time::timeout(Duration::from_secs(1), self.client.flush()).await;
    }
}
