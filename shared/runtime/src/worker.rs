//! The actor that drives a worker, one step per message.
//!
//! Its mailbox never holds more than the one message that it sends itself after each step, so work
//! is bounded by pulling. It stops when the worker says `Done`, and fails on any error that is not
//! an outage.

use std::{marker::PhantomData, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use slotkeep_model::{Code, Fate, Result};

use crate::{Meter, Stop};

/// The job of one actor.
pub trait Worker: Send + 'static {
    /// Does one piece of work, waiting for it if need be.
    ///
    /// Once `stop` is cancelled it takes no new work, and returns `Done` when it holds none.
    /// After an error whose fate is `Retry` it is called again, with back-off that only a
    /// successful step resets.
    fn step(&mut self, stop: &Stop) -> impl Future<Output = Result<Flow>> + Send;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Done,
}

/// A worker that runs `task` at once, and then again after each `period`.
pub(crate) struct Periodic<T> {
    pub period: Duration,
    pub wait: Duration,
    pub task: T,
}

impl<T, F> Worker for Periodic<T>
where
    T: Fn() -> F + Send + 'static,
    F: Future<Output = Result<()>> + Send,
{
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        let wait = std::mem::take(&mut self.wait);
        if stop.run_until_cancelled(tokio::time::sleep(wait)).await.is_none() {
            return Ok(Flow::Done);
        }
        stop.run_until_cancelled((self.task)()).await.transpose()?;
        self.wait = self.period;
        Ok(Flow::Continue)
    }
}

/// Runs CPU-heavy work away from the async threads. A panic becomes an error with `code`.
pub async fn off_thread<T: Send + 'static>(
    code: Code,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| code.error("the computation panicked"))?
}

/// How many chunks of one input to work on at once. More would only hold more memory.
pub fn chunks_at_once() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(4)
}

/// Quick enough that a blip costs little, slow enough not to hammer a server that is starting.
pub(crate) fn backoff() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(2))
        .with_jitter()
        .without_max_times()
        .build()
}

/// The pause after a poll that `took` so long: the `usual` one, unless the server is slow to answer.
/// Otherwise polling would take all that an overloaded server has left, and keep it overloaded.
pub fn pause_between_polls(usual: Duration, took: Duration) -> Duration {
    usual.max((took * 4).min(Duration::from_secs(1)))
}

pub(crate) struct WorkerActor<W>(PhantomData<fn() -> W>);

impl<W> WorkerActor<W> {
    pub(crate) fn new() -> Self {
        Self(PhantomData)
    }
}

pub(crate) struct Step;

pub(crate) struct WorkerState<W> {
    pub name: String,
    pub worker: W,
    pub meter: Meter,
    pub stop: Stop,
    pub backoff: ExponentialBackoff,
}

impl<W: Worker> Actor for WorkerActor<W> {
    type Msg = Step;
    type State = WorkerState<W>;
    type Arguments = WorkerState<W>;

    async fn pre_start(
        &self,
        myself: ActorRef<Step>,
        state: Self::State,
    ) -> Result<Self::State, ActorProcessingErr> {
        myself.cast(Step)?;
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<Step>,
        _: Step,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match state.worker.step(&state.stop).await {
            Ok(Flow::Continue) => {
                state.meter.check_counters()?;
                state.meter.recovered(&state.name);
                state.backoff = backoff();
            }
            Ok(Flow::Done) => {
                myself.stop(None);
                return Ok(());
            }
            Err(error) if error.fate() == Fate::Retry => {
                state.meter.fault(&state.name, &error);
                let pause = tokio::time::sleep(state.backoff.next().unwrap_or_default());
                if state.stop.is_cancelled() {
                    pause.await;
                } else {
                    state.stop.run_until_cancelled(pause).await;
                }
            }
            Err(error) => return Err(error.into()),
        }
        Ok(myself.cast(Step)?)
    }
}
