//! JSON-RPC parameters, results and errors, over HTTP and WebSocket alike.

use std::fmt::Display;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::ledger::json::{View, to_text};
use crate::node::provider::LimitRefusal;
use crate::{Call, Encoding};

pub const CLEANED_UP: i64 = -32001;
pub const NOT_AVAILABLE: i64 = -32004;
pub const UNHEALTHY: i64 = -32005;
pub const SKIPPED: i64 = -32007;
pub const UNSUPPORTED_VERSION: i64 = -32015;
pub const BEHIND_CONTEXT: i64 = -32016;
pub const UNKNOWN_CURSOR: i64 = -32020;
pub const UNKNOWN_METHOD: i64 = -32601;

/// The result as JSON text, or an error.
pub type Reply = Result<Bytes, RpcError>;

pub struct RpcError {
    pub code: i64,
    pub message: String,
}

impl RpcError {
    /// The error with a validator's wording. `subject` is the slot, version or signature that it names.
    pub fn new(code: i64, subject: impl Display) -> Self {
        let message = match code {
            CLEANED_UP => format!("Block {subject} cleaned up, does not exist on node"),
            NOT_AVAILABLE => format!("Block not available for slot {subject}"),
            UNHEALTHY => "Node is unhealthy".into(),
            SKIPPED => {
                format!("Slot {subject} was skipped, or missing due to ledger jump to recent snapshot")
            }
            -32009 => format!("Slot {subject} was skipped, or missing in long-term storage"),
            -32011 => "Transaction history is not available from this node".into(),
            -32014 => format!("Block status not yet available for slot {subject}"),
            UNSUPPORTED_VERSION => format!(
                "Transaction version ({subject}) is not supported by the requesting client. Please try the request \
                 again with the following configuration parameter: \"maxSupportedTransactionVersion\": {subject}"
            ),
            BEHIND_CONTEXT => "Minimum context slot has not been reached".into(),
            -32019 => "Failed to query long-term storage; please try again".into(),
            UNKNOWN_CURSOR => format!("Transaction {subject} not found"),
            -32600 => "Invalid request".into(),
            UNKNOWN_METHOD => "Method not found".into(),
            -32700 => "Parse error".into(),
            _ => "Internal error".into(),
        };
        Self { code, message }
    }

    pub fn invalid_params(reason: impl Display) -> Self {
        Self { code: -32602, message: format!("Invalid params: {reason}") }
    }
}

impl From<LimitRefusal> for RpcError {
    fn from(refusal: LimitRefusal) -> Self {
        Self { code: refusal.code, message: refusal.message.into() }
    }
}

pub fn result(value: impl Serialize) -> Reply {
    Ok(to_text(&value).into())
}

pub fn write_envelope(body: &mut Vec<u8>, id: &Value, reply: Reply, echo: &str) {
    let (key, value) = match reply {
        Ok(result) => ("result", result),
        Err(RpcError { code, message }) => {
            ("error", to_text(&json!({"code": code, "message": message + echo})).into())
        }
    };
    let (head, tail) = (format!(r#"{{"jsonrpc":"2.0","{key}":"#), format!(r#","id":{id}}}"#));
    body.reserve(head.len() + value.len() + tail.len());
    body.extend_from_slice(head.as_bytes());
    body.extend_from_slice(&value);
    body.extend_from_slice(tail.as_bytes());
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
enum Commitment {
    Processed,
    Confirmed,
    #[default]
    Finalized,
}

impl Call {
    pub(in crate::node) fn param<T: DeserializeOwned>(&self, position: usize) -> Result<T, RpcError> {
        T::deserialize(&self.params[position]).map_err(RpcError::invalid_params)
    }

    /// Reads the object that ends the parameters. As on a node, a null option is an absent one.
    pub(in crate::node) fn options<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        let last = self.params.as_array().and_then(|params| params.last()?.as_object());
        let mut options = last.cloned().unwrap_or_default();
        options.retain(|_, value| !value.is_null());
        T::deserialize(Value::Object(options)).map_err(RpcError::invalid_params)
    }

    pub(in crate::node) fn refuse_processed(&self) -> Result<(), RpcError> {
        #[derive(Deserialize)]
        struct Options {
            #[serde(default)]
            commitment: Commitment,
        }
        if self.options::<Options>()?.commitment == Commitment::Processed {
            return Err(RpcError::invalid_params("Method does not support commitment below `confirmed`"));
        }
        Ok(())
    }

    pub(in crate::node) fn view(&self) -> Result<View, RpcError> {
        let view: View = self.options()?;
        if view.encoding == Encoding::Base58 && view.ceiling >= Some(1) {
            return Err(RpcError::invalid_params("base58 encoding does not support transaction version 1"));
        }
        Ok(view)
    }
}
