//! Decides how an endpoint's rate changes: up while it limits successful calls, down on each limit error.
//!
//! The rate itself is in the [`Budget`](crate::Budget), where the changes of all processes add up.

use std::time::Duration;

use tokio::time::Instant;

use crate::wire::MIN_PAUSE;

/// Calls a second to an endpoint without an explicit rate: what the public endpoints allow for one method.
pub const INITIAL_RATE: f64 = 4.0;
pub const MAX_RATE: u32 = 100_000;
/// The public endpoints' 100 MB in 30 s is 0.67 blocks of 5 MB a second.
const MIN_RATE: f64 = 0.5;
/// The increase for each successful call, which is also the rate's relative growth in a second. It is
/// lowest after a limit error, and rises to 1 (slow start) over `RECOVERY_TIME`.
const MIN_GAIN: f64 = 0.01;
const RECOVERY_TIME: Duration = Duration::from_secs(40);
const DECREASE_FACTOR: f64 = 0.75;
/// For a rate that is far too high: after slow start, or when a limit error follows the last one at once.
const LARGE_DECREASE_FACTOR: f64 = 0.5;
const REPEAT_WINDOW: Duration = Duration::from_secs(2);
/// Bursts raise the rate to at most this multiple of the calls that this process makes in a second.
const MAX_HEADROOM: f64 = 16.0;
/// An overloaded server refuses a share of the calls at any rate, and lowering the rate without end would only
/// stall the work. So limit errors do not lower it below a throughput that the endpoint sustained between them
/// in this time, less a margin.
const SUSTAINED_RATE_LIFETIME: Duration = Duration::from_secs(30);
const SUSTAINED_RATE_MARGIN: f64 = 0.9;

pub struct RateController {
    /// The increase that the next reservation carries to the budget.
    pending_increase: f64,
    /// Successful calls, each with a weight that decays by a factor of e in a second.
    throughput: f64,
    last_success_at: Instant,
    last_decrease: Option<Decrease>,
    /// The successful calls since the last decrease.
    success_count: f64,
    /// The highest throughput of two consecutive cycles between decreases, and when it was measured.
    sustained_rate: Option<(f64, Instant)>,
}

#[derive(Clone, Copy)]
struct Decrease {
    decreased_at: Instant,
    resumed_at: Instant,
    /// Successful calls a second in the cycle that it ended, including that cycle's pause.
    cycle_rate: f64,
}

impl RateController {
    pub fn new() -> Self {
        Self {
            pending_increase: 0.0,
            throughput: 0.0,
            last_success_at: Instant::now(),
            last_decrease: None,
            success_count: 0.0,
            sustained_rate: None,
        }
    }

    /// `was_delayed` says whether the call had to wait for the current `rate`.
    pub fn record_success(&mut self, rate: f64, was_delayed: bool) {
        let now = Instant::now();
        let idle_time = now - std::mem::replace(&mut self.last_success_at, now);
        self.throughput = self.throughput * (-idle_time.as_secs_f64()).exp() + 1.0;
        self.success_count += 1.0;
        if was_delayed && rate + self.pending_increase < self.throughput * MAX_HEADROOM {
            let recovery = self.get_time_since_limit().div_duration_f64(RECOVERY_TIME);
            self.pending_increase += (MIN_GAIN + recovery * recovery).min(1.0);
        }
    }

    /// The rate to use after a limit error for a call that was sent at `sent_at`. Calls that were in
    /// flight together lower it once.
    pub fn record_limit_error(&mut self, rate: f64, sent_at: Instant, pause: Duration) -> f64 {
        if self.last_decrease.is_some_and(|decrease| sent_at <= decrease.decreased_at) {
            return rate;
        }
        let is_near_limit = (REPEAT_WINDOW..RECOVERY_TIME).contains(&self.get_time_since_limit());
        let factor = if is_near_limit { DECREASE_FACTOR } else { LARGE_DECREASE_FACTOR };
        self.pending_increase = 0.0;
        (rate * factor).max(self.finish_cycle(pause).min(rate))
    }

    /// Starts a new cycle with `pause`, and returns the lowest rate that the finished cycles justify.
    fn finish_cycle(&mut self, pause: Duration) -> f64 {
        let (now, success_count) = (Instant::now(), std::mem::take(&mut self.success_count));
        let (cycle_rate, previous_cycle_rate) = self.last_decrease.map_or((0.0, 0.0), |previous| {
            (success_count / (now - previous.decreased_at).as_secs_f64(), previous.cycle_rate)
        });
        self.last_decrease = Some(Decrease { decreased_at: now, resumed_at: now + pause, cycle_rate });
        let sample = cycle_rate.min(previous_cycle_rate);
        self.sustained_rate.take_if(|(rate, measured_at)| {
            *rate <= sample || success_count == 0.0 || measured_at.elapsed() > SUSTAINED_RATE_LIFETIME
        });
        let (sustained_rate, _) = *self.sustained_rate.get_or_insert((sample, now));
        // Only an endpoint that accepts hardly any call between limit errors gets much less than the initial rate.
        // One that says `Retry-After: 0` claims to accept as many again after the shortest pause.
        let accepted_rate = match pause <= MIN_PAUSE {
            true => success_count / MIN_PAUSE.as_secs_f64(),
            false => success_count.min(INITIAL_RATE),
        };
        let lowest_rate = (accepted_rate * DECREASE_FACTOR).max(MIN_RATE);
        (sustained_rate * SUSTAINED_RATE_MARGIN).max(lowest_rate)
    }

    pub fn is_in_slow_start(&self) -> bool {
        self.get_time_since_limit() >= RECOVERY_TIME
    }

    pub fn take_increase(&mut self) -> f64 {
        std::mem::take(&mut self.pending_increase)
    }

    fn get_time_since_limit(&self) -> Duration {
        self.last_decrease.map_or(RECOVERY_TIME, |decrease| decrease.resumed_at.elapsed())
    }
}
