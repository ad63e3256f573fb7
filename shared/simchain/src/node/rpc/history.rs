//! `getSignaturesForAddress`.

use std::iter;

use serde::Deserialize;
use serde_json::{Value, json};

use super::reply::{Reply, RpcError, UNKNOWN_CURSOR, result};
use crate::node::faults::{Faults, struck};
use crate::node::state::State;
use crate::{Address, Block, Call, Fault, Signature, Transaction};

const MAX_PAGE: usize = 1_000;

#[derive(Deserialize)]
struct Paging {
    before: Option<Signature>,
    until: Option<Signature>,
    limit: Option<usize>,
    #[serde(rename = "minContextSlot")]
    min_context_slot: Option<u64>,
}

/// A slot and a rank within it. Pages run from greater to lesser.
type Place = (u64, usize);

pub fn signatures_for_address(state: &State, call: &Call, faults: &Faults) -> Reply {
    call.refuse_processed()?;
    let address: Address = call.param(0)?;
    let paging: Paging = call.options()?;
    let limit = paging.limit.unwrap_or(MAX_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(RpcError::invalid_params(format!("Invalid limit; max {MAX_PAGE}")));
    }
    let is_own = |signature| {
        state.find(&signature).is_some_and(|(block, index)| block.transactions[index].mentions(&address))
    };
    if struck!(faults, Fault::OwnCursorsOnly) && paging.before.is_some_and(|before| !is_own(before)) {
        return result([0; 0]);
    }
    let mut floor = paging.min_context_slot.filter(|_| struck!(faults, Fault::FilterByContextSlot));
    let (mut limit, mut epoch_slots) = (limit, None);
    for fault in &faults.0 {
        match *fault {
            Fault::ClampLimit(max) => limit = limit.min(max),
            Fault::IndexFrom(slot) => floor = floor.max(Some(slot)),
            Fault::IndexAddressFrom { address: partial, slot } if partial == address => {
                floor = floor.max(Some(slot))
            }
            Fault::ReverseEpochs(slots) => epoch_slots = Some(slots),
            _ => {}
        }
    }
    // Its own inverse: it turns an index into a rank and back.
    let reversed = struck!(faults, Fault::ReverseWithinSlot);
    let reorder = |block: &Block, at: usize| if reversed { block.transactions.len() - 1 - at } else { at };
    let place_of = |signature: Signature| -> Result<Place, RpcError> {
        let (block, index) =
            state.find(&signature).ok_or_else(|| RpcError::new(UNKNOWN_CURSOR, signature))?;
        Ok((block.slot, reorder(&block, index)))
    };
    let before = paging.before.map(place_of).transpose()?.unwrap_or((state.tip(), usize::MAX));
    let until = paging.until.filter(|_| !struck!(faults, Fault::IgnoreUntil)).map(place_of).transpose()?;

    let newest = state.chain.block_up_to(before.0);
    let blocks = iter::successors(newest, |block| state.chain.block_up_to(block.slot.checked_sub(1)?));
    let mut page = Vec::new();
    'blocks: for block in blocks.take_while(|block| state.has(block.slot) && Some(block.slot) >= floor) {
        for rank in (0..block.transactions.len()).rev() {
            let place = (block.slot, rank);
            if page.len() == limit || Some(place) <= until {
                break 'blocks;
            }
            let transaction = &block.transactions[reorder(&block, rank)];
            if place < before && transaction.mentions(&address) {
                page.push(entry(&block, transaction));
            }
        }
    }
    if let Some(epoch_slots) = epoch_slots {
        page.sort_by_key(|entry| entry["slot"].as_u64().map(|slot| slot / epoch_slots));
    }
    result(page)
}

fn entry(block: &Block, transaction: &Transaction) -> Value {
    json!({
        "signature": transaction.signature(),
        "slot": block.slot,
        "err": transaction.failure(),
        "memo": null,
        "blockTime": block.block_time,
        "confirmationStatus": "finalized",
    })
}
