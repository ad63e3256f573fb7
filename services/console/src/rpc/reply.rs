//! Serialises the reply to one call, within [`MAX_REPLY_BYTES`].

use bytes::{BufMut, Bytes};
use serde::Serialize;
use serde_json::Value;
use slotkeep_model::Code;

use super::Failure;
use crate::limits::MAX_REPLY_BYTES;

pub(super) struct Reply {
    id: Value,
    /// What precedes the reply in a batch's array.
    prefix: &'static str,
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    jsonrpc: &'static str,
    #[serde(flatten)]
    outcome: Outcome<'a, T>,
    id: &'a Value,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome<'a, T> {
    Result(T),
    Error(&'a Failure),
}

impl Reply {
    pub fn new(id: Value, prefix: &'static str) -> Self {
        Self { id, prefix }
    }

    pub fn encode_result(&self, result: impl Serialize) -> Result<Bytes, Failure> {
        self.encode_outcome(Outcome::Result(result)).map_err(|_| {
            Code::TooLarge.error(format!("the reply exceeds {MAX_REPLY_BYTES} bytes: ask for less")).into()
        })
    }

    pub fn encode_failure(&self, failure: &Failure) -> Bytes {
        self.encode_outcome(Outcome::<()>::Error(failure))
            .expect("an id and a message are far below the limit")
    }

    fn encode_outcome(&self, outcome: Outcome<'_, impl Serialize>) -> serde_json::Result<Bytes> {
        let mut text = Vec::from(self.prefix).limit(MAX_REPLY_BYTES).writer();
        serde_json::to_writer(&mut text, &Envelope { jsonrpc: "2.0", outcome, id: &self.id })?;
        // Without spare capacity, since only its length is counted while it waits.
        Ok(text.into_inner().into_inner().into_boxed_slice().into())
    }
}
