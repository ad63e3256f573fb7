//! The free plans and servers that a node can imitate: their limits, their errors and the methods they lack.

use std::time::Duration;

use super::rpc::reply::UNKNOWN_METHOD;
use crate::addresses::TOKEN_PROGRAM;
use crate::{FilterLimits, Metered, Method, RateLimit, Settings};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Provider {
    /// A node of one's own.
    #[default]
    Validator,
    /// `api.*.solana.com`
    Public,
    Chainstack,
    Alchemy,
    Helius,
    QuickNode,
    Superbank,
    /// Without epoch 0, so that it refuses `getGenesisHash`.
    OldFaithful,
    /// Serves no history method, nor `getSlot` or `getGenesisHash`.
    Agave5,
}

/// How a call is refused for exceeding a limit: a JSON-RPC error under an HTTP status.
#[derive(Clone, Copy)]
pub struct LimitRefusal {
    pub status: u16,
    pub retry_after_seconds: Option<u64>,
    pub code: i64,
    pub message: &'static str,
}

impl LimitRefusal {
    const fn new(status: u16, code: i64, message: &'static str) -> Self {
        Self { status, retry_after_seconds: None, code, message }
    }
}

impl Provider {
    /// The settings of a node on this provider's free plan.
    pub fn get_settings(self) -> Settings {
        let limit_calls = |amount, window| RateLimit { metered: Metered::Calls, amount, window };
        let mut settings = Settings { provider: self, ..Settings::default() };
        match self {
            Self::Public => {
                settings.rate_limits = vec![
                    limit_calls(10, SECOND),
                    RateLimit { metered: Metered::CallsOfMethod, amount: 4, window: SECOND },
                    RateLimit { metered: Metered::ReplyBytes, amount: 100_000_000, window: SECOND * 30 },
                ];
            }
            Self::Chainstack => {
                settings.rate_limits = vec![limit_calls(5, SECOND)];
                settings.quota_credits = Some(3_000_000);
                settings.filter_limits.max_keys = 200;
            }
            Self::Alchemy => {
                settings.rate_limits = vec![limit_calls(15, SECOND * 2)];
                settings.quota_credits = Some(30_000_000);
            }
            Self::Helius => {
                settings.rate_limits = vec![limit_calls(10, SECOND)];
                settings.quota_credits = Some(1_000_000);
            }
            // These two rates are examples; what matters is the form of the refusal.
            Self::QuickNode | Self::Superbank => settings.rate_limits = vec![limit_calls(6, SECOND)],
            Self::Validator | Self::OldFaithful | Self::Agave5 => {}
        }
        settings
    }

    pub(super) fn get_rate_refusal(self) -> LimitRefusal {
        match self {
            Self::QuickNode => LimitRefusal::new(200, -32007, "6/second request limit reached"),
            Self::Superbank => LimitRefusal::new(200, -32000, "Server error"),
            Self::Alchemy => {
                LimitRefusal::new(429, 429, "Your app has exceeded its compute units per second capacity")
            }
            Self::Helius => LimitRefusal::new(429, -32429, "rate limited"),
            _ => LimitRefusal {
                retry_after_seconds: Some(1),
                ..LimitRefusal::new(429, 429, "Too many requests")
            },
        }
    }

    pub(super) fn get_quota_refusal(self) -> LimitRefusal {
        match self {
            Self::Chainstack => {
                LimitRefusal::new(403, -32005, "You've reached your monthly quota of Request Units")
            }
            Self::Alchemy => LimitRefusal::new(429, 429, "Monthly capacity limit exceeded"),
            _ => LimitRefusal::new(429, -32429, "max usage reached"),
        }
    }

    pub(super) fn get_call_credits(self, method: Method) -> u64 {
        match self {
            Self::Alchemy => 40,
            Self::Helius if method.reads_history() => 10,
            _ => 1,
        }
    }

    /// The error code for a method that it does not serve.
    pub(super) fn get_method_error(self, method: Method) -> Option<i64> {
        match (self, method) {
            (Self::OldFaithful, Method::GetGenesisHash) => Some(-32603),
            (Self::Agave5, Method::GetGenesisHash | Method::GetSlot) => Some(UNKNOWN_METHOD),
            (Self::Agave5, _) if method.reads_history() => Some(UNKNOWN_METHOD),
            _ => None,
        }
    }
}

impl FilterLimits {
    /// The limits in the sample configuration of the Yellowstone server.
    pub fn sample_configuration() -> Self {
        Self { max_filters: 1, max_keys: 10, allows_no_condition: false, forbidden_keys: vec![TOKEN_PROGRAM] }
    }
}
