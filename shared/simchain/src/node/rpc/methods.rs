//! The JSON-RPC methods.

use std::iter;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::history;
use super::reply::{
    BEHIND_CONTEXT, CLEANED_UP, NOT_AVAILABLE, Reply, RpcError, SKIPPED, UNHEALTHY, UNKNOWN_METHOD,
    UNSUPPORTED_VERSION, result,
};
use crate::ledger::json::{Details, LocatedJson, View};
use crate::node::faults::{Faults, struck};
use crate::node::state::{State, VERSION};
use crate::prepared::SPILLED;
use crate::{Call, Encoding, Fault, Method, Prepared, Transaction};

const MAX_SLOT_SPAN: u64 = 500_000;
/// A validator calls itself unhealthy when it is further behind than this.
const HEALTHY_LAG_SLOTS: u64 = 128;

pub fn answer(state: &State, call: &Call, faults: &Faults) -> Reply {
    if let Some(code) = faults.error_code() {
        return Err(RpcError::new(code, call.slot.unwrap_or_default()));
    }
    if struck!(faults, Fault::Null) {
        return result(());
    }
    check_context(state, call)?;
    match call.method {
        Method::GetGenesisHash => result(state.setting(|settings| settings.genesis_hash.clone())),
        Method::GetVersion => result(json!({"solana-core": VERSION, "feature-set": 0})),
        Method::GetHealth if state.setting(|settings| settings.lag_slots) > HEALTHY_LAG_SLOTS => {
            Err(RpcError::new(UNHEALTHY, ""))
        }
        Method::GetHealth => result("ok"),
        Method::GetSlot if struck!(faults, Fault::WrongSlot) => result(state.tip() + 1_000_000),
        Method::GetSlot => result(state.tip()),
        Method::GetFirstAvailableBlock => result(first_available_block(state)),
        Method::GetBlockTime => result(find_block(state, call.param(0)?)?.block.block_time),
        Method::GetBlocks | Method::GetBlocksWithLimit | Method::GetSignaturesForAddress
            if struck!(faults, Fault::EmptyList) =>
        {
            result([0; 0])
        }
        Method::GetBlock => get_block(state, call, faults),
        Method::GetBlocks => get_blocks(state, call),
        Method::GetBlocksWithLimit => get_blocks_with_limit(state, call),
        Method::GetTransaction => get_transaction(state, call, faults),
        Method::GetSignaturesForAddress => history::signatures_for_address(state, call, faults),
        _ => Err(RpcError::new(UNKNOWN_METHOD, "")),
    }
}

fn check_context(state: &State, call: &Call) -> Result<(), RpcError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Options {
        min_context_slot: Option<u64>,
    }
    match call.options::<Options>()?.min_context_slot {
        Some(slot) if slot > state.tip() => Err(RpcError::new(BEHIND_CONTEXT, slot)),
        _ => Ok(()),
    }
}

/// Leaves the archive out: clients take this slot as the start of the history by address too.
fn first_available_block(state: &State) -> u64 {
    let first = state.first_slot().max(state.chain.first_held_slot().unwrap_or_default());
    state.chain.slot_from(first).unwrap_or(first)
}

fn find_block(state: &State, slot: u64) -> Result<Arc<Prepared>, RpcError> {
    let code = if slot < state.first_slot() {
        CLEANED_UP
    } else if !state.has(slot) {
        NOT_AVAILABLE
    } else if let Some(prepared) = state.chain.prepared(slot) {
        return Ok(prepared);
    } else if state.chain.slot_from(0) > Some(slot) {
        CLEANED_UP
    } else {
        SKIPPED
    };
    Err(RpcError::new(code, slot))
}

fn view(call: &Call, faults: &Faults) -> Result<View, RpcError> {
    call.refuse_processed()?;
    let mut view = call.view()?;
    if struck!(faults, Fault::WrongEncoding) {
        view.encoding = if view.encoding == Encoding::Json { Encoding::Base64 } else { Encoding::Json };
    }
    Ok(view)
}

fn check_versions(view: View, transactions: &[Transaction]) -> Result<(), RpcError> {
    view.unsupported_version(transactions)
        .map_or(Ok(()), |version| Err(RpcError::new(UNSUPPORTED_VERSION, version)))
}

fn get_block(state: &State, call: &Call, faults: &Faults) -> Reply {
    let view = view(call, faults)?;
    let prepared = find_block(state, call.param(0)?)?;
    let block = &prepared.block;
    check_versions(view, &block.transactions)?;
    if let Some(altered) = faults.alter_block(block).filter(|_| !prepared.is_spilled()) {
        return result(view.block(&altered));
    }
    match prepared.get_block(view) {
        Some(rendered) => Ok(rendered),
        None if prepared.is_spilled() && view.details != Details::None => {
            Err(RpcError::invalid_params(SPILLED))
        }
        None => result(view.block(block)),
    }
}

fn get_transaction(state: &State, call: &Call, faults: &Faults) -> Reply {
    let view = View { details: Details::Full, rewards: true, ..view(call, faults)? };
    let Some((block, index)) = state.find(&call.param(0)?) else { return result(()) };
    check_versions(view, &block.transactions[index..=index])?;
    let transaction = faults.edited(&block.transactions[index]);
    let (slot, transaction_index) = faults.place(block.slot, index);
    let transaction = view.transaction(&transaction);
    result(LocatedJson { slot, transaction, block_time: block.block_time, transaction_index })
}

/// The slots from `start` on in which the node has a block.
fn slots_from(state: &State, start: u64) -> impl Iterator<Item = u64> {
    let first = state.chain.slot_from(start.max(state.first_slot()));
    let tip = state.tip_block().map(|block| block.slot);
    iter::successors(first, |slot| state.chain.slot_from(slot.checked_add(1)?))
        .take_while(move |slot| Some(*slot) <= tip)
}

fn get_blocks(state: &State, call: &Call) -> Reply {
    call.refuse_processed()?;
    let start: u64 = call.param(0)?;
    let end = call.params[1].as_u64().unwrap_or(start.saturating_add(MAX_SLOT_SPAN)).min(state.tip());
    if end.saturating_sub(start) > MAX_SLOT_SPAN {
        return Err(RpcError::invalid_params(format!("Slot range too large; max {MAX_SLOT_SPAN}")));
    }
    result(Vec::from_iter(slots_from(state, start).take_while(|slot| *slot <= end)))
}

fn get_blocks_with_limit(state: &State, call: &Call) -> Reply {
    call.refuse_processed()?;
    let limit: usize = call.param(1)?;
    if limit as u64 > MAX_SLOT_SPAN {
        return Err(RpcError::invalid_params(format!("Limit too large; max {MAX_SLOT_SPAN}")));
    }
    result(Vec::from_iter(slots_from(state, call.param(0)?).take(limit)))
}
