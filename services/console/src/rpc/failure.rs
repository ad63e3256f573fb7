//! JSON-RPC errors, with a node's codes and, where clients match on them, its words.

use std::fmt::Display;

use serde::Serialize;
use serde_json::{Value, json};
use slotkeep_model::{Error, Fate, Signature, Slot};

#[derive(Serialize)]
pub(super) struct Failure {
    code: i32,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
}

impl Failure {
    fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub fn not_json() -> Self {
        Self::new(-32700, "Parse error")
    }

    pub fn invalid_request(why: impl Display) -> Self {
        Self::new(-32600, format!("Invalid request: {why}"))
    }

    pub fn unknown_method() -> Self {
        Self::new(-32601, "Method not found")
    }

    pub fn invalid_params(why: impl Display) -> Self {
        Self::new(-32602, format!("Invalid params: {why}"))
    }

    pub fn unsupported_version(version: u64) -> Self {
        let message = format!(
            "Transaction version ({version}) is not supported by the requesting client. Please try the request \
             again with the following configuration parameter: \"maxSupportedTransactionVersion\": {version}"
        );
        Self::new(-32015, message)
    }

    pub fn slot_not_reached(highest: Slot) -> Self {
        let data = Some(json!({ "contextSlot": highest }));
        Self { data, ..Self::new(-32016, "Minimum context slot has not been reached") }
    }

    pub fn unknown_cursor(signature: Signature) -> Self {
        Self::new(-32020, format!("Transaction {signature} not found"))
    }
}

impl From<Error> for Failure {
    /// Clients retry, or fail over, when a node calls itself unhealthy.
    fn from(error: Error) -> Self {
        match error.fate() {
            Fate::Retry => {
                Self { data: Some(json!({ "numSlotsBehind": null })), ..Self::new(-32005, error.to_string()) }
            }
            _ => Self::new(-32603, error.to_string()),
        }
    }
}
