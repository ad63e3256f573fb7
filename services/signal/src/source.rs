//! The settings of one live source.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use slotkeep_model::{
    Address, Commitment, Filter,
    observation::{Origin, Witness},
    proto::Provenance,
};
use uuid::Uuid;

/// An audit costs a call per address each time, so beyond this many the stream is audited by samples.
const MAX_AUDITED_ADDRESSES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    /// Yellowstone transaction updates.
    Yellowstone,
    YellowstoneStatus,
    YellowstoneBlocks,
    LogsSubscribe,
    BlockSubscribe,
    /// Helius's method.
    TransactionSubscribe,
    /// Asks the RPC pool, and so has no URL of its own.
    Poll,
}

impl Kind {
    pub fn protocol(self) -> &'static str {
        match self {
            Self::Yellowstone | Self::YellowstoneStatus | Self::YellowstoneBlocks => "yellowstone",
            Self::LogsSubscribe | Self::BlockSubscribe | Self::TransactionSubscribe => "websocket",
            Self::Poll => "http",
        }
    }

    fn method(self) -> &'static str {
        match self {
            Self::Yellowstone | Self::TransactionSubscribe => "transaction",
            Self::YellowstoneStatus => "status",
            Self::YellowstoneBlocks | Self::BlockSubscribe => "block",
            Self::LogsSubscribe => "logs",
            Self::Poll => "poll",
        }
    }
}

/// How RPC checks a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audit {
    /// The stream's own evidence makes its claims.
    None,
    /// Its claims wait for RPC to agree on some of their blocks.
    Sampled,
    /// It claims nothing, and repair proves every slot.
    Full,
}

#[derive(Clone, Debug)]
pub struct Source {
    /// Names the source in logs and observations, and its lease.
    pub code: String,
    pub provider: String,
    pub kind: Kind,
    pub url: SecretString,
    pub token: Option<SecretString>,
    pub commitment: Commitment,
    /// Fetch each transaction over RPC, even where the source delivers it whole.
    pub hydrate: bool,
    /// By name. A transaction is taken if any of them matches.
    pub filters: BTreeMap<String, Filter>,
    /// Whether coverage waits for RPC to confirm what the stream delivered. `None` decides by cost.
    pub audit: Option<bool>,
    /// How often the tip is read over RPC, to poll, audit or reconcile up to it.
    pub interval: Duration,
    /// Whether `interval` is lengthened while no transaction matches.
    pub slows_when_idle: bool,
    /// Off only on a network of the user's own.
    pub verifies_signatures: bool,
    /// A stream that shows no new slot for this long is reopened.
    pub stall_timeout: Duration,
    pub max_message_bytes: usize,
}

impl Source {
    /// Whether its stream cannot show by itself that a slot is complete.
    pub fn needs_reconciling(&self) -> bool {
        match self.kind {
            Kind::Yellowstone | Kind::YellowstoneStatus | Kind::YellowstoneBlocks => self.audit == Some(true),
            // A filtered subscription is silent about blocks that hold no match.
            Kind::BlockSubscribe => self.audit == Some(true) || !self.takes_everything(),
            Kind::LogsSubscribe | Kind::TransactionSubscribe | Kind::Poll => true,
        }
    }

    pub fn needs_hydration(&self) -> bool {
        self.hydrate || matches!(self.kind, Kind::YellowstoneStatus | Kind::LogsSubscribe)
    }

    /// Only an unfiltered Yellowstone stream can be checked against its blocks' transaction counts. Any other is
    /// audited, in full where that is cheap.
    pub(crate) fn get_audit(&self, has_rpc: bool) -> Audit {
        let is_counted = self.takes_everything() && self.kind != Kind::BlockSubscribe;
        if self.needs_reconciling() {
            Audit::Full
        } else if is_counted || !has_rpc || self.audit == Some(false) {
            Audit::None
        } else if self.is_cheap_to_list() {
            Audit::Full
        } else {
            Audit::Sampled
        }
    }

    pub(crate) fn is_cheap_to_list(&self) -> bool {
        self.list_addresses().count() <= MAX_AUDITED_ADDRESSES && self.can_list_addresses()
    }

    /// An address comes once for each filter that has it.
    pub fn list_addresses(&self) -> impl Iterator<Item = Address> {
        self.filters.values().flat_map(|filter| &filter.addresses).copied()
    }

    /// Whether it is after every transaction, votes perhaps aside.
    pub(crate) fn takes_everything(&self) -> bool {
        self.filters.values().any(|filter| filter.addresses.is_empty())
    }

    pub(crate) fn takes_votes(&self) -> bool {
        self.filters.values().any(|filter| filter.votes)
    }

    /// The witness for what matched the filters `matched` in one session.
    pub(crate) fn witness(&self, session: Uuid, matched: &[String]) -> Arc<Witness> {
        // Only our own names are kept, so that no server's text reaches the store.
        let names: Vec<_> =
            self.filters.keys().filter(|name| matched.contains(name)).map(String::as_str).collect();
        let filter_code = match names[..] {
            [] => String::new(),
            [name] => name.to_owned(),
            _ => Sha256::digest(names.join("\n"))
                .iter()
                .fold("sha256.".into(), |code, byte| format!("{code}{byte:02x}")),
        };
        Witness::new(Provenance {
            provider: self.provider.clone(),
            endpoint_code: self.code.clone(),
            protocol: self.kind.protocol().into(),
            acquisition_method: self.kind.method().into(),
            origin: Origin::Live.to_string(),
            commitment: self.commitment.as_str().into(),
            capture_session_id: session.as_bytes().to_vec().into(),
            filter_code,
        })
    }

    pub(crate) fn exposed_token(&self) -> Option<&str> {
        self.token.as_ref().map(ExposeSecret::expose_secret)
    }

    /// `Debug` shows every field but the secrets.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        format!("{self:?}") == format!("{other:?}")
            && self.url.expose_secret() == other.url.expose_secret()
            && self.exposed_token() == other.exposed_token()
    }
}
