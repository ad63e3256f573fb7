//! The error with which a transaction failed on chain, in one form whatever its source.

use std::borrow::Cow;

use base64_simd::STANDARD as BASE64;
use serde_json::{Value, json};
use solana_transaction::InstructionError;
use solana_transaction_error::TransactionError;

pub(crate) use crate::proto::meta::Error as ChainError;
use crate::{Code, Result};

const MAX_BYTES: usize = 16 << 10;

/// The JSON key under which undecodable bytes are shown, and from which they are read back.
const OPAQUE_KEY: &str = "UndecodedError";

/// The variants that arise while instructions run, or after. Any other leaves no logs.
const EXECUTION_ERRORS: [&str; 4] =
    ["InstructionError", "InsufficientFundsForRent", "InvalidRentPayingAccount", "UnbalancedTransaction"];

impl ChainError {
    pub(crate) fn from_json(text: &str) -> Result<Self> {
        check_size(text.len(), 2 * MAX_BYTES)?;
        let mut error = parse(text)?;
        if let Some(bytes) = error[OPAQUE_KEY].as_str().and_then(|text| BASE64.decode_to_vec(text).ok()) {
            return Ok(Self::ErrorOpaque(bytes.into()));
        }
        if is_stringified(&error) {
            return Err(
                Code::TransactionInvalid.error("meta.err has a string in place of an object or an array")
            );
        }
        // Older nodes give this variant a text, and newer ones drop it for the same transaction.
        if let Some(cause) = error.pointer_mut("/InstructionError/1")
            && cause.get("BorshIoError").is_some()
        {
            *cause = json!("BorshIoError");
        }
        restore_integers(&mut error);
        error.sort_all_objects();
        Ok(Self::ErrorJson(error.to_string()))
    }

    pub(crate) fn from_wincode(bytes: Vec<u8>) -> Self {
        let decoded = match wincode::deserialize(&bytes) {
            // Older nodes follow this variant with a text.
            Ok(error @ TransactionError::InstructionError(_, InstructionError::BorshIoError)) => Ok(error),
            _ => wincode::deserialize_exact(&bytes),
        };
        match decoded {
            Ok(error) => Self::ErrorJson(json!(error).to_string()),
            Err(_) => Self::ErrorOpaque(bytes.into()),
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        match self {
            Self::ErrorJson(text) => {
                check_size(text.len(), MAX_BYTES)?;
                parse(text).map(drop)
            }
            Self::ErrorOpaque(bytes) => check_size(bytes.len(), MAX_BYTES),
        }
    }

    pub(crate) fn json(&self) -> Cow<'_, str> {
        match self {
            Self::ErrorJson(text) => text.into(),
            Self::ErrorOpaque(bytes) => {
                json!({ OPAQUE_KEY: BASE64.encode_to_string(bytes) }).to_string().into()
            }
        }
    }

    pub(crate) fn came_before_execution(&self) -> bool {
        matches!(self, Self::ErrorJson(text) if !EXECUTION_ERRORS.iter().any(|name| text.contains(name)))
    }

    /// Whether `self` may be the JSON name of the variant that `other` holds as undecodable bytes.
    pub(crate) fn may_name(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::ErrorJson(text), Self::ErrorOpaque(_)) => {
                serde_json::from_str::<TransactionError>(text).is_err()
            }
            _ => false,
        }
    }
}

/// Whether PowerShell's `ConvertTo-Json` reached its `-Depth` inside `error`, and wrote a string there.
fn is_stringified(error: &Value) -> bool {
    let is_object_text = |value: &Value| value.as_str().is_some_and(|text| text.starts_with("@{"));
    let instruction_error = &error["InstructionError"];
    is_object_text(error) || instruction_error.is_string() || is_object_text(&instruction_error[1])
}

/// Undoes what client libraries do to integers: Kit writes 60 as `"60"`, and pandas as `60.0`.
fn restore_integers(value: &mut Value) {
    let integer: Option<u32> = match value {
        Value::Array(items) => return items.iter_mut().for_each(restore_integers),
        Value::Object(members) => return members.values_mut().for_each(restore_integers),
        Value::String(text) => text.strip_suffix('n').unwrap_or(text).parse().ok(),
        Value::Number(number) => number.as_f64().and_then(|float| float.to_string().parse().ok()),
        Value::Null | Value::Bool(_) => None,
    };
    if let Some(integer) = integer {
        *value = integer.into();
    }
}

fn parse(text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|_| Code::TransactionInvalid.error("meta.err is not readable JSON"))
}

fn check_size(bytes: usize, limit: usize) -> Result<()> {
    if bytes > limit {
        return Err(Code::TooLarge.error(format!("meta.err has {bytes} bytes; the limit is {MAX_BYTES}")));
    }
    Ok(())
}
