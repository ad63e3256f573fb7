//! Makes sure that a stream is on the store's network before its data is taken.
//!
//! Neither Yellowstone nor the WebSocket API tells its genesis hash. So the first block or transaction
//! of each session is looked up in the store, or else at an RPC endpoint, whose genesis hash the pool has checked.

use std::time::Duration;

use slotkeep_history::ChainReader;
use slotkeep_model::{Blockhash, Code, Error, Result, Signature, Slot, rpc_json::parse_block};
use slotkeep_rpc::{Ask, BlockAnswer, Detail, Pool};
use slotkeep_store::Store;

use super::{
    Setting,
    harvest::{Harvest, Mark},
};
use crate::Source;

/// An RPC node may be a few seconds behind the stream.
const LOOKS: u32 = 12;
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
/// No working node of the same network is this far from another.
const MAX_SLOTS_APART: u64 = 100_000;
const MAX_DOUBTS: u32 = 3;

enum Evidence {
    Blockhash(Blockhash),
    Transaction(Signature),
    /// Nodes also signal transactions that never land, so one that is absent shows no other network.
    Signals(Vec<Signature>),
}

/// The check of one session, which ends with its first success. Signals get the benefit of a few doubts:
/// their transactions come from RPC, so admitting them costs only calls.
#[derive(Default)]
pub(crate) struct NetworkCheck {
    is_done: bool,
    doubts: u32,
}

impl NetworkCheck {
    /// Fails if `harvest` must not be taken.
    pub async fn pass(&mut self, setting: &Setting, harvest: &Harvest) -> Result<()> {
        let Setting { source, chain: ChainReader { pool, .. }, links, .. } = setting;
        // A replay starts with what is stored, so an outage of RPC does not keep a stream from reconnecting.
        self.is_done =
            self.is_done || pool.is_empty() || continues_store(&links.store, harvest).await.unwrap_or(false);
        if self.is_done {
            return Ok(());
        }
        let may_doubt =
            self.doubts < MAX_DOUBTS && matches!(evidence(harvest), Some((_, Evidence::Signals(_))));
        match confirm(pool, source, harvest).await {
            Ok(is_done) => self.is_done = is_done,
            Err(error) if may_doubt && error.code == Code::SourceFailed => self.doubts += 1,
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Whether `harvest` holds a block that is stored or whose parent is, or else a stored transaction.
async fn continues_store(store: &Store, harvest: &Harvest) -> Result<bool> {
    let Some(block) = harvest.parcel.blocks.first() else {
        let first = harvest.parcel.sightings.iter().find(|sighting| sighting.document().is_some());
        return Ok(first.is_some() && !store.stored_or_signalled(first.cloned().as_slice()).await?.is_empty());
    };
    let headers = store.list_block_headers(block.parent_slot.unwrap_or(block.slot)..=block.slot).await?;
    Ok(headers
        .values()
        .any(|header| [block.blockhash, block.previous_blockhash].contains(&Some(header.blockhash))))
}

/// Returns whether the source needs no further check.
pub(crate) async fn confirm(pool: &Pool, source: &Source, harvest: &Harvest) -> Result<bool> {
    if pool.is_empty() {
        return Ok(true);
    }
    let Some((slot, evidence)) = evidence(harvest) else { return Ok(false) };
    let detail = if matches!(evidence, Evidence::Blockhash(_)) { Detail::None } else { Detail::Signatures };
    for _ in 0..LOOKS {
        if let BlockAnswer::Found(json) = pool.get_block(slot, detail, &Ask::default()).await?.value {
            let block = parse_block(&json, slot).map_err(|_| {
                Code::SourceFailed.error("RPC gave a malformed block, so the stream's network is unchecked")
            })?;
            let signatures = block.signatures.unwrap_or_default();
            let agrees = match evidence {
                Evidence::Blockhash(blockhash) => block.facts.blockhash == Some(blockhash),
                Evidence::Transaction(signature) => signatures.contains(&signature),
                Evidence::Signals(signals) => {
                    let landed = signals.iter().any(|signal| signatures.contains(signal));
                    let doubt =
                        format!("none of its signals is in RPC's block {slot}: is it on {}?", pool.network());
                    return landed.then_some(true).ok_or_else(|| Code::SourceFailed.error(doubt));
                }
            };
            return agrees.then_some(true).ok_or_else(|| mismatch(pool, source, slot));
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    if pool.get_slot(&Ask::default()).await?.value.get().abs_diff(slot.get()) > MAX_SLOTS_APART {
        return Err(mismatch(pool, source, slot));
    }
    Err(Code::SourceFailed.error(format!("RPC lacks block {slot}, so the stream's network is unchecked")))
}

fn evidence(harvest: &Harvest) -> Option<(Slot, Evidence)> {
    let block = harvest.marks.iter().find_map(|mark| match mark {
        Mark::Block(block) => Some((block.link.slot, Evidence::Blockhash(block.link.blockhash))),
        _ => None,
    });
    let sightings = &harvest.parcel.sightings;
    let whole = || {
        let whole = sightings.iter().find(|sighting| sighting.document().is_some())?;
        Some((whole.slot?, Evidence::Transaction(whole.signature)))
    };
    let signals = || {
        let slot = sightings.first()?.slot?;
        let of_slot = sightings.iter().filter(|signal| signal.slot == Some(slot));
        Some((slot, Evidence::Signals(of_slot.map(|signal| signal.signature).collect())))
    };
    block.or_else(whole).or_else(signals)
}

fn mismatch(pool: &Pool, source: &Source, slot: Slot) -> Error {
    Code::NetworkMismatch.error(format!(
        "source {} is not on {}: its block {slot} is not the one that the RPC endpoints have",
        source.code,
        pool.network()
    ))
}
