//! The rates and daily caps that all processes share.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use slotkeep_model::Result;
use tokio::time::Instant;

use crate::{INITIAL_RATE, MAX_RATE, Priority, lock};

/// A second's calls are spread over this long, so that jitter cannot crowd too many into one second.
const STRETCHED_SECOND: Duration = Duration::from_millis(1050);
/// The most that is booked at once, which is what live work elsewhere may have to wait for.
const MAX_RUN: Duration = Duration::from_millis(100);

/// One schedule of calls for each [endpoint key](crate::Endpoint::get_key), shared by every process.
///
/// Each method is one atomic step, on the implementation's own clock; [`LocalBudget`] is the reference.
/// The pool starts counting when the answer reaches it, so answer promptly: a delay that varies by more
/// than about 20 ms eats the margin that keeps replicas under the limit together.
pub trait Budget: Send + Sync {
    /// Adjusts the rate, and books a run of evenly spaced calls. The lowest `max_rate` and `daily_cap` of
    /// all processes apply.
    fn reserve<'a>(&'a self, reservation: Reservation<'a>) -> BoxFuture<'a, Result<Booking>>;

    /// Shares a limit error: no call is booked for `pause`, and the rate drops to at most `rate`.
    fn throttle<'a>(&'a self, endpoint_key: &'a str, pause: Duration, rate: f64)
    -> BoxFuture<'a, Result<()>>;

    /// Records, for reports, whether the provider says that the plan's quota is spent.
    fn set_quota_spent<'a>(&'a self, endpoint_key: &'a str, is_spent: bool) -> BoxFuture<'a, Result<()>>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reservation<'a> {
    pub endpoint_key: &'a str,
    /// At least 1.
    pub calls: u32,
    /// The last fifth of a daily cap is kept for live work.
    pub priority: Priority,
    /// This process's limits.
    pub max_rate: Option<u32>,
    pub daily_cap: Option<u64>,
    /// Calls a second to add to the rate.
    pub rate_increase: f64,
    /// Nothing is booked that would start later than this.
    pub max_wait: Duration,
    /// Calls granted earlier and never made, which come off the day's use.
    pub returned: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Booking {
    pub grant: Grant,
    /// The endpoint's current calls a second.
    pub rate: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    /// The first of `calls` may be made after `starts_in`, and the others at the booking's rate.
    Granted { calls: u32, starts_in: Duration },
    /// The schedule is taken for longer than `max_wait`.
    Busy { free_in: Duration },
    /// The day's use has reached the share of the cap that this priority may use.
    CapSpent,
}

/// The time that each call takes up at `rate`.
pub(crate) fn get_call_interval(rate: f64) -> Duration {
    STRETCHED_SECOND.div_f64(rate)
}

/// A budget in memory, for a process that shares its endpoints with no other.
#[derive(Debug, Default)]
pub struct LocalBudget {
    accounts: Mutex<HashMap<String, Account>>,
}

impl LocalBudget {
    /// The calls counted against an endpoint in this UTC day.
    pub fn calls_today(&self, endpoint_key: &str) -> u64 {
        self.update(endpoint_key, |account| account.used)
    }

    fn update<T>(&self, endpoint_key: &str, change: impl FnOnce(&mut Account) -> T) -> T {
        let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
        let mut accounts = lock(&self.accounts);
        let fresh = Account { next_free: Instant::now(), day: today, used: 0, rate: None };
        let account = accounts.entry(endpoint_key.into()).or_insert(fresh);
        if account.day != today {
            account.day = today;
            account.used = 0;
        }
        change(account)
    }
}

impl Budget for LocalBudget {
    fn reserve<'a>(&'a self, reservation: Reservation<'a>) -> BoxFuture<'a, Result<Booking>> {
        async move { Ok(self.update(reservation.endpoint_key, |account| account.reserve(reservation))) }
            .boxed()
    }

    fn throttle<'a>(
        &'a self,
        endpoint_key: &'a str,
        pause: Duration,
        rate: f64,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            self.update(endpoint_key, |account| {
                account.next_free = account.next_free.max(Instant::now() + pause);
                account.rate = Some(account.rate.map_or(rate, |current| current.min(rate)));
            });
            Ok(())
        }
        .boxed()
    }

    /// No report reads a local budget.
    fn set_quota_spent<'a>(&'a self, _: &'a str, _: bool) -> BoxFuture<'a, Result<()>> {
        futures::future::ok(()).boxed()
    }
}

#[derive(Debug)]
struct Account {
    next_free: Instant,
    day: Date,
    used: u64,
    rate: Option<f64>,
}

impl Account {
    fn reserve(&mut self, reservation: Reservation<'_>) -> Booking {
        let rate = self.rate.or(reservation.max_rate.map(f64::from)).unwrap_or(INITIAL_RATE);
        let rate = (rate + reservation.rate_increase).min(reservation.max_rate.unwrap_or(MAX_RATE).into());
        self.rate = Some(rate);
        Booking { grant: self.book_calls(reservation, get_call_interval(rate)), rate }
    }

    fn book_calls(&mut self, reservation: Reservation<'_>, interval: Duration) -> Grant {
        let now = Instant::now();
        self.used = self.used.saturating_sub(reservation.returned.into());
        let wait = self.next_free.saturating_duration_since(now);
        let cap = reservation.daily_cap.map(|cap| match reservation.priority {
            Priority::Live => cap,
            Priority::Background => cap - cap.div_ceil(5),
        });
        let remaining = cap.map_or(u64::MAX, |cap| cap.saturating_sub(self.used));
        let run_length = (MAX_RUN.as_nanos() / interval.as_nanos()).max(1).min(remaining.into());
        let calls = reservation.calls.min(u32::try_from(run_length).unwrap_or(u32::MAX));
        if calls == 0 {
            return Grant::CapSpent;
        }
        if wait > reservation.max_wait {
            return Grant::Busy { free_in: wait };
        }
        self.next_free = now + wait + interval * calls;
        self.used += u64::from(calls);
        Grant::Granted { calls, starts_in: wait }
    }
}
