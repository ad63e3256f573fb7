//! One attempt at some tasks: which call to make, and what its answer means for each signal.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use slotkeep_bus::Lane;
use slotkeep_history::ChainReader;
use slotkeep_model::{
    Code, Commitment, Error, Result, Slot,
    observation::{Outcome, Sighting},
    parcel::Parcel,
};
use slotkeep_rpc::{Ask, Priority, Route};
use slotkeep_runtime::{Role, off_thread, trace};
use slotkeep_store::{DeadLetter, RawTransaction, RetentionState, Settlement, Task};
use tracing::Span;

use crate::{
    Settings,
    admission::{Fetched, Found},
    call::{Response, fetch_completions, fetch_tasks},
    provenance::{Call, composite},
};

/// A node that is merely behind the signal has caught up by the second attempt. After that the task
/// goes to other endpoints, and yields to live work.
const LIVE_ATTEMPTS: u32 = 2;
/// From this attempt on, every other one goes through the block.
const FIRST_BLOCK_ATTEMPT: u32 = 4;
const FIRST_RETRY: Duration = Duration::from_millis(400);
const LONGEST_RETRY: Duration = Duration::from_secs(600);
/// A first attempt that starts this late shows that calls are scarce, and then any block that saves one is cheaper.
const SCARCE_AFTER: Duration = Duration::from_secs(3);
/// Otherwise a block's megabytes are worth about this many calls.
const USUAL_BLOCK_THRESHOLD: usize = 32;

pub(crate) enum Job {
    Transaction(Task),
    Block(Slot, Vec<Task>),
}

/// What to send, and how to settle each task once that has its receipt.
#[derive(Default)]
pub(crate) struct Attempted {
    pub parcel: Parcel,
    pub settlements: Vec<Settlement>,
    /// The last failure to get any answer.
    pub outage: Option<Error>,
}

impl Attempted {
    pub fn append(&mut self, mut other: Self) {
        self.parcel.append(other.parcel);
        self.settlements.append(&mut other.settlements);
        self.outage = other.outage.or(self.outage.take());
    }

    /// Records the signals of `task` without a fetch, if `stored` leaves nothing to gain from one.
    pub fn unless_stored(&mut self, task: Task, stored: Option<&RawTransaction>) -> Option<Task> {
        let agrees = |raw: &RawTransaction, signal: &Sighting| {
            signal.slot.is_none_or(|slot| slot == raw.slot)
                && signal.tx_index.zip(raw.tx_index).is_none_or(|(a, b)| a == b)
        };
        let is_enough = |raw: &&RawTransaction| {
            raw.retention_state == RetentionState::Purged
                || (raw.is_complete && task.signals.iter().all(|signal| agrees(raw, signal)))
        };
        let Some(raw) = stored.filter(is_enough) else { return Some(task) };
        let seen = |signal: &Sighting| Sighting {
            slot: Some(raw.slot),
            outcome: Some(Outcome::AlreadyStored(true)),
            ..signal.clone()
        };
        self.parcel.sightings.extend(task.signals.iter().map(seen));
        let finished = vec![true; task.signals.len()];
        self.settlements.push(Settlement {
            task,
            finished,
            retry_in: Duration::ZERO,
            stays_live: true,
            dead_letter: None,
        });
        None
    }
}

/// Groups `tasks` into calls.
pub(crate) fn plan(tasks: Vec<Task>, block_threshold: Option<usize>) -> Vec<Job> {
    let (mut jobs, mut by_slot) = (Vec::new(), BTreeMap::<Slot, Vec<Task>>::new());
    for task in tasks {
        match task.slot {
            Some(slot) if !task.by_block => by_slot.entry(slot).or_default().push(task),
            _ => jobs.push(Job::Transaction(task)),
        }
    }
    for (slot, tasks) in by_slot.into_iter().rev() {
        let scarce = tasks.iter().any(|task| task.attempts == 1 && task.age > SCARCE_AFTER);
        let threshold = block_threshold.unwrap_or(if scarce { 2 } else { USUAL_BLOCK_THRESHOLD });
        if tasks.len() >= threshold || tasks.iter().any(|task| task.attempts >= FIRST_BLOCK_ATTEMPT) {
            jobs.push(Job::Block(slot, tasks));
        } else {
            jobs.extend(tasks.into_iter().map(Job::Transaction));
        }
    }
    jobs
}

impl Job {
    /// A span for the call, in the trace of the signals that it serves.
    pub fn span(&self) -> Span {
        let (method, tasks) = match self {
            Self::Transaction(task) => ("getTransaction", std::slice::from_ref(task)),
            Self::Block(_, tasks) => ("getBlock", tasks.as_slice()),
        };
        let span = tracing::debug_span!("fetch", otel.name = method, otel.kind = "client", role = %Role::Hydration, tasks = tasks.len(), attempt = tasks[0].attempts);
        trace::follow(&span, tasks.iter().filter_map(|task| task.traceparent.as_deref()));
        span
    }

    pub async fn run(self, chain: ChainReader, priority: Priority, settings: Settings) -> Result<Attempted> {
        let (call, block_slot, tasks) = match self {
            Self::Transaction(task) => (Call::GetTransaction, None, vec![task]),
            Self::Block(slot, tasks) => (Call::GetBlock, Some(slot), tasks),
        };
        let (ask, signatures) =
            (ask(&tasks[0], priority), tasks.iter().map(|task| task.signature).collect::<Vec<_>>());
        let response = fetch_tasks(&chain, block_slot, &signatures, &ask).await;
        let completions = fetch_completions(&chain, block_slot, &signatures, &ask, &response).await;
        let Response { endpoint, found } = response;
        let mut reader = Reader { call, endpoint, settings, attempted: Attempted::default() };
        off_thread(Code::ReplyInvalid, move || {
            for (index, route, fetched) in completions {
                reader.add_completion(&tasks[index], &route, &fetched);
            }
            for (task, found) in tasks.into_iter().zip(found) {
                reader.conclude(task, &found);
            }
            reader.attempted.parcel.blocks.dedup();
            Ok(reader.attempted)
        })
        .await
    }
}

fn ask(task: &Task, priority: Priority) -> Ask {
    let finalized = task
        .signals
        .iter()
        .all(|signal| signal.witness.provenance().commitment == Commitment::Finalized.as_str());
    let commitment = if finalized { Commitment::Finalized } else { Commitment::Confirmed };
    Ask { priority, only: None, avoid: task.tried.clone(), slot: task.slot, commitment }
}

/// Turns one answer into sightings and settlements.
struct Reader {
    call: Call,
    /// `None` when no endpoint answered.
    endpoint: Option<Arc<Route>>,
    settings: Settings,
    attempted: Attempted,
}

impl Reader {
    /// Another endpoint's document for a transaction whose first was incomplete. It is an observation of its own.
    fn add_completion(&mut self, task: &Task, route: &Route, fetched: &Fetched) {
        let Some(signal) = task.signals.first() else { return };
        let witness = composite(&signal.witness, route, self.call);
        let own = Sighting::new(witness, signal.signature, signal.slot, None, signal.received_at);
        // Only the first response's positions are cross-checked.
        self.attempted
            .parcel
            .sightings
            .extend(fetched.admit(&own).ok().map(|it| Sighting { tx_index: None, ..it }));
    }

    fn conclude(&mut self, mut task: Task, found: &Found) {
        let nobody = Route { code: "none".into(), provider: "none".into() };
        let route = self.endpoint.as_deref().unwrap_or(&nobody);
        let (mut finished, mut fault) = (Vec::new(), None);
        for signal in &task.signals {
            let witness = composite(&signal.witness, route, self.call);
            let admitted = match found {
                Ok(Some(fetched)) => {
                    fetched.admit(signal).map(|sighting| Some((sighting, fetched.block_facts())))
                }
                Ok(None) => Ok(None),
                Err(error) => Err(error.clone()),
            };
            finished.push(matches!(admitted, Ok(Some(_))));
            match admitted {
                Ok(Some((sighting, block))) => {
                    self.attempted.parcel.sightings.push(Sighting { witness, ..sighting });
                    self.attempted.parcel.blocks.push(block);
                }
                Ok(None) => self.attempted.parcel.sightings.push(signal.fruitless(witness, None)),
                Err(error) => {
                    self.attempted.parcel.sightings.push(signal.fruitless(witness, Some(fault.insert(error))))
                }
            }
        }

        let answered = self.endpoint.is_some();
        if !answered {
            self.attempted.outage.clone_from(&fault);
        } else if fault.is_some() || task.attempts >= LIVE_ATTEMPTS {
            // An endpoint met again means that all have been tried, so the round starts anew.
            if task.tried.contains(&route.code) {
                task.tried.clear();
            }
            task.tried.push(route.code.clone());
        }
        task.by_block = self.call == Call::GetBlock;
        // An outage says nothing of the transaction, so it never ends a task.
        let overdue = answered && task.age >= self.settings.deadline && task.attempts >= FIRST_BLOCK_ATTEMPT;
        let dead_letter =
            (overdue && finished.contains(&false)).then(|| give_up(&task, &mut finished, fault));
        let retry_in =
            FIRST_RETRY.saturating_mul(1 << task.attempts.saturating_sub(1).min(16)).min(LONGEST_RETRY);
        let (retry_in, stays_live) =
            (retry_in.min(self.settings.deadline / 2), task.attempts < LIVE_ATTEMPTS);
        self.attempted.settlements.push(Settlement { task, finished, retry_in, stays_live, dead_letter });
    }
}

fn give_up(task: &Task, finished: &mut [bool], fault: Option<Error>) -> DeadLetter {
    let unmet = task
        .signals
        .iter()
        .zip(&*finished)
        .filter(|(_, finished)| !**finished)
        .map(|(signal, _)| signal.clone());
    let last = fault.map_or_else(|| "missing".to_owned(), |error| error.code.to_string());
    let error = Code::DeadlinePassed.error(format!("still {last} after {} attempts", task.attempts));
    let dead_letter = DeadLetter::of(Lane::Signal.into(), unmet.collect(), error);
    finished.fill(true);
    dead_letter
}
