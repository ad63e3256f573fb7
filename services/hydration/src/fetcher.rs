//! Input: due hydration tasks of one lane, claimed for a term that it keeps renewing. Output: their
//! sightings, on the ingress lane. A task is settled only after those have their receipt, so a later
//! signal finds the transaction stored. On stop it gives up the calls under way and hands their tasks back.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use slotkeep_delivery::{Links, Producer, Ticket, Until};
use slotkeep_history::ChainReader;
use slotkeep_model::{Code, Result};
use slotkeep_rpc::Priority;
use slotkeep_runtime::{Counter, Flow, Meter, Stop, Worker, between_failpoints, pause_between_polls, trace};
use slotkeep_store::{Settlement, Store, TaskLane};
use tokio::{
    sync::{Notify, Semaphore},
    task::JoinSet,
    time::{Instant, sleep},
};
use tracing::Instrument;

use crate::{
    Settings,
    attempt::{Attempted, Job, plan},
};

/// How long the tasks of a fetcher that died are out of reach.
const CLAIM_TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// Answers are gathered for this long into one batch.
const BUSY_TICK: Duration = Duration::from_millis(15);
const IDLE_TICK: Duration = Duration::from_millis(200);
/// Bounds the tasks that wait for a receipt while a server is away.
const MAX_HELD_TASKS: usize = 10_000;
/// Bounds the `getTransaction` answers in flight, each of which is held as JSON and as a document.
const MAX_ANSWER_BYTES_IN_FLIGHT: usize = 24 << 20;
/// The size assumed until answers have been seen.
const INITIAL_ANSWER_BYTES: usize = 512 << 10;
/// A block is megabytes of JSON.
const MAX_BLOCKS_IN_FLIGHT: usize = 4;

pub(crate) struct Fetcher {
    store: Store,
    chain: ChainReader,
    meter: Meter,
    arrived: Arc<Notify>,
    lane: TaskLane,
    settings: Settings,
    producer: Producer,
    block_permits: Arc<Semaphore>,
    /// Each claimed task's id and attempt.
    held: HashMap<i64, u32>,
    calls: JoinSet<Result<Attempted>>,
    unsent: Attempted,
    unsettled: VecDeque<(Ticket, Vec<Settlement>)>,
    next_renewal: Instant,
    /// A maximum of the recent answers' sizes, which halves with each batch of smaller ones.
    answer_bytes: usize,
}

impl Worker for Fetcher {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        if stop.is_cancelled() {
            self.calls.abort_all();
        }
        self.send_answers().await?;
        self.settle().await?;
        if stop.is_cancelled() && self.calls.is_empty() && self.unsettled.is_empty() {
            self.renew(Duration::ZERO).await?;
            return Ok(Flow::Done);
        }
        if Instant::now() >= self.next_renewal {
            self.renew(CLAIM_TERM).await?;
        }
        let arrived = self.arrived.clone();
        let arrived = arrived.notified();
        let (began, held) = (Instant::now(), self.held.len());
        if !stop.is_cancelled() {
            self.claim().await?;
        }
        let wasted = if self.held.len() == held { began.elapsed() } else { Duration::ZERO };
        if self.held.is_empty() {
            let tick = pause_between_polls(IDLE_TICK, wasted);
            stop.run_until_cancelled(tokio::time::timeout(tick, arrived)).await;
        } else {
            sleep(pause_between_polls(BUSY_TICK, wasted)).await;
        }
        Ok(Flow::Continue)
    }
}

impl Fetcher {
    pub fn new(
        links: &Links,
        chain: &ChainReader,
        meter: &Meter,
        arrived: &Arc<Notify>,
        lane: TaskLane,
        settings: Settings,
    ) -> Self {
        Self {
            store: links.store.clone(),
            chain: chain.clone(),
            meter: meter.clone(),
            arrived: arrived.clone(),
            lane,
            settings,
            producer: Producer::new(links, meter, Until::Stored),
            block_permits: Arc::new(Semaphore::new(MAX_BLOCKS_IN_FLIGHT)),
            held: HashMap::new(),
            calls: JoinSet::new(),
            unsent: Attempted::default(),
            unsettled: VecDeque::new(),
            next_renewal: Instant::now(),
            answer_bytes: INITIAL_ANSWER_BYTES,
        }
    }

    pub fn sending_through(self, producer: Producer) -> Self {
        Self { producer, ..self }
    }

    async fn claim(&mut self) -> Result<()> {
        let latency = self.chain.pool.get_latency("getTransaction").unwrap_or_default();
        let limit = self.chain.get_hydration_limit(latency) as usize;
        let limit = limit.min(MAX_ANSWER_BYTES_IN_FLIGHT / self.answer_bytes.max(1)).max(1);
        let room = limit.saturating_sub(self.calls.len()).min(MAX_HELD_TASKS.saturating_sub(self.held.len()));
        if room == 0 || self.chain.pool.is_empty() {
            return Ok(());
        }
        let mut commit = self.store.begin().await?;
        let tasks = commit.claim_tasks(self.lane, room, CLAIM_TERM).await?;
        if tasks.is_empty() {
            return commit.finish().await;
        }
        let stored =
            commit.find_transactions(&tasks.iter().map(|task| task.signature).collect::<Vec<_>>()).await?;
        between_failpoints("claim", commit.finish()).await?;

        let stored: HashMap<_, _> = stored.into_iter().map(|raw| (raw.signature, raw)).collect();
        let mut to_fetch = Vec::new();
        for task in tasks {
            // A claim of ours that lapsed during an outage comes back; its first attempt is then void.
            self.held.insert(task.id, task.attempts);
            let stored = stored.get(&task.signature);
            to_fetch.extend(self.unsent.unless_stored(task, stored));
        }
        let priority = if self.lane == TaskLane::Live { Priority::Live } else { Priority::Background };
        for job in plan(to_fetch, self.settings.block_threshold) {
            let permits = matches!(job, Job::Block(..)).then(|| self.block_permits.clone());
            let span = job.span();
            let (working, call) =
                (self.meter.working(), job.run(self.chain.clone(), priority, self.settings));
            self.calls.spawn(async move {
                let _permit =
                    futures::future::OptionFuture::from(permits.map(Semaphore::acquire_owned)).await;
                let _working = working;
                let attempted = call.instrument(span.clone()).await?;
                attempted.outage.iter().for_each(|error| trace::mark_failed(&span, error));
                Ok(attempted)
            });
        }
        Ok(())
    }

    async fn send_answers(&mut self) -> Result<()> {
        while let Some(ended) = self.calls.try_join_next() {
            match ended {
                Ok(attempted) => self.unsent.append(attempted?),
                Err(error) if error.is_cancelled() => {}
                Err(_) => return Err(Code::ReplyInvalid.error("reading an answer panicked")),
            }
        }
        let Attempted { parcel, settlements, outage } = std::mem::take(&mut self.unsent);
        if settlements.is_empty() {
            return Ok(());
        }
        let sizes = parcel
            .sightings
            .iter()
            .filter_map(|sighting| sighting.payload)
            .map(|payload| payload.size_bytes as usize);
        self.answer_bytes = sizes.max().unwrap_or(0).max(self.answer_bytes / 2);
        match outage {
            Some(error) => self.meter.fault("rpc", &error),
            None => self.meter.recovered("rpc"),
        }
        let span = tracing::debug_span!("hydrated", role = %self.meter.role(), tasks = settlements.len());
        trace::follow(
            &span,
            settlements.iter().filter_map(|settlement| settlement.task.traceparent.as_deref()),
        );
        self.unsettled.push_back((self.producer.send(parcel).instrument(span).await, settlements));
        Ok(())
    }

    async fn settle(&mut self) -> Result<()> {
        let count =
            self.unsettled.iter().take_while(|(ticket, _)| self.producer.is_finished(*ticket)).count();
        if count == 0 {
            return Ok(());
        }
        let ready: Vec<_> =
            self.unsettled.iter().take(count).flat_map(|(_, settlements)| settlements).collect();
        let mut commit = self.store.begin().await?;
        let dead_letters = commit.settle_tasks(&ready).await?;
        between_failpoints("hydration", commit.finish()).await?;

        for Settlement { task, .. } in self.unsettled.drain(..count).flat_map(|(_, settlements)| settlements)
        {
            if self.held.get(&task.id) == Some(&task.attempts) {
                self.held.remove(&task.id);
            }
        }
        if dead_letters > 0 {
            self.meter.count(Counter::DeadLetters, dead_letters);
            tracing::warn!(code = %Code::DeadlinePassed, count = dead_letters, "signals became dead letters");
        }
        Ok(())
    }

    async fn renew(&mut self, term: Duration) -> Result<()> {
        if !self.held.is_empty() {
            self.store
                .renew_tasks(
                    &self.held.iter().map(|(id, attempts)| (*id, *attempts)).collect::<Vec<_>>(),
                    term,
                )
                .await?;
        }
        self.next_renewal = Instant::now() + RENEW_EVERY;
        Ok(())
    }
}
