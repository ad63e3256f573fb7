//! A fetch task by address: `getSignaturesForAddress` yields signals, and hydration fetches them.
//!
//! Each endpoint in turn scans the slots that are unproven, and those that only one endpoint has listed.

mod index;
mod pages;
pub(crate) mod paging;
mod scan;

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, TryStreamExt, stream};
pub(crate) use index::IndexState;
use slotkeep_model::{
    Address, Code, Error, Result, Slot, SlotSet,
    evidence::{Comparison, ProofSet},
    observation::{Sighting, Time},
    parcel::Parcel,
};
use slotkeep_store::Need;

use self::scan::{Scan, ScanFailure};
use crate::{FetchContext, coverage_update::CoverageUpdate};

const MAX_CONCURRENT_LISTINGS: usize = 8;
/// A task leaves the rest of longer histories to the next, so that its progress is claimed and its signals are
/// bounded. Each listing that has begun may exceed it by one page.
const MAX_TASK_ENTRIES: usize = 5000;
/// Where an index cannot prove slots, up to this many are read by block. More stay a gap.
const MAX_FALLBACK_SLOTS: u64 = 1024;

/// Lists each of `needs`. Returns those with slots that must be read by block.
pub(crate) async fn fetch_listings(
    context: &FetchContext,
    needs: Vec<Need>,
    update: &mut CoverageUpdate,
) -> Result<Vec<Need>> {
    let entry_count = AtomicUsize::new(0);
    let max_entries = MAX_TASK_ENTRIES / needs.len().clamp(1, MAX_CONCURRENT_LISTINGS);
    let fetch = async |need: Need, address| {
        let mut listing = Listing::new(need, address);
        if entry_count.load(Ordering::Relaxed) < MAX_TASK_ENTRIES {
            listing.scan_endpoints(context, max_entries).await;
            entry_count.fetch_add(listing.send_signals(context).await?, Ordering::Relaxed);
        }
        Ok::<_, Error>(listing)
    };
    let fetches: Vec<_> =
        needs.into_iter().filter_map(|need| need.address.map(|address| fetch(need, address))).collect();
    let listings: Vec<_> =
        stream::iter(fetches).buffer_unordered(MAX_CONCURRENT_LISTINGS).try_collect().await?;

    let mut by_block = Vec::new();
    for Listing { need, proofs, mut block_slots, unproven, failure, .. } in listings {
        update.add_proofs(&need, &proofs);
        match failure {
            Some(ScanFailure::Index(_)) if unproven.count() <= MAX_FALLBACK_SLOTS => block_slots |= &unproven,
            Some(ScanFailure::Index(error) | ScanFailure::Other(error)) => {
                update.add_failure(&need, &unproven, &error)?
            }
            None => {}
        }
        by_block.extend((!block_slots.is_empty()).then(|| need.with(block_slots)));
    }
    Ok(by_block)
}

struct Listing {
    need: Need,
    address: Address,
    /// The slots that no endpoint has listed.
    unproven: SlotSet,
    /// Each scan, with the slots that it alone has listed.
    unchecked: Vec<(Scan, SlotSet)>,
    proofs: ProofSet,
    signals: Vec<(Slot, slotkeep_model::Signature)>,
    block_slots: SlotSet,
    /// Why the endpoints could not list `unproven`.
    failure: Option<ScanFailure>,
}

impl Listing {
    fn new(need: Need, address: Address) -> Self {
        Self {
            unproven: need.slots.clone(),
            need,
            address,
            unchecked: Vec::new(),
            proofs: ProofSet::default(),
            signals: Vec::new(),
            block_slots: SlotSet::default(),
            failure: None,
        }
    }

    async fn scan_endpoints(&mut self, context: &FetchContext, max_entries: usize) {
        let (chain, ask) = (&context.chain, context.make_ask());
        let mut endpoints = chain.list_endpoints(&ask);
        if endpoints.is_empty() {
            // The pool's error says why it has no endpoint on this network.
            let error = chain.pool.get_slot(&ask).await.err();
            self.failure =
                Some(error.unwrap_or_else(|| Code::SourceFailed.error("no RPC endpoint is usable")).into());
        }
        let own_codes = chain.pool.endpoint_codes();
        let all_endpoints = chain.with_all_endpoints().list_endpoints(&ask);
        endpoints.extend(all_endpoints.into_iter().filter(|endpoint| !own_codes.contains(&endpoint.code)));
        for endpoint in endpoints {
            let mut slots =
                if own_codes.contains(&endpoint.code) { self.unproven.clone() } else { SlotSet::default() };
            if chain.cross_checks && !endpoint.is_failing() {
                self.unchecked.iter().for_each(|(_, unchecked)| slots |= unchecked);
            }
            let Some(newest) = slots.last() else { continue };
            let scan = Scan::run(&endpoint, self.address, slots, max_entries).await;
            chain.update_activity(self.address, |activity| {
                activity.has_reached_history_end = scan.has_reached_history_end
            });
            if let Some(ScanFailure::Other(error)) = &scan.failure {
                endpoint.check_health_after(error, newest).await;
            }
            self.add_scan(scan);
        }
        for (scan, slots) in std::mem::take(&mut self.unchecked) {
            self.accept(&scan, &slots, Comparison::Unavailable);
        }
    }

    fn add_scan(&mut self, scan: Scan) {
        let proven = scan.get_proven_slots();
        let mut dropped = scan.block_slots.clone();
        self.block_slots |= &scan.block_slots;
        if let Some(lowest) = proven.first().filter(|lowest| scan.is_truncated && *lowest > Slot::MIN) {
            // The next task takes these, so that no slot is claimed unchecked only because of the limit.
            dropped.insert(Slot::MIN..=lowest.back(1));
        }
        let mut earlier_scans = std::mem::take(&mut self.unchecked);
        for (earlier, unchecked) in &mut earlier_scans {
            self.compare_scans(earlier, &scan, &(&*unchecked & &proven));
            *unchecked = &(&*unchecked - &proven) - &dropped;
        }
        let first_listed = &self.unproven & &proven;
        self.unproven = &(&self.unproven - &proven) - &dropped;
        // An index failure is kept, because blocks can then still prove the slots.
        if scan.failure.is_some() && !matches!(self.failure, Some(ScanFailure::Index(_))) {
            self.failure.clone_from(&scan.failure);
        }
        earlier_scans.push((scan, first_listed));
        self.unchecked = earlier_scans;
    }

    /// A slot of `slots` on which the two scans differ is read by block.
    fn compare_scans(&mut self, first: &Scan, second: &Scan, slots: &SlotSet) {
        let mut equal = slots.clone();
        for &slot in
            first.signatures.keys().chain(second.signatures.keys()).filter(|slot| slots.contains(**slot))
        {
            let [ours, theirs] =
                [first, second].map(|scan| scan.signatures.get(&slot).map_or(&[][..], Vec::as_slice));
            let single = SlotSet::from(slot..=slot);
            if first.prove(&single, Comparison::from_lists(ours, theirs)).is_none() {
                equal -= &single;
                self.block_slots |= &single;
            }
        }
        self.accept(first, &equal, Comparison::Equal);
    }

    fn accept(&mut self, scan: &Scan, slots: &SlotSet, comparison: Comparison) {
        let Some(proof) = scan.prove(slots, comparison) else { return };
        for (slot, signatures) in proof.slots().ranges().flat_map(|range| scan.signatures.range(range)) {
            self.signals.extend(signatures.iter().map(|signature| (*slot, *signature)));
        }
        self.proofs.insert(&proof);
    }

    /// Returns how many those were.
    async fn send_signals(&mut self, context: &FetchContext) -> Result<usize> {
        let (witness, now) = (context.make_signal_witness(), Time::now());
        let to_signal = |(slot, signature)| Sighting::new(witness.clone(), signature, Some(slot), None, now);
        let sightings: Vec<_> = std::mem::take(&mut self.signals).into_iter().rev().map(to_signal).collect();
        let count = sightings.len();
        context.send(Parcel { sightings, blocks: Vec::new() }, std::slice::from_ref(&self.need)).await?;
        Ok(count)
    }
}
