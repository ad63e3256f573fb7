//! Runs a few fetch tasks at once, so that a slow one delays neither the endpoints nor other gaps.

use std::{collections::HashMap, sync::Arc, time::Duration};

use slotkeep_model::{Code, Result, SlotSet};
use slotkeep_store::{FilterId, Lease, Need};
use tokio::{
    task::{self, JoinSet},
    time::{sleep, timeout},
};

use crate::{
    FetchContext,
    blocks::{self, BlockLimiter},
    coverage_update::CoverageUpdate,
    listings,
    plan::FetchTask,
};

const MAX_TASKS: usize = 4;
/// How long a stop waits for the tasks in flight. What they leave unclaimed is fetched again.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Dropping it aborts its tasks.
pub struct RangeFetcher {
    context: Arc<FetchContext>,
    lease: Lease,
    limiter: Arc<BlockLimiter>,
    tasks: JoinSet<Result<()>>,
    in_flight: HashMap<task::Id, Vec<Need>>,
}

impl RangeFetcher {
    /// Every claim is fenced by `lease`.
    pub fn new(context: &FetchContext, lease: &Lease) -> Self {
        Self {
            context: Arc::new(context.clone()),
            lease: lease.clone(),
            limiter: Arc::default(),
            tasks: JoinSet::new(),
            in_flight: HashMap::new(),
        }
    }

    pub fn has_capacity(&self) -> bool {
        self.tasks.len() < MAX_TASKS
    }

    pub fn is_idle(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Starts tasks while there is capacity, and removes from `needs` whatever is in flight.
    pub fn spawn_fetches(&mut self, needs: &mut Vec<Need>) {
        let mut in_flight = HashMap::<FilterId, SlotSet>::new();
        for need in self.in_flight.values().flatten() {
            *in_flight.entry(need.filter).or_default() |= &need.slots;
        }
        for need in needs.iter_mut() {
            if let Some(slots) = in_flight.get(&need.filter) {
                need.slots -= slots;
            }
        }
        while self.has_capacity()
            && let Some(task) = FetchTask::take_next(needs)
        {
            let reserved = task.list_reserved_needs();
            let work = run_task(task, self.context.clone(), self.limiter.clone(), self.lease.clone());
            self.in_flight.insert(self.tasks.spawn(work).id(), reserved);
        }
    }

    /// Waits until a task ends, or for `max_wait`. A task counts as in flight until this has seen it end, so
    /// needs that were read before its commit do not start it again.
    pub async fn wait_for_task(&mut self, max_wait: Duration) -> Result<()> {
        match timeout(max_wait, self.tasks.join_next_with_id()).await {
            Ok(Some(Ok((id, outcome)))) => {
                self.in_flight.remove(&id);
                return outcome;
            }
            Ok(Some(Err(_))) => return Err(Code::RuntimeInvalid.error("fetching a range of slots panicked")),
            Ok(None) => sleep(max_wait).await,
            Err(_) => {}
        }
        Ok(())
    }

    /// Gives the tasks in flight [`SHUTDOWN_TIMEOUT`] to make their claims.
    pub async fn shut_down(self) {
        let _ = timeout(SHUTDOWN_TIMEOUT, self.tasks.join_all()).await;
    }
}

async fn run_task(
    task: FetchTask,
    context: Arc<FetchContext>,
    limiter: Arc<BlockLimiter>,
    lease: Lease,
) -> Result<()> {
    let _working = context.meter.working();
    let mut update = CoverageUpdate::default();
    let (slots, needs) = match task {
        FetchTask::Blocks { slots, needs } => (slots, needs),
        FetchTask::Listings(needs) => {
            let by_block = listings::fetch_listings(&context, needs, &mut update).await?;
            (by_block.iter().flat_map(|need| need.slots.ranges()).collect(), by_block)
        }
    };
    blocks::fetch_blocks(&context, &limiter, &slots, &needs, &mut update).await?;
    update.commit(&context, &lease).await
}
