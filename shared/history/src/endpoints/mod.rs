//! The RPC pool, with what this process has learned about each endpoint's view of the chain.

mod pinned;
mod tip;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

pub(crate) use pinned::{PinnedEndpoint, list_blocks_from};
use slotkeep_model::{Address, Code, Commitment, Result, Slot};
use slotkeep_rpc::{Ask, Pool};
use tokio::time::Instant;

use self::pinned::EndpointState;
pub(crate) use tip::FAR_SLOTS;

/// What was learned about an endpoint is learned again after this long, since its backend can change.
const STATE_TTL: Duration = Duration::from_secs(6 * 3600);

/// Clones share their state.
#[derive(Clone)]
pub struct ChainReader {
    pub pool: Pool,
    /// Those of `pool`, and any others that may be asked for a second copy.
    all_endpoints: Pool,
    /// Whether a second endpoint's signature lists are compared with the first's.
    pub cross_checks: bool,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    endpoints: HashMap<(String, Commitment), (Instant, Arc<EndpointState>)>,
    activity: HashMap<Address, Activity>,
}

/// What RPC last showed of an address. Sources pace their calls by it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// The newest slot in which RPC found a transaction that the store lacked, and when.
    pub last_found: Option<(Slot, Instant)>,
    /// Whether its last listing reached the end of its history, which takes several calls to confirm.
    pub has_reached_history_end: bool,
}

/// Every update leaves the state consistent, so a poisoned lock is usable.
pub(crate) fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ChainReader {
    pub fn new(pool: Pool, cross_checks: bool) -> Self {
        Self { all_endpoints: pool.clone(), pool, cross_checks, shared: Arc::default() }
    }

    /// A reader that fetches through the endpoint with this code. The others still cross-check it.
    #[must_use]
    pub fn only(&self, code: &str) -> Self {
        Self { pool: self.pool.only(code), ..self.clone() }
    }

    /// Undoes [`Self::only`].
    #[must_use]
    pub fn with_all_endpoints(&self) -> Self {
        Self { pool: self.all_endpoints.clone(), ..self.clone() }
    }

    /// The chain's tip, from the first endpoint that gives a plausible one. The first reading of a process
    /// is taken twice, so that a stale one cannot start a filter far in the past.
    pub async fn read_tip(&self, ask: &Ask) -> Result<Slot> {
        let endpoints = self.list_endpoints(ask);
        let mut required_count = if endpoints.iter().any(PinnedEndpoint::has_tip) { 1 } else { 2 };
        let (mut ask, mut tip) = (ask.clone(), Err(Code::SourceFailed.error("getSlot gave no tip")));
        for _ in 0..endpoints.len() + required_count {
            let answer = match self.pool.get_slot(&ask).await {
                Ok(answer) => answer,
                Err(error) => return tip.or(Err(error)),
            };
            ask.avoid.push(answer.endpoint.code.clone());
            match self.pin_endpoint(&answer.endpoint.code, &ask).accept_tip(answer.value).await {
                Ok(slot) => {
                    (tip, required_count) = (Ok(tip.map_or(slot, |tip| tip.max(slot))), required_count - 1)
                }
                Err(error) => tip = tip.or(Err(error)),
            }
            if required_count == 0 {
                break;
            }
        }
        tip
    }

    /// A tip above `slot` that was read earlier, or else a new reading.
    pub(crate) async fn find_tip_above(&self, slot: Slot, ask: &Ask) -> Result<Slot> {
        let known = self.list_endpoints(ask).iter().filter_map(PinnedEndpoint::get_last_tip).max();
        match known.filter(|tip| *tip > slot) {
            Some(tip) => Ok(tip),
            None => self.read_tip(ask).await,
        }
    }

    /// In order of preference, with archives after the others and failing endpoints last.
    pub(crate) fn list_endpoints(&self, ask: &Ask) -> Vec<PinnedEndpoint> {
        let mut summaries = self.pool.list_endpoints_on_network();
        summaries.sort_by_key(|summary| summary.is_archive);
        let mut endpoints: Vec<_> =
            summaries.iter().map(|summary| self.pin_endpoint(&summary.code, ask)).collect();
        endpoints.sort_by_key(PinnedEndpoint::is_failing);
        endpoints
    }

    /// Options that pin a call to each working endpoint that is not in `excluded` and has reached `slot`.
    pub async fn list_other_endpoints(&self, excluded: &str, slot: Slot, ask: &Ask) -> Vec<Ask> {
        let mut others = Vec::new();
        for endpoint in self.list_endpoints(ask) {
            if endpoint.code != excluded && endpoint.holds_slot(slot).await {
                others.push(endpoint.ask);
            }
        }
        others
    }

    pub(crate) fn pin_endpoint(&self, code: &str, ask: &Ask) -> PinnedEndpoint {
        let mut shared = lock(&self.shared);
        shared.endpoints.retain(|_, (created_at, _)| created_at.elapsed() < STATE_TTL);
        let entry = shared.endpoints.entry((code.to_owned(), ask.commitment));
        let (_, state) = entry.or_insert_with(|| (Instant::now(), Arc::default()));
        PinnedEndpoint::new(&self.pool, code, ask, state.clone())
    }

    /// How many `getTransaction` calls to keep in flight: half a second of the endpoints' rate, which is the most
    /// that new work then waits behind, or more where `latency` is longer than that.
    pub fn get_hydration_limit(&self, latency: Duration) -> u32 {
        let calls = latency.max(Duration::from_millis(500)) * self.pool.total_calls_per_second();
        u32::try_from(calls.as_secs()).unwrap_or(u32::MAX).clamp(4, 256)
    }

    /// The most recent activity among `addresses`.
    pub fn get_activity(&self, addresses: impl IntoIterator<Item = Address>) -> Activity {
        let shared = lock(&self.shared);
        let known = addresses.into_iter().filter_map(|address| shared.activity.get(&address));
        known.fold(Activity::default(), |merged, activity| Activity {
            last_found: merged.last_found.max(activity.last_found),
            has_reached_history_end: merged.has_reached_history_end || activity.has_reached_history_end,
        })
    }

    pub(crate) fn update_activity(&self, address: Address, update: impl FnOnce(&mut Activity)) {
        update(lock(&self.shared).activity.entry(address).or_default());
    }
}
