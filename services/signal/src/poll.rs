//! Input: the chain's tip, over RPC, read only while this actor holds the source's lease. Output: the
//! sightings in the slots since the last round, and claims on those slots. They become wanted only after
//! the round, so repair takes up just what it left. On stop it hands the lease on.

use slotkeep_delivery::{Producer, Until};
use slotkeep_history::{FetchContext, RangeFetcher};
use slotkeep_model::{Result, Slot, SlotSet};
use slotkeep_runtime::{Flow, Stop, Worker, between_failpoints};
use slotkeep_store::{Need, Tenure};
use tokio::time::{Duration, Instant, sleep, sleep_until};
use uuid::Uuid;

use crate::live::Setting;

/// Further behind than this, it goes on from the tip and leaves the slots between to repair.
const MAX_SLOTS_BEHIND: u64 = 256;
const MAX_ROUND_DELAY: Duration = Duration::from_secs(10);
const TRY_LEASE_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Poller {
    setting: Setting,
    context: FetchContext,
    session: Option<PollSession>,
}

struct PollSession {
    tenure: Tenure,
    fetcher: RangeFetcher,
    /// `None` until the first round.
    cursor: Option<PollCursor>,
    last_tip: Option<Slot>,
    round_count: u64,
}

struct PollCursor {
    needs: Vec<Need>,
    polled_through: Slot,
}

impl Poller {
    pub fn new(setting: Setting) -> Self {
        let Setting { source, links, chain, meter, .. } = &setting;
        // One fetch task serves all filters at once, so it can name a filter only when there is no other.
        let sole_filter: Vec<_> =
            source.filters.keys().filter(|_| source.filters.len() == 1).cloned().collect();
        let context = FetchContext {
            store: links.store.clone(),
            chain: chain.clone(),
            is_forced: false,
            meter: meter.clone(),
            producer: Producer::new(links, meter, Until::Stored),
            provenance: source.witness(Uuid::new_v4(), &sole_filter).provenance().clone(),
        };
        Self { setting, context, session: None }
    }

    async fn poll(&mut self) -> Result<()> {
        let Setting { source, links, .. } = &self.setting;
        self.session.take_if(|session| session.tenure.is_lost());
        if self.session.is_none()
            && let Some(tenure) = Tenure::acquire(&links.store, &format!("source.{}", source.code)).await?
        {
            self.session = Some(PollSession {
                fetcher: RangeFetcher::new(&self.context, tenure.lease()),
                tenure,
                cursor: None,
                last_tip: None,
                round_count: 0,
            });
        }
        let Some(session) = &mut self.session else {
            sleep(TRY_LEASE_EVERY).await;
            return Ok(());
        };
        let (began, tip) = (Instant::now(), self.setting.read_tip().await?);
        // Under a low rate limit, back-to-back readings would leave no calls for repair.
        let earliest_next_round = Instant::now() + began.elapsed() * 3;
        // While the chain moves, the newest block waits a round, so that its child can confirm it.
        let waits_for_child = !source.is_cheap_to_list() && session.last_tip.is_some_and(|last| last < tip);
        session.last_tip = Some(tip);
        session.round(&self.setting, tip.back(waits_for_child.into())).await?;
        session.round_count += 1;
        let next_round = began + self.setting.get_interval(session.round_count);
        sleep_until(next_round.max(earliest_next_round.min(began + MAX_ROUND_DELAY))).await;
        Ok(())
    }
}

impl PollSession {
    async fn round(&mut self, setting: &Setting, tip: Slot) -> Result<()> {
        let cursor = match self.cursor.take() {
            Some(cursor) => cursor,
            None => PollCursor::resume(setting, tip).await?,
        };
        let cursor = self.cursor.insert(cursor);
        if tip <= cursor.polled_through {
            return Ok(());
        }
        if tip <= cursor.polled_through.ahead(MAX_SLOTS_BEHIND) {
            let slots = SlotSet::from(cursor.polled_through.next()..=tip);
            let mut needs = cursor.needs.iter().map(|need| need.with(slots.clone())).collect();
            self.fetcher.spawn_fetches(&mut needs);
            while !self.fetcher.is_idle() {
                self.fetcher.wait_for_task(setting.source.interval).await?;
                self.fetcher.spawn_fetches(&mut needs);
            }
        }
        follow(setting, tip, tip).await?;
        cursor.polled_through = tip;
        Ok(())
    }
}

impl PollCursor {
    /// A filter that was never followed starts after `tip`.
    async fn resume(setting: &Setting, tip: Slot) -> Result<Self> {
        let Setting { links, filters, .. } = setting;
        follow(setting, tip, Slot::MIN).await?;
        let polled_through = links.store.listed_through(filters).await?.unwrap_or(tip);
        // Fetch tasks end in any order, so a round that was cut short may have left holes below that.
        follow(setting, tip, polled_through).await?;
        Ok(Self { needs: links.store.blank_needs(filters).await?, polled_through })
    }
}

async fn follow(setting: &Setting, tip: Slot, wanted_through: Slot) -> Result<()> {
    let mut commit = setting.links.store.begin().await?;
    commit.follow(&setting.filters, tip.next()..=wanted_through).await?;
    between_failpoints("poll", commit.finish()).await
}

impl Worker for Poller {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        if let Some(polled) = stop.run_until_cancelled(self.poll()).await {
            return polled.map(|()| Flow::Continue);
        }
        if let Some(PollSession { tenure, fetcher, .. }) = self.session.take() {
            fetcher.shut_down().await;
            tenure.release().await;
        }
        Ok(Flow::Done)
    }
}
