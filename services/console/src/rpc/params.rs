//! What the two history methods read alike: a subject, then an optional configuration.

use std::str::FromStr;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use slotkeep_model::Error;
use slotkeep_store::Commit;

use super::Failure;
use crate::reader::Reader;

/// The first parameter, and the second or null.
pub(super) fn split<T: FromStr<Err = Error>>(params: &Value) -> Result<(T, &Value), Failure> {
    match params.as_array().map(Vec::as_slice) {
        Some([Value::String(subject)] | [Value::String(subject), _]) => Ok((parse(subject)?, &params[1])),
        _ => Err(Failure::invalid_params("they are a list of a base58 string and an optional configuration")),
    }
}

pub(super) fn parse<T: FromStr<Err = Error>>(text: &str) -> Result<T, Failure> {
    text.parse().map_err(|error: Error| Failure::invalid_params(error.message))
}

pub(super) fn config<T: DeserializeOwned + Default>(config: &Value) -> Result<T, Failure> {
    Option::deserialize(config).map(Option::unwrap_or_default).map_err(Failure::invalid_params)
}

/// How recent and how settled the caller needs the answer to be.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Context {
    commitment: Option<String>,
    min_context_slot: Option<u64>,
}

impl Context {
    /// A snapshot that is good enough for the caller.
    pub async fn begin(&self, reader: &Reader) -> Result<Commit, Failure> {
        if !matches!(self.commitment.as_deref(), None | Some("confirmed" | "finalized")) {
            return Err(Failure::invalid_params("commitment is confirmed or finalized"));
        }
        let mut reading = reader.begin().await?;
        if let Some(needed) = self.min_context_slot {
            let highest = reading.highest_slot().await?.unwrap_or_default();
            if highest.get() < needed {
                return Err(Failure::slot_not_reached(highest));
            }
        }
        Ok(reading)
    }
}
