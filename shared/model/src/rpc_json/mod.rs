//! Reads the JSON that nodes give for `getTransaction` and `getBlock`, and that client libraries save.

mod answer;
mod block;
mod envelope;
mod meta;
mod reading;
mod saved;
mod saved_block;
mod transaction;
mod unsupported;
mod update;
mod values;

use std::sync::Arc;

use serde::Deserialize;

pub use self::{
    answer::{read_block_answer, read_transaction_answer},
    block::{Block, parse_block},
    saved::{parse_saved_transaction, read_stated_slot},
    saved_block::{SavedBlock, parse_saved_block},
    unsupported::create_powershell_error,
};
use self::{
    meta::MetaJson,
    reading::read,
    transaction::{TransactionJson, VersionJson},
    unsupported::{detect_unsupported_form, unsupported},
    values::{Integer, MAX_EXACT_FLOAT},
};
use crate::{
    Code, Result, Slot,
    document::Document,
    observation::{Payload, Sighting, Time, Witness},
    proto,
};

/// Four times the largest document, since JSON takes more room.
pub const MAX_TRANSACTION_JSON_BYTES: usize = 16 << 20;

/// Several times what the chain's limit on compute units lets into one block.
pub const MAX_TRANSACTIONS_PER_RECORD: usize = 250_000;

/// A node keeps 10 kB of logs by default. An empty line is 3 bytes of JSON and 56 of memory.
const MAX_LOG_LINES: usize = 100_000;

/// The last second of the year 9999.
const MAX_BLOCK_TIME: i64 = 253_402_300_799;

/// How a node wrote a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Base64,
    Base58,
    /// Field by field. The rebuilt bytes count only once their signature verifies.
    Json,
}

/// A document, and the facts that stay outside its hash.
#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    pub document: Document,
    pub encoding: Encoding,
    pub block_time: Option<i64>,
    pub tx_index: Option<u32>,
}

impl Parsed {
    /// Its sighting, still without the document.
    pub fn sighting(&self, witness: Arc<Witness>, payload: Payload, received_at: Time) -> Sighting {
        let (signature, slot) = (self.document.signature(), self.document.slot());
        let sighting = Sighting::new(witness, signature, Some(slot), Some(payload), received_at);
        Sighting { tx_index: self.tx_index, ..sighting }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a transaction with its metadata")]
struct ResultJson<'a> {
    slot: Option<Integer<u64>>,
    transaction: TransactionJson,
    #[serde(borrow)]
    meta: Option<MetaJson<'a>>,
    version: Option<VersionJson>,
    block_time: Option<Integer<i64>>,
    transaction_index: Option<Integer<u32>>,
}

impl ResultJson<'_> {
    /// `json` is the text that `self` was read from.
    fn into_parsed(self, json: &str, slot: Slot) -> Result<Parsed> {
        let is_web3js = self.transaction.is_web3js();
        let (wire, encoding) = self.transaction.into_wire(self.version)?;
        let meta = self.meta.map(MetaJson::into_meta).transpose()?;
        if let Some(meta) = meta.as_ref().filter(|_| is_web3js) {
            check_exact_balances(meta, json)?;
        }
        Ok(Parsed {
            document: Document::new(slot, wire, meta)?,
            encoding,
            block_time: checked_block_time(self.block_time.map(Integer::get))?,
            tx_index: check_transaction_index(self.transaction_index.map(Integer::get))?,
        })
    }
}

/// Reads one `getTransaction` result, or one of a block's `transactions` together with its `slot`.
///
/// A slot inside the JSON wins. The caller verifies the signature.
pub fn parse_transaction(json: &str, slot: Option<Slot>) -> Result<Parsed> {
    let result = read_result(json)?;
    let own_slot = result.slot.map(|Integer(slot)| Slot::try_from(slot)).transpose()?;
    let slot = own_slot
        .or(slot)
        .ok_or_else(|| Code::SlotMissing.error("the transaction has no slot, and none was given"))?;
    result.into_parsed(json, slot)
}

fn read_result(json: &str) -> Result<ResultJson<'_>> {
    check_json_size(json)?;
    read(json, Code::TransactionInvalid).map_err(|error| detect_unsupported_form(json).unwrap_or(error))
}

fn check_json_size(json: &str) -> Result<()> {
    if json.len() > MAX_TRANSACTION_JSON_BYTES {
        return Err(Code::TooLarge.error(format!(
            "the transaction's JSON has {} bytes; the limit is {MAX_TRANSACTION_JSON_BYTES}",
            json.len()
        )));
    }
    Ok(())
}

/// JavaScript rounds a number from 2^53 on. A balance that `json` holds as a string was a `BigInt`, and is exact.
fn check_exact_balances(meta: &proto::Meta, json: &str) -> Result<()> {
    let is_rounded = |balance: &u64| *balance > MAX_EXACT_FLOAT && !json.contains(&format!("\"{balance}"));
    for (name, balances) in [("preBalances", &meta.pre_balances), ("postBalances", &meta.post_balances)] {
        if let Some(index) = balances.iter().position(is_rounded) {
            return Err(Code::TransactionInvalid.error(format!(
                "meta.{name}[{index}] is 2^53 or more, which web3.js rounds: save the node's own response"
            )));
        }
    }
    Ok(())
}

fn check_transaction_index(index: Option<u32>) -> Result<Option<u32>> {
    if index.is_some_and(|index| i32::try_from(index).is_err()) {
        return Err(Code::TransactionInvalid.error(format!("transactionIndex is above {}", i32::MAX)));
    }
    Ok(index)
}

fn checked_block_time(block_time: Option<i64>) -> Result<Option<i64>> {
    if block_time.is_some_and(|seconds| !(0..=MAX_BLOCK_TIME).contains(&seconds)) {
        return Err(Code::TransactionInvalid.error("blockTime is not between the years 1970 and 9999"));
    }
    Ok(block_time)
}
