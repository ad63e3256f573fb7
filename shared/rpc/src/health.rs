//! Takes a failing endpoint out of use, and lets one call at a time find out whether it is back.

use std::{mem::discriminant, ops::RangeInclusive, sync::Mutex, time::Duration};

use tokio::time::Instant;

use crate::{fault::Fault, lock};

/// An odd failure among successes is only retried: it should not cost the endpoint's throughput.
const FAILURES_BEFORE_COOLING: u32 = 3;
const FIRST_COOLDOWN: Duration = Duration::from_millis(100);
const MAX_COOLDOWN: Duration = Duration::from_secs(5);
/// For causes that usually need a person, so that probes cost at most 288 calls a day.
const MAX_LONG_COOLDOWN: Duration = Duration::from_secs(300);
const FIRST_REJECTION_COOLDOWN: Duration = Duration::from_secs(1);
const FIRST_QUOTA_COOLDOWN: Duration = Duration::from_secs(5);

/// The first and the longest cooldown after `cause`.
fn get_cooldown_range(cause: Fault) -> RangeInclusive<Duration> {
    match cause {
        Fault::QuotaSpent => FIRST_QUOTA_COOLDOWN..=MAX_LONG_COOLDOWN,
        _ if cause.disqualifies_endpoint() => FIRST_REJECTION_COOLDOWN..=MAX_LONG_COOLDOWN,
        Fault::GenesisRefused { .. } => FIRST_COOLDOWN..=MAX_LONG_COOLDOWN,
        _ => FIRST_COOLDOWN..=MAX_COOLDOWN,
    }
}

#[derive(Default)]
pub struct Health {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failures_in_a_row: u32,
    outage: Option<Outage>,
    probing: bool,
}

#[derive(Clone, Copy)]
struct Outage {
    cause: Fault,
    cooldown: Duration,
    until: Instant,
}

impl State {
    fn obstacle(&self) -> Option<Fault> {
        let outage = self.outage?;
        (self.probing || Instant::now() < outage.until).then_some(outage.cause)
    }
}

impl Health {
    /// Why no call may be made now.
    pub fn obstacle(&self) -> Option<Fault> {
        lock(&self.state).obstacle()
    }

    pub fn get_remaining_cooldown(&self) -> Duration {
        lock(&self.state).outage.map_or(Duration::ZERO, |outage| outage.until - Instant::now())
    }

    /// Permission for one attempt. After a cooldown there is only one, until it has ended.
    pub fn permit(&self) -> Option<Permit<'_>> {
        let mut state = lock(&self.state);
        if state.obstacle().is_some() {
            return None;
        }
        let is_probe = state.outage.is_some();
        state.probing |= is_probe;
        Some(Permit { health: self, is_probe })
    }

    /// Returns whether this ended an outage.
    pub fn succeeded(&self) -> bool {
        let mut state = lock(&self.state);
        state.failures_in_a_row = 0;
        state.outage.take().is_some()
    }

    /// Returns whether this began an outage, or changed its cause.
    pub fn failed(&self, cause: Fault) -> bool {
        let now = Instant::now();
        let mut state = lock(&self.state);
        state.failures_in_a_row = state.failures_in_a_row.saturating_add(1);
        let (first, longest) = get_cooldown_range(cause).into_inner();
        // A timeout costs its caller too much to wait for more of them.
        let is_conclusive =
            matches!(cause, Fault::TimedOut | Fault::QuotaSpent) || cause.disqualifies_endpoint();
        let cooldown = match state.outage {
            // Calls that were in flight together fail together, and count once.
            Some(outage) if now < outage.until => return false,
            Some(outage) => (outage.cooldown * 2).clamp(first, longest),
            None if is_conclusive || state.failures_in_a_row >= FAILURES_BEFORE_COOLING => first,
            None => return false,
        };
        let previous = state.outage.replace(Outage { cause, cooldown, until: now + cooldown });
        previous.is_none_or(|previous| discriminant(&previous.cause) != discriminant(&cause))
    }
}

pub struct Permit<'a> {
    health: &'a Health,
    is_probe: bool,
}

impl Permit<'_> {
    /// False once the endpoint has gone down while the holder waited.
    pub fn holds(&self) -> bool {
        self.is_probe || lock(&self.health.state).outage.is_none()
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        if self.is_probe {
            lock(&self.health.state).probing = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn cooldowns_double_admit_one_probe_and_reset_on_success() {
        let health = Health::default();
        for _ in 0..2 {
            for doublings in 0..4 {
                health.failed(Fault::TimedOut);
                health.failed(Fault::TimedOut);
                advance(FIRST_COOLDOWN * (1 << doublings) - Duration::from_millis(1)).await;
                assert_eq!(health.obstacle(), Some(Fault::TimedOut));
                advance(Duration::from_millis(1)).await;
                let probe = health.permit().unwrap();
                assert!(probe.holds() && health.permit().is_none());
            }
            assert!(health.succeeded());
        }
    }

    #[test]
    fn odd_failures_among_successes_leave_the_endpoint_in_use() {
        let health = Health::default();
        for _ in 0..10 {
            health.failed(Fault::Http(500));
            assert_eq!(health.obstacle(), None);
            health.succeeded();
        }
    }
}
