//! One call from start to end: which endpoint each attempt goes to, and when to stop trying.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use slotkeep_model::{Code, Error, Result, Slot};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{
    Answer, Ask, RawJson,
    fault::{Fault, code},
    node::{Node, Setback},
    wire::Request,
};

/// Retries, beyond one for each endpoint.
const EXTRA_RETRIES: usize = 5;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);
/// About a slot: what a node usually needs to store a transaction that was just announced.
const SECOND_LOOK_DELAY: Duration = Duration::from_millis(250);
/// No attempt starts later than this. It has room for two of the longest `Retry-After`.
const CALL_DEADLINE: Duration = Duration::from_secs(300);
/// Limit errors use up no retries for this long, which outlasts the public endpoints' window of 30 s.
const THROTTLE_TIMEOUT: Duration = Duration::from_secs(40);
/// How long a call waits when every endpoint is failing, and how often it looks.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(10);
const OUTAGE_RECHECK: Duration = Duration::from_millis(50);
/// An endpoint with a longer queue is at its rate limit, and calls spill over to the next.
const SPILL_WAIT: Duration = Duration::from_millis(100);
/// A caller who has queued this much longer than expected looks at the other endpoints again.
const QUEUE_SLACK: Duration = Duration::from_millis(500);
/// An endpoint that has paused us for longer is treated as one that cannot serve.
const LONG_PAUSE: Duration = Duration::from_secs(2);

// An endpoint's handicap is the number of its attempts in this call plus these. The lowest serves.
const ARCHIVE_HANDICAP: u32 = 2;
const AVOIDED_HANDICAP: u32 = 3;
const PAUSED_HANDICAP: u32 = 6;

/// What a method makes of a reply.
pub enum Reading<T> {
    Final(T),
    /// The endpoint had nothing. This is the answer unless a further search finds better.
    Empty(T, Search),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    /// Once more after a moment, on another endpoint if there is one.
    SecondLook,
    Archives,
    /// Where there are archives, the call fails unless one of them answers.
    ArchivesWithoutFail,
    Everywhere,
}

struct Candidate {
    node: Arc<Node>,
    attempts: u32,
    ruled_out: bool,
    had_nothing: bool,
}

impl Candidate {
    fn is_long_paused(&self) -> bool {
        self.node.gate.schedule().free_in() > LONG_PAUSE
    }
}

/// The endpoint for the next attempt.
struct Choice {
    index: usize,
    /// When to stop queueing for it.
    leave_at: Instant,
}

pub struct Call {
    request: Request,
    ask: Ask,
    slot: Option<Slot>,
    candidates: Vec<Candidate>,
    deadline: Instant,
    throttle_deadline: Instant,
    backoff: ExponentialBackoff,
    /// No endpoint is tried a second time before then.
    retry_at: Instant,
    outage_since: Option<Instant>,
    last_error: Option<Error>,
    /// Set once an endpoint has had nothing.
    search: Option<Search>,
}

impl Call {
    pub fn new(nodes: &[Arc<Node>], request: Request, ask: &Ask, slot: Option<Slot>) -> Self {
        nodes.iter().for_each(Node::spawn_recheck_if_due);
        let candidates: Vec<_> = nodes
            .iter()
            .filter(|node| ask.only.as_ref().is_none_or(|only| only == node.code()))
            .map(|node| Candidate { node: node.clone(), attempts: 0, ruled_out: false, had_nothing: false })
            .collect();
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_RETRY_DELAY)
            .with_max_delay(MAX_RETRY_DELAY)
            .with_max_times(candidates.len() + EXTRA_RETRIES)
            .with_jitter();
        let now = Instant::now();
        Self {
            request,
            ask: ask.clone(),
            slot,
            candidates,
            deadline: now + CALL_DEADLINE,
            throttle_deadline: now + THROTTLE_TIMEOUT,
            backoff: backoff.build(),
            retry_at: now,
            outage_since: None,
            last_error: None,
            search: None,
        }
    }

    /// Makes attempts until `read` accepts a reply or nothing is left to try.
    pub async fn run<T: Send + 'static>(
        self,
        read: impl FnMut(Result<RawJson, Fault>) -> Result<Reading<T>, Fault> + Send + 'static,
    ) -> Result<Answer<T>> {
        on_own_task(self.seek_answer(read)).await
    }

    /// Checks the genesis hash of the call's one endpoint, with the retries of any other call.
    pub async fn check_network(self) -> Result<()> {
        on_own_task(self.seek_genesis()).await
    }

    async fn seek_answer<T>(
        mut self,
        mut read: impl FnMut(Result<RawJson, Fault>) -> Result<Reading<T>, Fault>,
    ) -> Result<Answer<T>> {
        let mut empty = None;
        while let Some(Choice { index, leave_at }) = self.next_choice().await {
            let node = self.candidates[index].node.clone();
            let reading = self.attempt(&node, leave_at, &mut read).await;
            let answer =
                |value| Answer { value, endpoint: node.route.clone(), received_at: SystemTime::now() };
            let goes_on = match reading {
                Ok(Reading::Final(value)) => return Ok(answer(value)),
                Ok(Reading::Empty(value, search)) => {
                    empty = Some(answer(value));
                    self.search_on(index, search).await
                }
                Err(setback) => self.recover(index, setback)?,
            };
            if !goes_on {
                break;
            }
        }
        empty.filter(|_| !self.awaits_archive()).ok_or_else(|| self.failure())
    }

    async fn attempt<T>(
        &self,
        node: &Node,
        leave_at: Instant,
        read: impl FnOnce(Result<RawJson, Fault>) -> Result<T, Fault>,
    ) -> Result<T, Setback> {
        self.prepare(node, leave_at).await?;
        let reply = match node.send(&self.request, self.ask.priority, leave_at).await {
            Ok(result) => Ok(result),
            Err(Setback::Fault(fault)) => Err(fault),
            Err(setback) => return Err(setback),
        };
        read(reply).map_err(Setback::Fault)
    }

    async fn seek_genesis(mut self) -> Result<()> {
        while let Some(Choice { index, leave_at }) = self.next_choice().await {
            match self.prepare(&self.candidates[index].node, leave_at).await {
                Ok(()) => return Ok(()),
                Err(setback) => {
                    if !self.recover(index, setback)? {
                        break;
                    }
                }
            }
        }
        Err(self.failure())
    }

    /// Learns what must be known before `node` is used. Its history may change the choice, so that reroutes.
    async fn prepare(&self, node: &Node, leave_at: Instant) -> Result<(), Setback> {
        let history_matters = self.slot.is_some() && self.candidates.len() > 1 && !node.endpoint.archive;
        node.ensure_network(leave_at).await?;
        if history_matters && node.history_is_stale() {
            node.learn_history(leave_at).await?;
            return Err(Setback::Reroute);
        }
        Ok(())
    }

    /// Notes an empty answer, and returns whether to search further.
    async fn search_on(&mut self, index: usize, search: Search) -> bool {
        let earlier = self.search.replace(search);
        self.candidates[index].attempts += 1;
        self.candidates[index].had_nothing = true;
        if search != Search::SecondLook {
            self.candidates[index].ruled_out = true;
        } else if earlier.is_some() {
            return false;
        } else {
            sleep(SECOND_LOOK_DELAY).await;
        }
        true
    }

    fn awaits_archive(&self) -> bool {
        let archives =
            || self.candidates.iter().filter(|it| it.node.endpoint.archive && !it.node.is_disqualified());
        self.search == Some(Search::ArchivesWithoutFail)
            && archives().next().is_some()
            && !archives().any(|archive| archive.had_nothing)
    }

    /// Notes a setback, and returns whether to try again.
    fn recover(&mut self, index: usize, setback: Setback) -> Result<bool> {
        let fault = match setback {
            Setback::Reroute => return Ok(true),
            Setback::Budget(error) => return Err(error),
            Setback::Fault(fault) => fault,
        };
        let candidate = &mut self.candidates[index];
        let error = candidate.node.error(self.request.method, fault);
        if fault == Fault::Rpc(code::VERSION_UNSUPPORTED) {
            tracing::error!(%error, slot = self.slot.map(Slot::get), "Slotkeep needs an upgrade to read this");
            return Err(error);
        }
        tracing::debug!(%error, "an RPC attempt failed");
        if let Some(slot) = self.slot.filter(|_| fault.means_pruned()) {
            candidate.node.note_pruned(slot);
        }
        candidate.attempts += 1;
        candidate.ruled_out = fault.is_lasting(self.request.method);
        self.last_error = Some(error);
        // The gate paces these retries. An endpoint that has never answered gets no extra ones.
        if matches!(fault, Fault::Throttled { .. })
            && candidate.node.get_genesis_hash().is_some()
            && Instant::now() < self.throttle_deadline
        {
            return Ok(true);
        }
        let Some(delay) = self.backoff.next() else { return Ok(false) };
        self.retry_at = Instant::now() + delay;
        Ok(true)
    }

    /// Waits until some endpoint can be tried, or returns `None` when none will be.
    async fn next_choice(&mut self) -> Option<Choice> {
        loop {
            let eligible = self.eligible();
            let now = Instant::now();
            let Some((index, wait)) = self.best_of(&eligible) else {
                self.sit_out_outage(&eligible).await?;
                continue;
            };
            let candidate = &self.candidates[index];
            if now + wait >= self.deadline {
                self.last_error = Some(candidate.node.error(self.request.method, Fault::QueueTooLong));
                return None;
            }
            if candidate.attempts > 0 && now < self.retry_at {
                sleep_until(self.retry_at).await;
                continue;
            }
            // With nowhere else to go, leaving the queue would only lose the caller its place.
            let leave_at = if eligible.len() > 1 { now + wait + QUEUE_SLACK } else { self.deadline };
            return Some(Choice { index, leave_at });
        }
    }

    /// The candidates that may still have the answer, in order of preference.
    fn eligible(&self) -> Vec<usize> {
        let node = |index: &usize| &self.candidates[*index].node;
        let has_pruned = |index: &usize| self.slot.is_some_and(|slot| node(index).has_pruned(slot));
        let mut eligible: Vec<_> = (0..self.candidates.len()).collect();
        eligible.retain(|index| !node(index).is_disqualified());
        // When all are thought to have pruned the slot, they get to say so themselves.
        if !eligible.iter().all(has_pruned) {
            eligible.retain(|index| !has_pruned(index));
        }
        eligible.retain(|index| self.is_worth_asking(&self.candidates[*index]));
        eligible
    }

    fn is_worth_asking(&self, candidate: &Candidate) -> bool {
        match self.search {
            _ if candidate.ruled_out => false,
            None => true,
            Some(_) if candidate.is_long_paused() && !self.awaits_archive() => false,
            Some(Search::Archives | Search::ArchivesWithoutFail) => candidate.node.endpoint.archive,
            Some(Search::SecondLook | Search::Everywhere) => true,
        }
    }

    /// Of the usable candidates with the lowest handicap: the first with room, else the least busy.
    fn best_of(&self, eligible: &[usize]) -> Option<(usize, Duration)> {
        let priority = self.ask.priority;
        eligible
            .iter()
            .filter(|&&index| self.candidates[index].node.obstacle(priority).is_none())
            .map(|&index| (index, self.candidates[index].node.gate.schedule().expected_wait(priority)))
            .min_by_key(|&(index, wait)| (self.handicap(&self.candidates[index]), wait.max(SPILL_WAIT)))
    }

    fn handicap(&self, candidate: &Candidate) -> u32 {
        let endpoint = &candidate.node.endpoint;
        candidate.attempts
            + ARCHIVE_HANDICAP * u32::from(endpoint.archive)
            + AVOIDED_HANDICAP * u32::from(self.ask.avoid.contains(&endpoint.code))
            + PAUSED_HANDICAP * u32::from(candidate.is_long_paused())
    }

    /// Waits a moment for a failing endpoint to come back, or returns `None` if that is of no use.
    async fn sit_out_outage(&mut self, eligible: &[usize]) -> Option<()> {
        // An empty answer from a working endpoint is not held up by a failing one.
        if self.search.is_some() && !self.awaits_archive() {
            return None;
        }
        let mut may_recover = false;
        for &index in eligible {
            let node = &self.candidates[index].node;
            let obstacle = node.obstacle(self.ask.priority);
            may_recover |= !matches!(obstacle, Some(Fault::CapSpent | Fault::QuotaSpent))
                && node.health.get_remaining_cooldown() < OUTAGE_PATIENCE;
            if let Some(fault) = obstacle {
                self.last_error = Some(node.error(self.request.method, fault));
            }
        }
        if !may_recover || self.outage_since.get_or_insert_with(Instant::now).elapsed() > OUTAGE_PATIENCE {
            return None;
        }
        sleep(OUTAGE_RECHECK).await;
        Some(())
    }

    fn failure(&self) -> Error {
        let disqualifications: Option<Vec<Error>> =
            self.candidates.iter().map(|candidate| candidate.node.get_disqualification()).collect();
        let disqualification = disqualifications.and_then(|errors| errors.into_iter().next());
        disqualification.or_else(|| self.last_error.clone()).unwrap_or_else(|| {
            let reason = match &self.ask.only {
                Some(code) => format!("no RPC endpoint has the code {code}"),
                None => "no RPC endpoint is configured".into(),
            };
            Code::SourceFailed.error(reason).within(self.request.method)
        })
    }
}

/// A call at the head of a queue holds up all behind it, so it must advance even while its caller
/// does not poll it, as happens in a buffered stream. Dropping the caller's future still ends it.
async fn on_own_task<T: Send + 'static>(call: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    match AbortOnDropHandle::new(tokio::spawn(call.in_current_span())).await {
        Ok(outcome) => outcome,
        Err(ended) if ended.is_panic() => std::panic::resume_unwind(ended.into_panic()),
        Err(_) => Err(Code::SourceFailed.error("the process is stopping")),
    }
}
