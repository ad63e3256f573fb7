//! The counters and gauges of a service, and the snapshot that shows them whole.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};
use slotkeep_model::{Code, Error, Result};
use strum::IntoEnumIterator;

/// The services that a process can run, in the order that data crosses them.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Signal,
    Hydration,
    RawPersist,
    CoreExtract,
    Console,
}

/// Every total that a service keeps. `/metrics` shows each as `slotkeep_<name>_total`, with its comment as help.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumMessage,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Counter {
    /// Sightings sent on.
    Admitted,
    /// Sightings sent on with a whole transaction.
    Canonicalised,
    /// Sightings committed to raw.
    Persisted,
    /// Transactions that were new.
    TransactionsInserted,
    /// Sightings that added nothing to a stored transaction.
    TransactionsAlreadyPresent,
    /// Sightings that added to a stored transaction.
    TransactionsEnriched,
    /// Sightings of purged transactions.
    TransactionsSkippedPurged,
    /// Observations that were new.
    ObservationsInserted,
    /// Observations that were stored already.
    ObservationsAlreadyPresent,
    /// Sightings that contradicted the store.
    Conflicts,
    /// Transactions extracted to core.
    Extracted,
    /// Extractions that were up to date already.
    ExtractionsSkipped,
    /// Extractions that failed.
    ExtractionsFailed,
    /// Messages of the extracted feed that were dropped from a full outbox without being published.
    FeedMessagesDropped,
    /// Pieces of work that were set aside.
    DeadLetters,
    /// Updates of a stream that could not be used as they came.
    UpdatesUnusable,
    /// Batches sent again for want of a receipt.
    BatchesResent,
    /// Steps that failed because of PostgreSQL.
    StoreFailures,
    /// Steps that failed because of NATS.
    BusFailures,
    /// Steps that failed because of a stream or an RPC endpoint.
    SourceFailures,
    /// Waits for room in a stream or a window.
    BackpressureWaits,
    /// Actors restarted after a failure.
    ActorRestarts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Lifecycle {
    Running,
    Draining,
    Stopped,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Health {
    Healthy,
    /// An actor is waiting for something outside to come back.
    Degraded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    Idle,
    Working,
}

/// The state of one service at one instant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub role: Role,
    pub sequence: u64,
    pub lifecycle: Lifecycle,
    pub health: Health,
    pub activity: Activity,
    /// The stream in front of the service.
    pub queue_capacity_bytes: u64,
    pub queue_depth_bytes: u64,
    /// The batches that it has sent and that await a receipt.
    pub window_capacity_bytes: u64,
    pub window_depth_bytes: u64,
    /// Running actors.
    pub concurrency: u64,
    /// Batches and fetches being worked on.
    pub in_flight: u64,
    pub totals: BTreeMap<Counter, u64>,
    /// The error that each troubled actor last met.
    pub faults: BTreeMap<String, String>,
}

impl Snapshot {
    pub fn total(&self, counter: Counter) -> u64 {
        self.totals.get(&counter).copied().unwrap_or(0)
    }
}

/// Shared by the actors of one service. They update it per batch, so one lock is cheap.
#[derive(Clone)]
pub struct Meter(Arc<Mutex<Snapshot>>);

impl Meter {
    pub fn new(role: Role) -> Self {
        Self(Arc::new(Mutex::new(Snapshot {
            role,
            sequence: 0,
            lifecycle: Lifecycle::Running,
            health: Health::Healthy,
            activity: Activity::Idle,
            queue_capacity_bytes: 0,
            queue_depth_bytes: 0,
            window_capacity_bytes: 0,
            window_depth_bytes: 0,
            concurrency: 0,
            in_flight: 0,
            totals: Counter::iter().map(|counter| (counter, 0)).collect(),
            faults: BTreeMap::new(),
        })))
    }

    pub fn role(&self) -> Role {
        self.update(|state| state.role)
    }

    pub fn snapshot(&self) -> Snapshot {
        self.update(|state| {
            state.sequence += 1;
            state.health = if state.faults.is_empty() { Health::Healthy } else { Health::Degraded };
            state.activity = if state.in_flight == 0 { Activity::Idle } else { Activity::Working };
            state.clone()
        })
    }

    pub fn count(&self, counter: Counter, amount: usize) {
        self.add([(counter, amount as u64)]);
    }

    /// Adds to several totals as one change, so that no snapshot shows half of it.
    pub fn add(&self, amounts: impl IntoIterator<Item = (Counter, u64)>) {
        self.update(|state| {
            for (counter, amount) in amounts {
                let total = state.totals.entry(counter).or_default();
                *total = total.saturating_add(amount);
            }
        });
    }

    /// Records the size and the use of the stream in front of the service.
    pub fn queue(&self, capacity_bytes: u64, depth_bytes: u64) {
        self.update(|state| {
            (state.queue_capacity_bytes, state.queue_depth_bytes) = (capacity_bytes, depth_bytes)
        });
    }

    /// Changes the size and the use of the service's windows of batches that await a receipt.
    pub fn window(&self, capacity_change: isize, depth_change: isize) {
        self.update(|state| {
            state.window_capacity_bytes =
                state.window_capacity_bytes.saturating_add_signed(capacity_change as i64);
            state.window_depth_bytes = state.window_depth_bytes.saturating_add_signed(depth_change as i64);
        });
    }

    /// Counts as work in flight until the result is dropped.
    pub fn working(&self) -> impl Drop + Send + use<> {
        self.update(|state| state.in_flight += 1);
        Working(self.clone())
    }

    /// Counts `error` and shows it as the fault of `actor`, which is logged when it is news.
    pub fn fault(&self, actor: &str, error: &Error) {
        match error.code {
            Code::StoreUnavailable | Code::StoreFailed => self.count(Counter::StoreFailures, 1),
            Code::BusUnavailable => self.count(Counter::BusFailures, 1),
            Code::SourceFailed => self.count(Counter::SourceFailures, 1),
            _ => {}
        }
        let text = error.to_string();
        let (role, known) =
            self.update(|state| (state.role, state.faults.insert(actor.to_owned(), text.clone())));
        if known != Some(text) {
            tracing::warn!(%role, actor, code = %error.code, "{}", error.message);
        }
    }

    pub fn recovered(&self, actor: &str) {
        if let (role, Some(_)) = self.update(|state| (state.role, state.faults.remove(actor))) {
            tracing::info!(%role, actor, "recovered");
        }
    }

    /// Drops the fault of an actor that has ended.
    pub fn forget(&self, actor: &str) {
        self.update(|state| state.faults.remove(actor));
    }

    pub(crate) fn check_counters(&self) -> Result<()> {
        self.update(|state| match state.totals.iter().find(|(_, total)| **total == u64::MAX) {
            Some((counter, _)) => {
                Err(Code::CounterExhausted.error(format!("{counter} can count no further")))
            }
            None => Ok(()),
        })
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Snapshot) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

struct Working(Meter);

impl Drop for Working {
    fn drop(&mut self) {
        self.0.update(|state| state.in_flight -= 1);
    }
}
