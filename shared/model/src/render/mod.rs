//! Writes a document as the `getTransaction` result that a node gives.

mod message;
mod meta;

use base64_simd::STANDARD as BASE64;
use serde::Serialize;
use serde_json::{Value, json};

use self::{message::TransactionJson, meta::MetaJson};
use crate::{Slot, base58, document::Document, rpc_json::Encoding, wire::Version};

/// The derived fields, `status` and the UI amounts, are computed anew.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TransactionResult<'a> {
    slot: Slot,
    block_time: Option<i64>,
    transaction: Encoded<'a>,
    meta: Option<MetaJson<'a>>,
    /// `"legacy"` or a number. Null omits the member.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub version: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    transaction_index: Option<u32>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Encoded<'a> {
    Text(String, &'static str),
    Fields(TransactionJson<'a>),
}

impl<'a> TransactionResult<'a> {
    pub fn new(
        document: &'a Document,
        block_time: Option<i64>,
        tx_index: Option<u32>,
        encoding: Encoding,
    ) -> Self {
        let wire = document.transaction();
        let transaction = match encoding {
            Encoding::Base64 => Encoded::Text(BASE64.encode_to_string(wire.bytes()), "base64"),
            Encoding::Base58 => Encoded::Text(base58::encode(wire.bytes()), "base58"),
            Encoding::Json => Encoded::Fields(TransactionJson::new(wire)),
        };
        let version = match wire.version() {
            Version::Legacy => json!("legacy"),
            Version::V0 => json!(0),
            Version::V1 => json!(1),
        };
        let meta = document.meta().map(|known| MetaJson::new(known, wire));
        Self { slot: document.slot(), block_time, transaction, meta, version, transaction_index: tx_index }
    }
}

/// A [`TransactionResult`] as a tree, which is easier to look into and slower to write.
pub fn transaction_result(
    document: &Document,
    block_time: Option<i64>,
    tx_index: Option<u32>,
    encoding: Encoding,
) -> Value {
    json!(TransactionResult::new(document, block_time, tx_index, encoding))
}
