//! This process's part of an endpoint's shared schedule: who waits, and the instants booked for them.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::{
    Booking, Endpoint, Grant, INITIAL_RATE, Priority, Reservation, adaptation::RateController,
    budget::get_call_interval,
};

/// A call later than this would use up the margin in the interval between calls, so it gives its ticket
/// back and queues again.
const MAX_LATENESS: Duration = Duration::from_millis(30);
/// Calls are booked this long ahead, which hides the budget's round trip. Live work books further
/// ahead than background work may, and so wins the schedule in whichever process it runs.
const LIVE_LEAD: Duration = Duration::from_millis(40);
const BACKGROUND_LEAD: Duration = Duration::from_millis(15);
const BACKGROUND_MAX_WAIT: Duration = Duration::from_millis(20);
/// Long enough to queue behind a few other replicas, too short to sit out a `Retry-After`.
const LIVE_MAX_WAIT: Duration = Duration::from_millis(400);
/// How long a spent cap is believed. Asking again is how a new day is noticed.
const CAP_RECHECK: Duration = Duration::from_secs(10);

/// What the caller at the head of a queue does next.
pub enum Step {
    Call { at: Instant },
    Wait { until: Instant },
    Reserve,
}

#[derive(Default)]
struct Demand {
    waiting: u32,
    capped_until: Option<Instant>,
}

pub struct Schedule {
    /// The shared rate, as of the last booking.
    rate: f64,
    controller: RateController,
    max_rate: Option<u32>,
    daily_cap: Option<u64>,
    live: Demand,
    background: Demand,
    /// Instants that are booked and not yet handed to a caller, in order.
    tickets: VecDeque<Instant>,
    /// The shared schedule is known to be taken until then.
    next_free: Instant,
    paused_until: Instant,
    returned: u32,
}

impl Schedule {
    pub fn new(endpoint: &Endpoint) -> Self {
        let now = Instant::now();
        Self {
            rate: endpoint.max_rate.map_or(INITIAL_RATE, f64::from),
            controller: RateController::new(),
            max_rate: endpoint.max_rate,
            daily_cap: endpoint.daily_cap,
            live: Demand::default(),
            background: Demand::default(),
            tickets: VecDeque::new(),
            next_free: now,
            paused_until: now,
            returned: 0,
        }
    }

    fn demand(&mut self, priority: Priority) -> &mut Demand {
        match priority {
            Priority::Live => &mut self.live,
            Priority::Background => &mut self.background,
        }
    }

    pub fn join(&mut self, priority: Priority) {
        self.demand(priority).waiting += 1;
    }

    pub fn leave(&mut self, priority: Priority) {
        self.demand(priority).waiting -= 1;
    }

    pub fn is_capped(&self, priority: Priority) -> bool {
        let is_capped = |demand: &Demand| demand.capped_until.is_some_and(|until| Instant::now() < until);
        is_capped(&self.live) || (priority == Priority::Background && is_capped(&self.background))
    }

    /// How long until the next call can be made, by whoever is first.
    pub fn free_in(&self) -> Duration {
        self.tickets.front().unwrap_or(&self.next_free).saturating_duration_since(Instant::now())
    }

    /// How long a caller who joined now would wait, if no other process took a share.
    pub fn expected_wait(&self, priority: Priority) -> Duration {
        let ahead = match priority {
            Priority::Live => self.live.waiting,
            Priority::Background => self.live.waiting + self.background.waiting,
        };
        self.free_in() + get_call_interval(self.rate) * ahead
    }

    pub fn step(&mut self, priority: Priority) -> Step {
        let now = Instant::now();
        while self.tickets.pop_front_if(|ticket| *ticket + MAX_LATENESS < now).is_some() {
            self.give_back();
        }
        let lead = match priority {
            Priority::Live => LIVE_LEAD,
            Priority::Background if self.live.waiting > 0 => {
                return Step::Wait { until: now + BACKGROUND_LEAD };
            }
            Priority::Background => BACKGROUND_LEAD,
        };
        let early_by = self.free_in().saturating_sub(lead);
        if !early_by.is_zero() {
            return Step::Wait { until: now + early_by };
        }
        self.tickets.pop_front().map_or(Step::Reserve, |at| Step::Call { at })
    }

    pub fn reservation<'a>(&mut self, endpoint_key: &'a str, priority: Priority) -> Reservation<'a> {
        let max_wait = match priority {
            Priority::Live => LIVE_MAX_WAIT + get_call_interval(self.rate) * 2,
            Priority::Background => BACKGROUND_MAX_WAIT,
        };
        Reservation {
            endpoint_key,
            calls: self.demand(priority).waiting.max(1),
            priority,
            max_rate: self.max_rate,
            daily_cap: self.daily_cap,
            rate_increase: self.controller.take_increase(),
            max_wait,
            returned: std::mem::take(&mut self.returned),
        }
    }

    pub fn accept(&mut self, Booking { grant, rate }: Booking, priority: Priority) {
        let (now, interval) = (Instant::now(), get_call_interval(rate));
        self.rate = rate;
        match grant {
            Grant::Granted { calls, starts_in } => {
                // Answers take varying times to arrive, which must not make two runs overlap.
                let start = self.next_free.max(now + starts_in);
                self.tickets.extend((0..calls).map(|call| start + interval * call));
                self.next_free = start + interval * calls;
            }
            Grant::Busy { free_in } => self.next_free = self.next_free.max(now + free_in),
            Grant::CapSpent => self.demand(priority).capped_until = Some(now + CAP_RECHECK),
        }
    }

    /// Whether a ticket whose time has come may still be used.
    pub fn honours(&self, ticket: Instant) -> bool {
        let now = Instant::now();
        self.paused_until <= now && now <= ticket + MAX_LATENESS
    }

    /// Notes a booked call that will not be made, for the next reservation to take off the day's use.
    pub fn give_back(&mut self) {
        self.returned = self.returned.saturating_add(1);
        self.live.capped_until = None;
        self.background.capped_until = None;
    }

    pub fn get_rate(&self) -> f64 {
        self.rate
    }

    pub fn is_in_slow_start(&self) -> bool {
        self.controller.is_in_slow_start()
    }

    /// Records a successful call that waited `queue_time` for its turn.
    pub fn record_success(&mut self, queue_time: Duration) {
        self.controller.record_success(self.rate, queue_time >= get_call_interval(self.rate) / 4);
    }

    /// Lowers the rate after a limit error for a call that was sent at `sent_at`, and stops calls for `pause`.
    pub fn throttle(&mut self, sent_at: Instant, pause: Duration) {
        self.rate = self.controller.record_limit_error(self.rate, sent_at, pause);
        self.paused_until = self.paused_until.max(Instant::now() + pause);
        self.next_free = self.next_free.max(self.paused_until);
        while self.tickets.pop_front().is_some() {
            self.give_back();
        }
    }
}
