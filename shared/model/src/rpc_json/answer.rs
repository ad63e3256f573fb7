//! What an endpoint's answer must be before any of it is admitted.

use super::{Block, Encoding, Parsed, parse_block, parse_transaction};
use crate::{
    Code, Error, Result, Slot,
    block::BlockFacts,
    observation::{Payload, Time},
};

/// Reads a `getTransaction` result, which must be in base64, as it was asked for.
pub fn read_transaction_answer(json: &str, slot: Option<Slot>) -> Result<(Parsed, Payload)> {
    let parsed = parse_transaction(json, slot).map_err(reply_invalid)?;
    if parsed.encoding != Encoding::Base64 {
        return Err(encoding_mismatch());
    }
    Ok((parsed, Payload::of(json.as_bytes())))
}

/// Reads the `getBlock` result for `slot`. Each transaction is read as it is taken, and may fail alone.
pub fn read_block_answer(
    json: &str,
    slot: Slot,
) -> Result<(BlockFacts, impl Iterator<Item = Result<(Parsed, Payload)>>)> {
    let Block { facts, transactions, .. } = parse_block(json, slot)?;
    let block_time = facts.block_time.map(Time::seconds);
    let transactions = transactions.ok_or_else(encoding_mismatch)?;
    let transactions = (0..).zip(transactions).map(move |(index, json)| {
        let (parsed, payload) = read_transaction_answer(json.get(), Some(slot))?;
        if parsed.document.slot() != slot {
            return Err(Code::SlotMismatch.error("a transaction names another slot than its block's"));
        }
        Ok((Parsed { tx_index: Some(index), block_time, ..parsed }, payload))
    });
    Ok((facts, transactions))
}

fn reply_invalid(error: Error) -> Error {
    match error.code {
        Code::EncodingUnsupported => encoding_mismatch(),
        _ => Code::ReplyInvalid.error(error.message),
    }
}

fn encoding_mismatch() -> Error {
    Code::EncodingMismatch.error("the endpoint did not answer in base64")
}
