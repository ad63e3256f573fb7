//! Input: the slots that live filters should hold and that nobody has listed, read only while this actor
//! holds the one repair lease. Output: their transactions, or signals for them, and then claims on those
//! slots; what cannot be had is deferred. On stop it gives its fetch tasks a moment, and hands the lease on.

use std::time::Duration;

use slotkeep_delivery::{Links, Producer, Until};
use slotkeep_history::{ChainReader, FetchContext, RangeFetcher, can_list_address};
use slotkeep_model::{Result, observation::Origin};
use slotkeep_runtime::{Flow, Meter, Stop, Worker};
use slotkeep_store::Tenure;
use tokio::time::sleep;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const MAX_QUEUED_TASKS: u32 = 5000;

pub(crate) struct Repair {
    context: FetchContext,
    session: Option<(Tenure, RangeFetcher)>,
}

impl Repair {
    pub fn new(links: &Links, chain: &ChainReader, meter: &Meter) -> Self {
        let context = FetchContext {
            store: links.store.clone(),
            chain: chain.clone(),
            is_forced: false,
            meter: meter.clone(),
            producer: Producer::new(links, meter, Until::Stored),
            provenance: FetchContext::make_provenance(Origin::Repair),
        };
        Self { context, session: None }
    }

    async fn repair_gaps(&mut self) -> Result<()> {
        let FetchContext { store, chain: ChainReader { pool, .. }, .. } = &self.context;
        self.session.take_if(|(tenure, _)| tenure.is_lost() || pool.is_empty());
        if self.session.is_none()
            && !pool.is_empty()
            && let Some(tenure) = Tenure::acquire(store, "repair").await?
        {
            let fetcher = RangeFetcher::new(&self.context, tenure.lease());
            self.session = Some((tenure, fetcher));
        }
        let Some((_, fetcher)) = &mut self.session else {
            sleep(LOOK_EVERY).await;
            return Ok(());
        };
        if fetcher.has_capacity() {
            let mut needs = store.repair_needs().await?.due;
            // Listings queue hydration tasks, so they wait while those are not being fetched.
            if !needs.is_empty() && store.has_background_tasks(MAX_QUEUED_TASKS).await? {
                needs.retain(|need| !need.address.as_ref().is_some_and(can_list_address));
            }
            fetcher.spawn_fetches(&mut needs);
        }
        fetcher.wait_for_task(LOOK_EVERY).await
    }
}

impl Worker for Repair {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        if let Some(outcome) = stop.run_until_cancelled(self.repair_gaps()).await {
            return outcome.map(|()| Flow::Continue);
        }
        if let Some((tenure, fetcher)) = self.session.take() {
            fetcher.shut_down().await;
            tenure.release().await;
        }
        Ok(Flow::Done)
    }
}
