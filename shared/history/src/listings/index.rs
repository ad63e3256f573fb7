//! Confirms the end of an address's history against the endpoint's own blocks.
//!
//! Empty pages also come from an index that is shallower than the blocks, or that leaves the address out. So the
//! index must list a control address from a block at the bottom of the range, and sampled blocks must not name
//! the address.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex},
};

use slotkeep_model::{Address, Code, Result, Signature, Slot, SlotSet, rpc_json};
use slotkeep_rpc::{Detail, MAX_PAGE_SIGNATURES, Page, is_reserved_address};
use slotkeep_runtime::off_thread;

use super::paging::Cursor;
use crate::{
    blocks::fetch_json,
    endpoints::{PinnedEndpoint, list_blocks_from, lock},
};

/// How many blocks of a range are searched for the address.
const SAMPLE_COUNT: u64 = 4;
/// While an address that is followed live stays absent, one more block is sampled after this many slots.
const RESAMPLE_SLOTS: u64 = 1500;
const MAX_CACHED_SAMPLES: usize = 16;
/// How many blocks are tried for one with a transaction.
const MAX_PROBE_BLOCKS: usize = 8;
/// The search for the start of a shallow index stops at this precision.
const SEARCH_PRECISION_SLOTS: u64 = 32;

/// What is known of one endpoint's address index.
#[derive(Default)]
pub(crate) struct IndexState {
    pub(super) resolves_foreign_cursors: Mutex<Option<bool>>,
    /// The last anchor, with the slot that it was found above. The addresses of one task share it.
    pub(super) last_anchor: tokio::sync::Mutex<Option<(Slot, Cursor)>>,
    /// The cursors of each address's last pages, so that the next scan need not start at the tip.
    pub(super) cursors: Mutex<HashMap<Address, Vec<Cursor>>>,
    /// For each address, the first and last slot of the range whose sampled blocks did not name it.
    absences: Mutex<HashMap<Address, (Slot, Slot)>>,
    /// Held across the calls that extend it, so that concurrent scans share them.
    depth: tokio::sync::Mutex<Depth>,
    /// Blocks by the slot from which they were searched. `None` if no transaction was found.
    samples: tokio::sync::Mutex<BTreeMap<Slot, Option<Arc<Sample>>>>,
}

#[derive(Default)]
struct Depth {
    /// The lowest slot that the index was shown to hold.
    indexed_from: Option<Slot>,
    /// The highest slot that it was shown not to hold.
    unindexed_at: Option<Slot>,
}

struct Sample {
    slot: Slot,
    addresses: HashSet<Address>,
    /// Addresses of the block, each with a cursor of its own below which it has an entry, or `None` for the tip.
    controls: Vec<(Address, Option<Signature>)>,
}

impl Sample {
    fn read(json: &str, slot: Slot) -> Result<Option<Self>> {
        let (mut mentions, mut fee_payer) = (HashMap::<Address, (u32, Signature)>::new(), None);
        for (parsed, _) in rpc_json::read_block_answer(json, slot)?.1.flatten() {
            let (keys, signature) = (parsed.document.list_account_keys(), parsed.document.signature());
            // Some indexes leave votes out.
            if fee_payer.is_none() || !parsed.document.is_vote() {
                fee_payer = keys.first().copied();
            }
            for key in keys {
                let (count, last_signature) = mentions.entry(key).or_insert((0, signature));
                (*count, *last_signature) = (*count + 1, signature);
            }
        }
        let mut repeated: Vec<_> =
            mentions.iter().filter(|(key, (count, _))| *count > 1 && !is_reserved_address(key)).collect();
        repeated.sort_by_key(|(key, (count, _))| (*count, **key));
        // The rarest and the commonest, since an index may leave out the busiest addresses.
        let extremes = repeated.first().into_iter().chain(repeated.last());
        let mut controls: Vec<_> = extremes.map(|(key, (_, signature))| (**key, Some(*signature))).collect();
        controls.extend(fee_payer.map(|payer| (payer, None)));
        Ok(fee_payer.map(|_| Self { slot, addresses: mentions.into_keys().collect(), controls }))
    }
}

impl PinnedEndpoint {
    /// The slot from which on the index was shown to hold every slot of `slots`. It may lie above them all.
    pub async fn find_index_start(&self, slots: &SlotSet) -> Result<Slot> {
        let Some((first, last)) = slots.first().zip(slots.last()) else { return Ok(Slot::MAX) };
        let mut depth = self.state.index.depth.lock().await;
        if let Some(indexed_from) = depth.indexed_from.filter(|slot| *slot <= first) {
            return Ok(indexed_from);
        }
        let bottom = first.max(self.get_oldest_block().await?);
        let mut high = depth.indexed_from.unwrap_or(Slot::MAX).min(last.next());
        let mut slot = Some(bottom).filter(|bottom| Some(*bottom) > depth.unindexed_at);
        loop {
            let low = depth.unindexed_at.unwrap_or(bottom).max(bottom);
            let span = high.get().saturating_sub(low.get());
            let middle = (span > SEARCH_PRECISION_SLOTS).then(|| low.ahead(span / 2));
            let Some(probed) = slot.take().or(middle).filter(|slot| *slot < high) else {
                return Ok(depth.indexed_from.unwrap_or(Slot::MAX));
            };
            if self.is_indexed_at(probed).await? {
                (high, depth.indexed_from) = (probed, Some(probed));
            } else {
                depth.unindexed_at = Some(probed);
            }
        }
    }

    /// Whether the index lists a transaction of the first block from `slot` on, or an older one. Blocks with no
    /// transaction cannot be missing from it.
    async fn is_indexed_at(&self, slot: Slot) -> Result<bool> {
        let Some(sample) = self.get_sample(slot).await? else { return Ok(true) };
        for &(address, before) in &sample.controls {
            let limit = if before.is_some() { 1 } else { MAX_PAGE_SIGNATURES };
            // A server may refuse a cursor that is older than its index.
            let entries = self
                .fetch_page(address, Page { before, limit, ..Page::default() }, 2)
                .await
                .unwrap_or_default();
            if entries.last().is_some_and(|oldest| oldest.slot <= sample.slot) {
                return Ok(true);
            }
        }
        // The endpoint must still answer, or the empty pages show nothing.
        self.pool.get_slot(&self.ask).await.map(|_| false)
    }

    /// A slot of `slots` whose block names `address`, if one of a few sampled blocks does. The newest is among
    /// them: where a history is cut short, the missing transactions lie just below the cut.
    pub async fn find_unlisted_mention(&self, address: Address, slots: &SlotSet) -> Result<Option<Slot>> {
        let Some((first, last)) = slots.first().zip(slots.last()) else { return Ok(None) };
        let earlier =
            lock(&self.state.index.absences).get(&address).copied().filter(|(from, _)| *from <= first);
        if earlier.is_some_and(|(_, through)| last <= through.ahead(RESAMPLE_SLOTS)) {
            return Ok(None);
        }
        let span = last.get() - first.get();
        let newest = last.back(span.min(2));
        let spread = (0..SAMPLE_COUNT - 1).rev().map(|index| first.ahead(span * index / (SAMPLE_COUNT - 1)));
        for slot in [newest].into_iter().chain(spread.filter(|_| earlier.is_none() || span > RESAMPLE_SLOTS))
        {
            if let Some(sample) = self.get_sample(slot).await?
                && slots.contains(sample.slot)
                && sample.addresses.contains(&address)
            {
                return Ok(Some(sample.slot));
            }
        }
        lock(&self.state.index.absences).insert(address, (earlier.map_or(first, |(from, _)| from), last));
        Ok(None)
    }

    /// The first block from `first` on that has a transaction.
    async fn get_sample(&self, first: Slot) -> Result<Option<Arc<Sample>>> {
        let mut samples = self.state.index.samples.lock().await;
        if let Some(sample) = samples.get(&first) {
            return Ok(sample.clone());
        }
        let (mut sample, mut last_error) = (None, None);
        for slot in list_blocks_from(&self.pool, &self.ask, first, MAX_PROBE_BLOCKS).await? {
            let read = async {
                let json = fetch_json(&self.pool, slot, Detail::Full, &self.ask).await?.value;
                off_thread(Code::ReplyInvalid, move || Sample::read(&json, slot)).await
            };
            match read.await {
                Ok(None) => {}
                Ok(Some(found)) => {
                    (sample, last_error) = (Some(Arc::new(found)), None);
                    break;
                }
                Err(error) => last_error = Some(error),
            }
        }
        if let Some(error) = last_error {
            return Err(self.make_error(format_args!(
                "no block near slot {first} to confirm the end of history by: {error}"
            )));
        }
        if samples.len() >= MAX_CACHED_SAMPLES {
            samples.pop_last();
        }
        samples.insert(first, sample.clone());
        Ok(sample)
    }
}
