//! A running supervision tree, as the code that builds and stops it sees it.

use std::time::Duration;

use futures::FutureExt;
use ractor::{Actor, ActorRef};
use slotkeep_model::{Code, Error, Result};
use tokio::{sync::watch, time::Instant};

use crate::{
    Lifecycle, Meter, Role, Stop, Worker,
    supervisor::{Order, Spawn, Supervisor},
    worker::{Periodic, WorkerActor, WorkerState, backoff},
};

#[derive(Clone)]
pub struct Service {
    role: Role,
    meter: Meter,
    stop: Stop,
    supervisor: ActorRef<Order>,
    failure: watch::Receiver<Option<Error>>,
}

impl Service {
    /// Starts a tree that has no workers yet.
    pub async fn start(role: Role) -> Result<Self> {
        let meter = Meter::new(role);
        let (report, failure) = watch::channel(None);
        let (supervisor, _) = Actor::spawn(None, Supervisor { meter: meter.clone(), failure: report }, ())
            .await
            .map_err(|_| Code::RuntimeInvalid.error(format!("the {role} supervisor could not start")))?;
        Ok(Self { role, meter, stop: Stop::new(), supervisor, failure })
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    /// Runs a worker as a supervised actor; each restart gets a fresh one from `make`.
    /// Cancelling the returned token stops that worker alone.
    pub fn spawn<W: Worker>(
        &self,
        name: impl Into<String>,
        make: impl Fn() -> W + Send + Sync + 'static,
    ) -> Stop {
        let (name, stop) = (name.into(), self.stop.child_token());
        let (actor_name, meter) = (name.clone(), self.meter.clone());
        let spawn: Spawn = Box::new(move |supervisor, stop| {
            let state = WorkerState {
                name: actor_name.clone(),
                worker: make(),
                meter: meter.clone(),
                stop,
                backoff: backoff(),
            };
            Actor::spawn_linked(None, WorkerActor::new(), state, supervisor)
                .map(|spawned| spawned.map(|(actor, _)| actor.get_id()))
                .boxed()
        });
        // A service that has stopped takes no more workers.
        let _ = self.supervisor.cast(Order::Add { name, stop: stop.clone(), spawn });
        stop
    }

    /// Runs `task` on a clone of `context` at once, and then again after each `period`.
    /// A stop interrupts it, so it must be safe to drop.
    pub fn every<C, F>(&self, name: &str, period: Duration, context: C, task: fn(C) -> F)
    where
        C: Clone + Send + Sync + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let task = move || task(context.clone());
        self.spawn(name, move || Periodic { period, wait: Duration::ZERO, task: task.clone() });
    }

    /// Waits for the error that this service cannot get past.
    pub async fn failed(&self) -> Error {
        let mut failure = self.failure.clone();
        let error = failure.wait_for(Option::is_some).await.ok().and_then(|error| error.clone());
        match error {
            Some(error) => error,
            None => std::future::pending().await,
        }
    }

    /// Ends admission and lets the workers finish what they hold; at `deadline`, aborts and joins the rest.
    /// Calling it again does no harm.
    pub async fn drain(&self, deadline: Instant) -> Result<()> {
        self.meter.update(|state| state.lifecycle = Lifecycle::Draining);
        self.stop.cancel();
        let _ = self.supervisor.cast(Order::Drain);
        let mut outcome = Ok(());
        if tokio::time::timeout_at(deadline, self.supervisor.wait(None)).await.is_err() {
            let workers = self.supervisor.get_children();
            outcome = Err(Code::DrainTimeout.error(format!(
                "{} still had work in hand; it is done again after the next start",
                self.role
            )));
            for actor in workers.iter().chain([&self.supervisor.get_cell()]) {
                let _ = actor.kill_and_wait(None).await;
            }
        }
        let outcome = self.failure.borrow().clone().map_or(outcome, Err);
        let lifecycle = if outcome.is_ok() { Lifecycle::Stopped } else { Lifecycle::Failed };
        self.meter.update(|state| state.lifecycle = lifecycle);
        outcome
    }
}

#[cfg(test)]
mod tests;
