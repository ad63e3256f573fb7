//! The settings of one endpoint.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use slotkeep_model::{Code, Result};

use crate::MAX_RATE;

const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// Names the endpoint in logs and observations.
    pub code: String,
    pub provider: String,
    pub url: SecretString,
    /// Sent as `Authorization: Bearer`.
    pub token: Option<SecretString>,
    /// The most calls in a second, for all processes together. The rate adapts below it, or without it.
    pub max_rate: Option<u32>,
    /// The most calls in one UTC day, for all processes together.
    pub daily_cap: Option<u64>,
    /// Serves only what the other endpoints cannot.
    pub archive: bool,
    /// Bounds one attempt, from connecting to the reply's last byte.
    pub timeout: Duration,
    /// The user's word for its genesis hash, which counts only if it refuses `getGenesisHash`.
    pub assumed_genesis_hash: Option<String>,
}

impl Endpoint {
    /// Identifies the endpoint in the shared budget, whatever its code: a hash of its URL and token.
    pub fn get_key(&self) -> String {
        let identity = [self.url.expose_secret(), self.exposed_token().unwrap_or_default()].join("\n");
        hex::encode(Sha256::digest(identity))
    }

    pub(crate) fn check_limits(&self) -> Result<()> {
        let reason = if self.max_rate.is_some_and(|rate| !(1..=MAX_RATE).contains(&rate)) {
            format!("its rate limit must be from 1 to {MAX_RATE} calls a second")
        } else if self.daily_cap == Some(0) {
            "its daily cap must be at least 1".into()
        } else if self.timeout.is_zero() || self.timeout > MAX_TIMEOUT {
            format!("its timeout must be above zero and at most {} s", MAX_TIMEOUT.as_secs())
        } else {
            return Ok(());
        };
        Err(Code::SettingsInvalid.error(reason))
    }

    pub(crate) fn exposed_token(&self) -> Option<&str> {
        self.token.as_ref().map(ExposeSecret::expose_secret)
    }
}

impl PartialEq for Endpoint {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code
            && self.provider == other.provider
            && self.url.expose_secret() == other.url.expose_secret()
            && self.exposed_token() == other.exposed_token()
            && self.max_rate == other.max_rate
            && self.daily_cap == other.daily_cap
            && self.archive == other.archive
            && self.timeout == other.timeout
            && self.assumed_genesis_hash == other.assumed_genesis_hash
    }
}
