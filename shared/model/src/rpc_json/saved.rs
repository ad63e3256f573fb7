//! Reads a transaction as a tool saved it.

use serde_json::value::RawValue;

use super::{
    Encoding, Parsed, ResultJson, check_json_size, check_transaction_index, checked_block_time,
    envelope::{MAX_ENVELOPE_DEPTH, Members, create_unknown_form_error, merge_slots, read_member},
    read_result,
    update::read_transaction_info,
    values::Integer,
};
use crate::{Code, Result, Slot, observation::Payload, yellowstone};

/// The slot that one of a block's `transactions` states, if it does.
pub fn read_stated_slot(json: &str) -> Option<Slot> {
    serde_json::from_str::<Members>(json).ok()?.read_slot().ok()?
}

/// Reads a saved transaction in any supported form. `default_slot` applies when the record states none.
///
/// Returns `None` for a stream's update that is not about a transaction. The caller verifies the signature.
pub fn parse_saved_transaction(
    mut json: &str,
    default_slot: Option<Slot>,
) -> Result<Option<(Parsed, Payload)>> {
    check_json_size(json)?;
    let mut envelope = Envelope::default();
    for _ in 0..MAX_ENVELOPE_DEPTH {
        let is_protobuf = match serde_json::from_str::<ResultJson>(json) {
            Ok(result) if !result.transaction.is_protobuf() => {
                let own_slot = result.slot.map(|slot| Slot::try_from(slot.0)).transpose()?;
                let slot = envelope.resolve_slot(own_slot.filter(|slot| *slot > Slot::MIN), default_slot)?;
                return Ok(Some(envelope.complete(result.into_parsed(json, slot)?, json)));
            }
            result => result.is_ok(),
        };
        let members = Members::read(json)?;
        envelope.add(&members)?;
        let content = match members.transaction.map(RawValue::get) {
            Some(inner) if is_nested_transaction(inner) => inner,
            Some(_) if is_protobuf || members.is_yellowstone_info() => {
                let (info, index) = read_transaction_info(json)?;
                let parsed = Parsed {
                    document: yellowstone::document(info, envelope.resolve_slot(None, default_slot)?)?,
                    encoding: Encoding::Json,
                    block_time: None,
                    tx_index: check_transaction_index(Some(index))?,
                };
                return Ok(Some(envelope.complete(parsed, json)));
            }
            None if let Some(content) = members.get_content() => content,
            None if members.meta.is_none() => return members.check_without_transaction(json).map(|()| None),
            // Parsed again, for the error that names the field.
            _ => return read_result(json).map(|_| None),
        };
        json = content;
    }
    Err(create_unknown_form_error())
}

fn is_nested_transaction(json: &str) -> bool {
    json.starts_with('{')
        && serde_json::from_str::<Members>(json).is_ok_and(|members| members.transaction.is_some())
}

/// What the envelopes around a transaction state about it.
#[derive(Default)]
struct Envelope {
    slot: Option<Slot>,
    block_time: Option<i64>,
    tx_index: Option<u32>,
}

impl Envelope {
    fn add(&mut self, members: &Members<'_>) -> Result<()> {
        self.slot = merge_slots("slot", self.slot, members.read_slot()?)?;
        // Yellowstone's is an object, and is only in block updates.
        let block_time = members.block_time.filter(|time| !time.get().starts_with('{'));
        let block_time = read_member("blockTime", block_time)?.map(Integer::get);
        self.block_time = checked_block_time(block_time)?.or(self.block_time);
        let index = read_member("transactionIndex", members.transaction_index)?.map(Integer::get);
        self.tx_index = check_transaction_index(index)?.or(self.tx_index);
        Ok(())
    }

    fn resolve_slot(&self, own_slot: Option<Slot>, default_slot: Option<Slot>) -> Result<Slot> {
        merge_slots("slot", self.slot, own_slot)?.or(default_slot).ok_or_else(|| {
            Code::SlotMissing.error("the transaction does not state its slot: give it with --slot")
        })
    }

    fn complete(&self, mut parsed: Parsed, json: &str) -> (Parsed, Payload) {
        parsed.block_time = parsed.block_time.or(self.block_time);
        parsed.tx_index = parsed.tx_index.or(self.tx_index);
        (parsed, Payload::of(json.as_bytes()))
    }
}
