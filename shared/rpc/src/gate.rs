//! Where callers queue for an endpoint's rate limit.
//!
//! Each priority has a first-come queue. The caller at its head books calls for all who wait behind
//! it, so the gate needs no task of its own, and a caller may be dropped at any point.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use slotkeep_model::{Code, Error, Result};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::{
    Budget, Endpoint, Priority, lock,
    schedule::{Schedule, Step},
};

const BUDGET_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Make the call now.
    Admitted,
    /// Choose an endpoint again.
    TurnedAway,
}

pub struct Gate {
    endpoint_key: String,
    budget: Arc<dyn Budget>,
    schedule: Mutex<Schedule>,
    live_queue: tokio::sync::Mutex<()>,
    background_queue: tokio::sync::Mutex<()>,
    check_queue: tokio::sync::Mutex<()>,
    /// Held while booking, so that grants arrive in order. Keeps the budget's last failure.
    booking: tokio::sync::Mutex<Option<(Instant, Error)>>,
    /// What this process last told the budget about the provider's quota.
    is_quota_spent: Mutex<Option<bool>>,
}

impl Gate {
    pub fn new(endpoint: &Endpoint, budget: Arc<dyn Budget>) -> Self {
        Self {
            endpoint_key: endpoint.get_key(),
            budget,
            schedule: Mutex::new(Schedule::new(endpoint)),
            live_queue: tokio::sync::Mutex::default(),
            background_queue: tokio::sync::Mutex::default(),
            check_queue: tokio::sync::Mutex::default(),
            booking: tokio::sync::Mutex::default(),
            is_quota_spent: Mutex::default(),
        }
    }

    pub fn schedule(&self) -> MutexGuard<'_, Schedule> {
        lock(&self.schedule)
    }

    /// Waits for the right to make one call. The caller is turned away if its turn would come after
    /// `leave_at`, if the daily cap is spent, or once `wanted` turns false.
    pub async fn admit(
        &self,
        priority: Priority,
        leave_at: Instant,
        wanted: impl Fn() -> bool,
    ) -> Result<Admission> {
        let queue = match priority {
            Priority::Live => &self.live_queue,
            Priority::Background => &self.background_queue,
        };
        self.admit_through(queue, priority, leave_at, wanted).await
    }

    /// Like [`Self::admit`] for live work, but beside its queue: for a check that replies are waiting for.
    pub async fn admit_check(&self, leave_at: Instant, wanted: impl Fn() -> bool) -> Result<Admission> {
        self.admit_through(&self.check_queue, Priority::Live, leave_at, wanted).await
    }

    async fn admit_through(
        &self,
        queue: &tokio::sync::Mutex<()>,
        priority: Priority,
        leave_at: Instant,
        wanted: impl Fn() -> bool,
    ) -> Result<Admission> {
        while let Some(ticket) = self.queue_for_ticket(queue, priority, leave_at, &wanted).await? {
            // Even a sleep until a past instant can yield, and so make the call late.
            if Instant::now() < ticket {
                sleep_until(ticket).await;
            }
            if wanted() && self.schedule().honours(ticket) {
                return Ok(Admission::Admitted);
            }
            self.schedule().give_back();
        }
        Ok(Admission::TurnedAway)
    }

    /// After a limit error for a call that was sent at `sent_at`: lowers the rate and holds every call back
    /// for `pause`, here and in the other processes.
    pub async fn throttle(&self, sent_at: Instant, pause: Duration) -> Result<()> {
        self.schedule().throttle(sent_at, pause);
        let rate = self.schedule().get_rate();
        in_time(self.budget.throttle(&self.endpoint_key, pause, rate)).await
    }

    /// Only reports read this flag, so a failed write fails no call: the next reply repeats it.
    pub async fn set_quota_spent(&self, is_spent: bool) {
        let previous = lock(&self.is_quota_spent).replace(is_spent);
        if (is_spent || previous != Some(false))
            && in_time(self.budget.set_quota_spent(&self.endpoint_key, is_spent)).await.is_err()
        {
            *lock(&self.is_quota_spent) = None;
        }
    }

    async fn queue_for_ticket(
        &self,
        queue: &tokio::sync::Mutex<()>,
        priority: Priority,
        leave_at: Instant,
        wanted: impl Fn() -> bool,
    ) -> Result<Option<Instant>> {
        let waiter = Waiter::join(self, priority);
        let Ok(_head) = timeout_at(leave_at, queue.lock()).await else { return Ok(None) };
        while wanted() && !self.schedule().is_capped(priority) {
            let step = self.schedule().step(priority);
            match step {
                Step::Call { at } => return Ok(Some(at)),
                Step::Wait { until } if until > leave_at => break,
                Step::Wait { until } => sleep_until(until).await,
                Step::Reserve => self.reserve(&waiter).await?,
            }
        }
        Ok(None)
    }

    async fn reserve(&self, waiter: &Waiter<'_>) -> Result<()> {
        let mut last_failure = self.booking.lock().await;
        // Those who queued behind a failed booking share its error, or each would wait for its own.
        if let Some((failed_at, error)) = &*last_failure
            && *failed_at > waiter.since
        {
            return Err(error.clone());
        }
        let reservation = self.schedule().reservation(&self.endpoint_key, waiter.priority);
        let booking = in_time(self.budget.reserve(reservation))
            .await
            .inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))?;
        self.schedule().accept(booking, waiter.priority);
        Ok(())
    }
}

async fn in_time<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(BUDGET_TIMEOUT, request)
        .await
        .map_err(|_| Code::StoreUnavailable.error("the shared rate limit could not be read in time"))?
}

/// Counts as demand for as long as it lives.
struct Waiter<'a> {
    gate: &'a Gate,
    priority: Priority,
    since: Instant,
}

impl<'a> Waiter<'a> {
    fn join(gate: &'a Gate, priority: Priority) -> Self {
        gate.schedule().join(priority);
        Self { gate, priority, since: Instant::now() }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.gate.schedule().leave(self.priority);
    }
}

#[cfg(test)]
mod tests;
