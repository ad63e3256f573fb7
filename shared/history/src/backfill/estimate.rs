//! What a backfill would cost. It makes a few calls, and writes nothing.

use std::time::Duration;

use serde::Serialize;
use slotkeep_model::{Address, Result, SlotSet, evidence::ListingEnd};
use slotkeep_rpc::{Ask, Detail, MAX_PAGE_SIGNATURES, Priority};
use slotkeep_store::{JobRequest, Store};

use super::{bounds, not_stored};
use crate::{
    ChainReader,
    blocks::{fetch_json, get_download_limit},
    can_list_address,
    endpoints::{PinnedEndpoint, list_blocks_from},
    listings::paging::Paging,
    plan::TASK_SLOTS,
};

/// `getBlocks`, and the header that confirms a task's newest block.
const EXTRA_CALLS_PER_TASK: u64 = 2;
/// More addresses are extrapolated from this many.
const MAX_SAMPLED_ADDRESSES: usize = 20;

#[derive(Debug, Default, Serialize)]
pub struct Estimate {
    pub slots: SlotSet,
    pub slots_to_fetch: u64,
    /// Unknown when whole blocks are fetched.
    pub transactions: Option<u64>,
    /// At all endpoints together, cross-checks included.
    pub calls: u64,
    /// The lower of the rate limit and the rate that the latency allows with the calls in flight.
    pub calls_per_second: u64,
    /// Of a whole block when those are fetched, else of a small call.
    pub latency_ms: u64,
    pub seconds: u64,
}

impl Estimate {
    fn with_duration(self, chain: &ChainReader, latency: Duration, calls_in_flight: u32) -> Self {
        let latency_ms = u64::try_from(latency.as_millis()).unwrap_or(u64::MAX);
        let by_latency = u64::from(calls_in_flight) * 1000 / latency_ms.max(1);
        let calls_per_second = by_latency.min(chain.pool.total_calls_per_second().into()).max(1);
        Self { calls_per_second, latency_ms, seconds: self.calls.div_ceil(calls_per_second), ..self }
    }

    fn with_hydration_duration(self, chain: &ChainReader) -> Self {
        let latency = chain.pool.get_latency("getSlot").unwrap_or_default();
        self.with_duration(chain, latency, chain.get_hydration_limit(latency))
    }
}

pub async fn estimate(store: &Store, chain: &ChainReader, request: &JobRequest) -> Result<Estimate> {
    let ask = Ask { priority: Priority::Background, ..Ask::default() };
    if !request.signatures.is_empty() {
        let calls = not_stored(store, &request.signatures).await?.len() as u64;
        // Measures the latency.
        chain.pool.get_slot(&ask).await?;
        return Ok(Estimate { transactions: Some(calls), calls, ..Estimate::default() }
            .with_hydration_duration(chain));
    }
    let slots = SlotSet::from(bounds::resolve(chain, &ask, request).await?);
    let coverage = if request.is_forced { Vec::new() } else { store.coverage().await? };
    let get_lacking = |address: Option<Address>| {
        let wider = coverage.iter().filter(|it| it.votes && (it.address.is_none() || it.address == address));
        wider.fold(slots.clone(), |lacking, it| &lacking - &it.covered)
    };
    let by_address: Vec<_> =
        request.addresses.iter().map(|address| (*address, get_lacking(Some(*address)))).collect();
    let lacking: SlotSet = match &by_address[..] {
        [] => get_lacking(None),
        by_address => by_address.iter().flat_map(|(_, lacking)| lacking.ranges()).collect(),
    };
    let estimate = Estimate { slots, slots_to_fetch: lacking.count(), ..Estimate::default() };
    let endpoints = chain.list_endpoints(&ask);
    let copy_count = if chain.cross_checks && endpoints.len() > 1 { 2 } else { 1 };

    if let Some(endpoint) = endpoints.first().filter(|_| !lacking.is_empty() && !by_address.is_empty())
        && request.addresses.iter().all(can_list_address)
    {
        let sampled = &by_address[..by_address.len().min(MAX_SAMPLED_ADDRESSES)];
        let mut sampled_count = 0;
        for (address, lacking) in sampled {
            sampled_count += extrapolate(endpoint, *address, lacking).await?;
        }
        let transactions = sampled_count.saturating_mul(by_address.len() as u64) / sampled.len() as u64;
        let pages = transactions / MAX_PAGE_SIGNATURES as u64 + by_address.len() as u64;
        let estimate = Estimate {
            transactions: Some(transactions),
            calls: transactions + pages * copy_count,
            ..estimate
        };
        return Ok(estimate.with_hydration_duration(chain));
    }
    let calls = (lacking.count() + lacking.count().div_ceil(TASK_SLOTS) * EXTRA_CALLS_PER_TASK) * copy_count;
    let block_bytes = measure_block(chain, &ask, &lacking).await;
    let latency = chain.pool.get_latency("getBlock").unwrap_or_default();
    let limit = get_download_limit(chain.pool.total_calls_per_second(), latency, block_bytes);
    Ok(Estimate { calls, ..estimate }.with_duration(chain, latency, limit))
}

/// Downloads one block from the newest of `slots`, so that the pool has timed one, and returns its size.
async fn measure_block(chain: &ChainReader, ask: &Ask, slots: &SlotSet) -> Option<u32> {
    let first = slots.newest(TASK_SLOTS).first()?;
    let slot = *list_blocks_from(&chain.pool, ask, first, 1).await.ok()?.first()?;
    fetch_json(&chain.pool, slot, Detail::Full, ask).await.ok()?.value.len().try_into().ok()
}

/// Takes the address to have been as busy in all of `slots` as in the newest page that the endpoint gives for them.
async fn extrapolate(endpoint: &PinnedEndpoint, address: Address, slots: &SlotSet) -> Result<u64> {
    let Some((first, newest)) = slots.first().zip(slots.last()) else { return Ok(0) };
    let paging = Paging::new(u64::MAX);
    let anchored = async {
        endpoint.fetch_page_before(address, endpoint.find_anchor_above(newest).await?, paging).await
    };
    let entries = match anchored.await {
        Some(entries) => entries,
        None => {
            endpoint.fetch_page(address, paging.make_page(newest), ListingEnd::REQUIRED_EMPTY_PAGES).await?
        }
    };
    let in_range = entries.iter().filter(|entry| slots.contains(entry.slot)).count() as u64;
    let Some((top, oldest)) = entries.first().zip(entries.last()).filter(|(_, oldest)| oldest.slot >= first)
    else {
        return Ok(in_range);
    };
    // A short page may have been clamped, so only the next one shows whether the history goes on.
    let mut next = paging;
    next.skip_to(oldest.into());
    if endpoint.fetch_page(address, next.make_page(newest), 2).await?.is_empty() {
        return Ok(in_range);
    }
    let page_span = top.slot.max(newest).get() - oldest.slot.get() + 1;
    Ok((entries.len() as u64).saturating_mul(slots.count()) / page_span)
}
