//! How one attempt can fail, and what each failure means. A fault holds numbers and no remote text.

use std::{fmt, time::Duration};

use crate::LimitError;

/// The JSON-RPC error codes that the pool acts on.
pub mod code {
    /// No validator gives this code. Superbank sheds load with it.
    pub const SERVER_BUSY: i64 = -32000;
    pub const PRUNED: i64 = -32001;
    pub const BLOCK_NOT_AVAILABLE: i64 = -32004;
    pub const NODE_UNHEALTHY: i64 = -32005;
    pub const SLOT_SKIPPED: i64 = -32007;
    pub const SLOT_SKIPPED_IN_STORAGE: i64 = -32009;
    pub const HISTORY_DISABLED: i64 = -32011;
    pub const STATUS_NOT_WRITTEN: i64 = -32014;
    pub const VERSION_UNSUPPORTED: i64 = -32015;
    pub const BEHIND_MIN_CONTEXT_SLOT: i64 = -32016;
    pub const STORAGE_UNREACHABLE: i64 = -32019;
    pub const CURSOR_UNKNOWN: i64 = -32020;
    pub const NO_SLOT_HISTORY: i64 = -32021;
    pub const METHOD_UNKNOWN: i64 = -32601;
    pub const PARAMS_INVALID: i64 = -32602;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Unreachable,
    TimedOut,
    ConnectionLost,
    Throttled {
        pause: Duration,
    },
    Http(u16),
    TooLarge {
        limit_bytes: usize,
    },
    NotJsonRpc,
    ResultMalformed,
    Rpc(i64),
    CapSpent,
    QueueTooLong,
    /// The provider says that the plan's calls or credits are used up.
    QuotaSpent,
    /// Its genesis hash is not the expected one. `served` is the name of that network, if it is known.
    WrongNetwork {
        served: Option<&'static str>,
    },
    /// It gave no genesis hash, and none is assumed for it. `is_permanent` if it lacks the method.
    GenesisRefused {
        is_permanent: bool,
    },
    /// It lacks `getGenesisHash` and `getSlot`, as a validator that serves no history does.
    NoHistoryMethods,
}

impl Fault {
    /// Whether the endpoint as a whole is in trouble, as opposed to this one call.
    pub fn blames_endpoint(self) -> bool {
        matches!(
            self,
            Self::Unreachable
                | Self::TimedOut
                | Self::ConnectionLost
                | Self::Http(_)
                | Self::NotJsonRpc
                | Self::Rpc(code::NODE_UNHEALTHY)
        )
    }

    /// Whether no call may go to the endpoint until it passes a network check.
    pub fn disqualifies_endpoint(self) -> bool {
        matches!(
            self,
            Self::WrongNetwork { .. } | Self::NoHistoryMethods | Self::GenesisRefused { is_permanent: true }
        )
    }

    /// Whether the same endpoint would only say the same again.
    pub fn is_lasting(self, method: &str) -> bool {
        match self {
            Self::Http(status) => status < 500 && status != 408,
            Self::TooLarge { .. } | Self::QuotaSpent => true,
            // Listing blocks also gives this code when the node's long-term storage fails.
            Self::Rpc(code::PARAMS_INVALID) => !method.starts_with("getBlocks"),
            Self::Rpc(code::CURSOR_UNKNOWN | code::NO_SLOT_HISTORY | code::METHOD_UNKNOWN) => true,
            _ => self.means_pruned(),
        }
    }

    pub fn means_pruned(self) -> bool {
        matches!(self, Self::Rpc(code::PRUNED | code::HISTORY_DISABLED))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unreachable => f.write_str("could not connect: check its address and its TLS certificate"),
            Self::TimedOut => f.write_str("no whole reply came within its timeout"),
            Self::ConnectionLost => f.write_str("the connection broke before the reply was whole"),
            Self::Throttled { .. } => {
                f.write_str("too many requests, even at a lower rate: its quota may be spent")
            }
            Self::Http(401) => f.write_str("the credentials were refused (HTTP 401)"),
            Self::Http(403) => f.write_str("the credentials were refused, or its quota is spent (HTTP 403)"),
            Self::Http(status @ 300..=399) => {
                write!(f, "it redirects (HTTP {status}), which is never followed")
            }
            Self::Http(status) => write!(f, "it answered HTTP {status}"),
            Self::TooLarge { limit_bytes } => write!(f, "the reply is larger than {} MiB", limit_bytes >> 20),
            Self::NotJsonRpc => f.write_str("the reply is not JSON-RPC"),
            Self::ResultMalformed => f.write_str("the result is not what this method returns"),
            Self::Rpc(number) => write!(f, "{} (JSON-RPC error {number})", meaning_of(number)),
            Self::CapSpent => f.write_str("its daily cap is spent (background work may use 80% of it)"),
            Self::QueueTooLong => f.write_str("its rate limit left no room for this call in time"),
            Self::QuotaSpent => LimitError::Quota.fmt(f),
            Self::WrongNetwork { served } => write!(f, "it serves {}", served.unwrap_or("another network")),
            Self::GenesisRefused { .. } => f.write_str(
                "it gives no genesis hash, so its network is unknown: if you know it, vouch for it with \
                 --rpc-network NAME, or with network = \"NAME\" in its [[endpoint]] table",
            ),
            Self::NoHistoryMethods => f.write_str(
                "it serves no transaction history (getGenesisHash and getSlot give JSON-RPC error -32601, \
                 as from Agave 5.0): use a history endpoint instead",
            ),
        }
    }
}

fn meaning_of(number: i64) -> &'static str {
    match number {
        code::SERVER_BUSY => "it is overloaded",
        code::PRUNED => "the slot is older than its history",
        code::HISTORY_DISABLED | code::NO_SLOT_HISTORY => "it keeps no history",
        code::NODE_UNHEALTHY => "the node is unhealthy",
        code::VERSION_UNSUPPORTED => "a transaction has a newer version than this Slotkeep reads",
        code::BEHIND_MIN_CONTEXT_SLOT => "the node is behind",
        code::STORAGE_UNREACHABLE => "its long-term storage is unreachable",
        code::CURSOR_UNKNOWN => "it does not know the signature to page from",
        code::METHOD_UNKNOWN => "it does not offer this method",
        code::PARAMS_INVALID => "it refused the parameters",
        _ => "it refused the call",
    }
}
