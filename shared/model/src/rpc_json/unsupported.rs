//! Names the forms that lack the signed bytes, and says how to fetch a readable one.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::{Code, Error};

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    transaction: Transaction<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Transaction<'a> {
    account_keys: Option<IgnoredAny>,
    fee_payer: Option<IgnoredAny>,
    #[serde(borrow)]
    message: Option<Message<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message<'a> {
    #[serde(borrow)]
    account_keys: &'a RawValue,
}

/// Recognises such a form in a transaction's `json`, which has already failed to parse.
pub(super) fn detect_unsupported_form(json: &str) -> Option<Error> {
    // `ConvertTo-Json` writes what is nested deeper than its `-Depth` as one of these strings.
    if ["\"@{", "\"System.Object[]", "\"System.Collections.", "\"System.Management."]
        .iter()
        .any(|text| json.contains(text))
    {
        return Some(create_powershell_error());
    }
    match serde_json::from_str::<Entry>(json).ok()?.transaction {
        Transaction { message: Some(message), .. } if message.account_keys.get().contains("\"pubkey\"") => {
            Some(unsupported("the jsonParsed encoding"))
        }
        Transaction { message: None, account_keys: Some(_), .. } => {
            Some(unsupported("transactionDetails \"accounts\""))
        }
        Transaction { message: None, fee_payer: Some(_), .. } => {
            Some(unsupported("web3.js's decompiled Transaction, which getConfirmedTransaction returns,"))
        }
        _ => None,
    }
}

pub fn create_powershell_error() -> Error {
    Code::EncodingUnsupported.error(
        "PowerShell's ConvertTo-Json truncated the nested values: save it again with -Depth 100, or \
         save the response with Invoke-WebRequest -OutFile",
    )
}

pub(super) fn unsupported(form: &str) -> Error {
    Code::EncodingUnsupported.error(format!(
        "{form} cannot be turned back into signed bytes; fetch it with encoding \"base64\", \
         maxSupportedTransactionVersion 1 and, for a block, transactionDetails \"full\""
    ))
}

/// For a form that names a transaction by its signature alone.
pub(super) fn create_signature_only_error(form: &str) -> Error {
    Code::EncodingUnsupported.error(format!(
        "{form} has a signature but not the signed bytes; fetch the transaction with \
         `slotkeep backfill --signatures FILE --rpc URL`, or with getTransaction and encoding \"base64\""
    ))
}
