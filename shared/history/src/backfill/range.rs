//! A backfill of slots, for some addresses or for every transaction.

use slotkeep_model::{Code, Filter, Result, Slot, SlotSet};
use slotkeep_store::{FilterId, GapReason, Job, Lease, Need, Store};

use super::{DispatchProgress, TICK, bounds, report::gaps_within};
use crate::{FetchContext, RangeFetcher};

/// A user waits for a command, so it tries each slot by both methods within seconds. The services take minutes.
const MAX_COMMAND_ATTEMPTS: u32 = 3;
const MAX_SERVICE_ATTEMPTS: u32 = 9;

pub(super) struct Range {
    pub slots: SlotSet,
    filters: Vec<FilterId>,
    fetcher: RangeFetcher,
    max_attempts: u32,
    /// Slots with dead letters are listed already, but each run of the job tries them once more.
    dead_letter_needs: Vec<Need>,
}

impl Range {
    pub async fn begin(context: &FetchContext, job: &Job, lease: &Lease) -> Result<Self> {
        let (store, request) = (&context.store, &job.request);
        let (first, mut last) =
            bounds::resolve(&context.chain, &context.make_ask(), request).await?.into_inner();
        if request.is_forced {
            refuse_unrepeatable_claims(context, job, (first..=last).into()).await?;
        }
        let filter = Filter { addresses: request.addresses.clone(), votes: true };
        let filters = store.register_filter(&filter).await?;
        if !request.addresses.is_empty() && request.slots.is_none() && request.until.is_none() {
            last = join_live_range(store, &filters, filter, last).await?;
        }
        let slots = SlotSet::from(first..=last);
        store.want_for_job(job, &filters, &slots).await?;

        let gaps = gaps_within(store, request, &slots).await?;
        let mut dead_letter_needs = store.blank_needs(&filters).await?;
        for need in &mut dead_letter_needs {
            let dead =
                gaps.iter().filter(|it| it.address == need.address && it.gap.reason == GapReason::DeadLetter);
            need.slots = dead.map(|it| it.gap.first..=it.gap.last).collect();
        }
        Ok(Self {
            slots,
            filters,
            fetcher: RangeFetcher::new(context, lease),
            max_attempts: if job.endpoint_code.is_some() {
                MAX_SERVICE_ATTEMPTS
            } else {
                MAX_COMMAND_ATTEMPTS
            },
            dead_letter_needs,
        })
    }

    pub async fn advance(&mut self, context: &FetchContext, has_capacity: bool) -> Result<DispatchProgress> {
        let mut needs = context.store.needs_within(&self.filters, &self.slots, context.is_forced).await?;
        let lacking: u64 = needs.due.iter().chain(&needs.deferred).map(|need| need.slots.count()).sum();
        let has_attempts_left = |need: &Need| need.failures < self.max_attempts;
        needs.due.retain(has_attempts_left);
        let is_exhausted = self.fetcher.is_idle()
            && needs.due.is_empty()
            && self.dead_letter_needs.is_empty()
            && !needs.deferred.iter().any(has_attempts_left);
        if has_capacity {
            self.fetcher.spawn_fetches(&mut self.dead_letter_needs);
            self.fetcher.spawn_fetches(&mut needs.due);
        }
        self.fetcher.wait_for_task(TICK).await?;
        let total = self.slots.count() * self.filters.len() as u64;
        Ok(DispatchProgress { dispatched: total - lacking, total, is_exhausted })
    }
}

/// A forced job withdraws claims first, so it must not take any that its endpoints are too young to prove again.
async fn refuse_unrepeatable_claims(context: &FetchContext, job: &Job, slots: SlotSet) -> Result<()> {
    let oldest = bounds::get_oldest_block(&context.chain.pool, &context.make_ask()).await?;
    let pruned = &slots - &(oldest..=Slot::MAX).into();
    let is_requested = |address| job.request.addresses.contains(&address);
    let is_affected = context.store.coverage().await?.iter().any(|coverage| {
        coverage.votes
            && coverage.address.map_or(job.request.addresses.is_empty(), is_requested)
            && !(&coverage.covered & &pruned).is_empty()
    });
    (!is_affected).ok_or_else(|| {
        Code::SettingsInvalid.error(format!(
            "--force would withdraw the coverage below slot {oldest}, the oldest block that the endpoints have: \
             start there with --slots or --since, or add --archive-rpc"
        ))
    })
}

/// Makes live work on the addresses begin where this backfill ends, whether it takes votes or not, and
/// returns that end. Live work that began earlier keeps its start, and the backfill reaches up to it.
async fn join_live_range(store: &Store, with_votes: &[FilterId], filter: Filter, tip: Slot) -> Result<Slot> {
    let mut filters = store.register_filter(&Filter { votes: false, ..filter }).await?;
    filters.extend(with_votes);
    let mut commit = store.begin().await?;
    commit.follow(&filters, tip.next()..=Slot::MIN).await?;
    let live_from = commit.latest_live_from(&filters).await?;
    commit.finish().await?;
    Ok(live_from.map_or(tip, |slot| tip.max(slot.back(1))))
}
