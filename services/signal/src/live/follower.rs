//! Input: the stream of one source, read only while this actor holds the source's lease. Output: its
//! sightings, and claims on the slots that it delivered whole, made once those sightings have their
//! receipts. A broken stream is reopened from what was claimed; the rest is a gap for repair.
//! On stop it closes the stream, waits for its receipts, and hands the lease on.

use std::time::Duration;

use futures::StreamExt;
use slotkeep_delivery::{Producer, Until};
use slotkeep_model::{Code, Result, Slot, observation::Sighting};
use slotkeep_runtime::{Counter, Flow, Stop, Worker};
use slotkeep_store::Tenure;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Setting,
    claims::ClaimQueue,
    continuity::{Continuity, Progress},
    harvest::{Feed, Harvest, Mark},
    network_check::NetworkCheck,
    open_feed,
};

/// How often the lease is tried for, and claims are written.
const UPKEEP_EVERY: Duration = Duration::from_millis(500);
const MAX_UPKEEP_PAUSE: Duration = Duration::from_secs(10);
/// After this many sessions without a new slot, the replay itself is suspected, and left out.
const MAX_FRUITLESS_REPLAYS: u32 = 3;
/// A filtered WebSocket cannot show that its subscriptions still work, so one that is this quiet is reopened.
const MAX_QUIET_PERIOD: Duration = Duration::from_secs(600);
const OPEN_DEADLINE: Duration = Duration::from_secs(15);

pub(crate) struct Follower {
    setting: Setting,
    producer: Producer,
    tenure: Option<Tenure>,
    session: Option<Session>,
    claims: ClaimQueue,
    next_upkeep: Instant,
    first_slot: Option<Slot>,
    highest_slot: Option<Slot>,
    fruitless_sessions: u32,
}

struct Session {
    feed: Feed,
    continuity: Continuity,
    /// The covered slot that the replay starts with, so that the next one is seen from its start.
    overlap: Option<Slot>,
    /// Time spent waiting for the stream since its last new slot. Waiting for our own side does not count.
    silence: Duration,
    opened_at: Instant,
    network: NetworkCheck,
}

impl Worker for Follower {
    /// Succeeds only on progress, so that back-off is not reset by a server that accepts and then fails.
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        while !stop.is_cancelled() {
            if Instant::now() >= self.next_upkeep {
                let began = Instant::now();
                let Some(kept) = stop.run_until_cancelled(self.upkeep()).await else { break };
                // While PostgreSQL is slow or away, most of the time still goes to reading, up to the window.
                self.next_upkeep =
                    Instant::now() + (began.elapsed() * 4).clamp(UPKEEP_EVERY, MAX_UPKEEP_PAUSE);
                kept?;
            }
            if self.tenure.is_none() {
                stop.run_until_cancelled(sleep(UPKEEP_EVERY)).await;
                return Ok(Flow::Continue);
            }
            let Some(harvest) = stop.run_until_cancelled(self.read()).await else { break };
            let harvest = harvest.inspect_err(|_| self.session = None)?;
            if let Some(harvest) = harvest
                && self.admit(harvest).await
            {
                return Ok(Flow::Continue);
            }
        }
        self.session = None;
        self.producer.settle().await;
        if let Some(tenure) = self.tenure.as_ref().filter(|tenure| !tenure.is_lost()) {
            self.claims.commit(&self.setting, &self.producer, tenure.lease()).await?;
        }
        if let Some(tenure) = self.tenure.take() {
            tenure.release().await;
        }
        Ok(Flow::Done)
    }
}

impl Follower {
    pub fn new(setting: Setting) -> Self {
        Self {
            producer: Producer::new(&setting.links, &setting.meter, Until::Stored),
            setting,
            tenure: None,
            session: None,
            claims: ClaimQueue::default(),
            next_upkeep: Instant::now(),
            first_slot: None,
            highest_slot: None,
            fruitless_sessions: 0,
        }
    }

    async fn upkeep(&mut self) -> Result<()> {
        let Setting { source, links, status, .. } = &self.setting;
        if self.tenure.take_if(|tenure| tenure.is_lost()).is_some() {
            (self.session, self.claims) = (None, ClaimQueue::default());
            status.update(|status| status.last_progress_at = None);
        }
        if self.tenure.is_none() {
            let has_missed = links.store.has_stream_missed(&source.code).await?;
            self.tenure = Tenure::acquire(&links.store, &format!("source.{}", source.code)).await?;
            let last_progress_at = self.tenure.is_some().then(Instant::now);
            status.update(|status| {
                (status.has_missed, status.last_progress_at) = (has_missed, last_progress_at)
            });
        }
        match &self.tenure {
            Some(tenure) => self.claims.commit(&self.setting, &self.producer, tenure.lease()).await,
            None => Ok(()),
        }
    }

    async fn open(&mut self) -> Result<Session> {
        let Setting { source, links, filters, .. } = &self.setting;
        let resume_at = links
            .store
            .listed_through(filters)
            .await?
            .filter(|_| self.fruitless_sessions < MAX_FRUITLESS_REPLAYS);
        let feed = timeout(OPEN_DEADLINE, open_feed(source.clone(), resume_at))
            .await
            .map_err(|_| Code::SourceFailed.error("the server did not answer"))??;
        self.fruitless_sessions += 1;
        tracing::debug!(source = source.code, "subscribed");
        Ok(Session {
            feed,
            continuity: Continuity::new(source.takes_everything(), resume_at.max(self.first_slot)),
            // The very first slot may have been cut short, and so is taken again.
            overlap: resume_at.filter(|slot| Some(*slot) != self.first_slot),
            silence: Duration::ZERO,
            opened_at: Instant::now(),
            network: NetworkCheck::default(),
        })
    }

    /// A filtered WebSocket has no slot updates, so its pongs stand in for them.
    fn lives_on_pongs(&self) -> bool {
        let source = &self.setting.source;
        source.kind.protocol() == "websocket" && !source.takes_everything()
    }

    /// Whether a socket that still answers pings has stopped notifying: the audit has found a transaction
    /// newer than all that it delivered, or it has been quiet for too long to tell.
    fn has_stopped_notifying(&self, session: &Session) -> bool {
        let Setting { source, chain, status, .. } = &self.setting;
        let last_active_at =
            status.get().last_transaction_at.unwrap_or(session.opened_at).max(session.opened_at);
        let last_found = chain.get_activity(source.list_addresses()).last_found;
        let has_missed = last_found
            .is_some_and(|(slot, found_at)| Some(slot) > self.highest_slot && found_at > last_active_at);
        last_active_at.elapsed() > if has_missed { source.stall_timeout } else { MAX_QUIET_PERIOD }
    }

    /// The next harvest, or `None` when it is time for upkeep.
    async fn read(&mut self) -> Result<Option<Harvest>> {
        let kept = self
            .session
            .take()
            .filter(|session| !self.lives_on_pongs() || !self.has_stopped_notifying(session));
        let session = match kept {
            Some(session) => session,
            None => self.open().await?,
        };
        let (session, source) = (self.session.insert(session), &self.setting.source);
        if session.silence >= source.stall_timeout {
            // One slot number that was far too high must not make every later session look stalled.
            self.highest_slot = None;
            return Err(Code::SourceFailed.error(format!("no new slot for {:?}", source.stall_timeout)));
        }
        let began = Instant::now();
        let next = timeout(UPKEEP_EVERY, session.feed.next()).await;
        session.silence += began.elapsed();
        let Some(harvest) = next.ok().flatten().transpose()? else { return Ok(None) };
        session.network.pass(&self.setting, &harvest).await?;
        Ok(Some(harvest))
    }

    /// Sends a harvest on, and tells whether the stream has made progress.
    async fn admit(&mut self, Harvest { mut parcel, marks, unusable, .. }: Harvest) -> bool {
        let lives_on_pongs = self.lives_on_pongs();
        let Some(session) = &mut self.session else { return false };
        self.setting.meter.count(Counter::UpdatesUnusable, unusable);
        let reached = marks.iter().map(Mark::slot).max();
        // A server may confirm a subscription and fail at once, which must not reset the back-off.
        let is_alive = lives_on_pongs && session.opened_at.elapsed() > UPKEEP_EVERY;
        let has_progressed = reached > self.highest_slot || is_alive;
        self.highest_slot = self.highest_slot.max(reached);
        if has_progressed {
            (self.fruitless_sessions, session.silence) = (0, Duration::ZERO);
        }
        self.setting.status.update(|status| {
            status.highest_slot = self.highest_slot;
            status.last_progress_at = status.last_progress_at.max(has_progressed.then(Instant::now));
            status.last_transaction_at =
                status.last_transaction_at.max((!parcel.sightings.is_empty()).then(Instant::now));
        });
        if self.first_slot.is_none()
            && let Some(first) = marks.first().map(Mark::slot)
        {
            self.claims.start_at(first);
            self.first_slot = Some(first);
        }
        let mut progress = Progress::default();
        marks.into_iter().for_each(|mark| session.continuity.observe(mark, &mut progress));
        parcel.sightings.retain(|sighting| sighting.slot != session.overlap);
        progress.proofs.remove(&session.overlap.into_iter().map(|slot| slot..=slot).collect());
        if !self.setting.chain.pool.is_empty() {
            let signals: Vec<_> = parcel.sightings.iter().filter_map(to_completion_signal).collect();
            parcel.sightings.extend(signals);
        }
        let ticket = self.producer.send(parcel).await;
        self.claims.push(ticket, progress);
        has_progressed
    }
}

/// For an incomplete document, a signal that has hydration ask the RPC endpoints for it.
fn to_completion_signal(observation: &Sighting) -> Option<Sighting> {
    let Sighting { witness, signature, slot, received_at, .. } = observation;
    let is_incomplete = observation.document().is_some_and(|document| !document.complete);
    is_incomplete.then(|| Sighting::new(witness.clone(), *signature, *slot, None, *received_at))
}
