//! Gates on tokio's paused clock. Several gates on one budget stand for several replicas.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use tokio::time::{advance, sleep};

use super::*;
use crate::{
    Booking, LocalBudget,
    Priority::{Background, Live},
    Reservation,
};

const SECOND: Duration = Duration::from_secs(1);
const CALL_LATENCY: Duration = Duration::from_millis(50);

/// A budget a few milliseconds away, as PostgreSQL is.
#[derive(Default)]
struct Distant {
    budget: LocalBudget,
    reservations: AtomicU32,
    away: AtomicBool,
}

impl Budget for Distant {
    fn reserve<'a>(&'a self, reservation: Reservation<'a>) -> BoxFuture<'a, Result<Booking>> {
        async move {
            let number = self.reservations.fetch_add(1, Relaxed);
            sleep(Duration::from_millis(1)).await;
            if self.away.load(Relaxed) {
                return Err(Code::StoreUnavailable.error("away"));
            }
            let grant = self.budget.reserve(reservation).await;
            sleep(Duration::from_millis(u64::from(number % 4))).await;
            grant
        }
        .boxed()
    }

    fn throttle<'a>(
        &'a self,
        endpoint_key: &'a str,
        pause: Duration,
        rate: f64,
    ) -> BoxFuture<'a, Result<()>> {
        self.budget.throttle(endpoint_key, pause, rate)
    }

    fn set_quota_spent<'a>(&'a self, endpoint_key: &'a str, is_spent: bool) -> BoxFuture<'a, Result<()>> {
        self.budget.set_quota_spent(endpoint_key, is_spent)
    }
}

fn replicas<const N: usize>(
    max_rate: impl Into<Option<u32>>,
    daily_cap: Option<u64>,
) -> (Arc<Distant>, [Arc<Gate>; N]) {
    let endpoint = Endpoint {
        code: "main".into(),
        provider: "mock".into(),
        url: "".into(),
        token: None,
        max_rate: max_rate.into(),
        daily_cap,
        archive: false,
        timeout: SECOND,
        assumed_genesis_hash: None,
    };
    let budget = Arc::new(Distant::default());
    let gates = std::array::from_fn(|_| Arc::new(Gate::new(&endpoint, budget.clone())));
    (budget, gates)
}

async fn admit(gate: &Gate, priority: Priority) -> Result<Admission> {
    gate.admit(priority, Instant::now() + SECOND * 300, || true).await
}

/// The instants at which `callers` busy callers are admitted over ten seconds.
async fn load(gate: &Arc<Gate>, priority: Priority, callers: usize) -> Vec<Instant> {
    let end = Instant::now() + SECOND * 10;
    let caller = |gate: Arc<Gate>| async move {
        let mut admitted = Vec::new();
        while gate.admit(priority, end, || Instant::now() < end).await.unwrap() == Admission::Admitted {
            admitted.push(Instant::now());
            sleep(CALL_LATENCY).await;
        }
        admitted
    };
    let callers = join_all((0..callers).map(|_| tokio::spawn(caller(gate.clone())))).await;
    callers.into_iter().flat_map(Result::unwrap).collect()
}

fn busiest_second(mut calls: Vec<Instant>) -> usize {
    calls.sort();
    let in_window =
        |(first, start): (usize, &Instant)| calls.partition_point(|at| *at <= *start + SECOND) - first;
    calls.iter().enumerate().map(in_window).max().unwrap()
}

#[tokio::test(start_paused = true)]
async fn either_priority_alone_uses_nearly_all_of_the_limit() {
    for priority in [Live, Background] {
        for (limit, callers) in [(1000, 64), (1000, 256), (10, 8)] {
            let (_, [gate]) = replicas(limit, None);
            let calls = load(&gate, priority, callers).await;
            let limit = usize::try_from(limit).unwrap();
            assert!(calls.len() * 10 >= limit * 93, "{priority:?}, {callers} callers: {}", calls.len());
            assert!(busiest_second(calls) <= limit);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn replicas_share_the_limit_and_keep_under_it_together() {
    for limit in [2, 40, 1000] {
        let (_, gates) = replicas::<3>(limit, None);
        let shares = join_all(gates.iter().map(|gate| load(gate, Live, 128))).await;
        let limit = usize::try_from(limit).unwrap();
        assert!(shares.iter().all(|share| share.len() >= limit * 2), "a replica starves at {limit}");
        assert!(busiest_second(shares.concat()) <= limit);
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_holds_when_the_process_stalls() {
    let (_, [gate]) = replicas(1000, None);
    let stalls = async {
        for _ in 0..6 {
            sleep(Duration::from_millis(1310)).await;
            advance(Duration::from_millis(150)).await;
        }
    };
    let (calls, ()) = tokio::join!(load(&gate, Live, 256), stalls);
    assert!(busiest_second(calls) <= 1000);
}

#[tokio::test(start_paused = true)]
async fn live_work_takes_the_limit_from_background_work_in_any_replica() {
    for limit in [10, 1000] {
        for background_replica in [0, 1] {
            let (_, gates) = replicas::<2>(limit, None);
            let (background, live) =
                tokio::join!(load(&gates[background_replica], Background, 256), load(&gates[0], Live, 128));
            assert!(background.len() * 20 < live.len(), "{} beside {}", background.len(), live.len());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn background_work_takes_what_live_work_leaves() {
    for background_replica in [0, 1] {
        let (_, gates) = replicas::<2>(1000, None);
        let (background, live) =
            tokio::join!(load(&gates[background_replica], Background, 256), load(&gates[0], Live, 10));
        assert!(live.len() >= 500, "{}", live.len());
        assert!(live.len() + background.len() >= 9000, "{} beside {}", background.len(), live.len());
    }
}

#[tokio::test(start_paused = true)]
async fn background_work_leaves_a_fifth_of_the_daily_cap() {
    let (distant, [gate]) = replicas(1000, Some(100));
    assert_eq!(load(&gate, Background, 32).await.len(), 80);
    assert_eq!(load(&gate, Live, 32).await.len(), 20);
    assert_eq!(distant.budget.calls_today(&gate.endpoint_key), 100);
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_booked_in_few_runs_and_counted_exactly() {
    let (distant, [gate]) = replicas(1000, None);
    join_all((0..300).map(|_| admit(&gate, Live))).await;
    assert_eq!(distant.budget.calls_today(&gate.endpoint_key), 300);
    assert!((4..=6).contains(&distant.reservations.load(Relaxed)));
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_every_replica_back_and_voids_booked_calls() {
    let (distant, [paused, other]) = replicas(100, None);
    let start = Instant::now();
    let admitted_after = async |gate| {
        admit(gate, Live).await.unwrap();
        start.elapsed()
    };
    let pause = async {
        sleep(Duration::from_millis(25)).await;
        paused.throttle(start, SECOND * 30).await.unwrap();
        admitted_after(&other).await
    };
    let (queued, elsewhere) = tokio::join!(join_all((0..9).map(|_| admitted_after(&paused))), pause);
    assert!(elsewhere >= SECOND * 30);
    assert!(queued.iter().all(|after| *after <= Duration::from_millis(25) || *after >= SECOND * 30));
    assert_eq!(distant.budget.calls_today(&other.endpoint_key), 10);
}

#[tokio::test(start_paused = true)]
async fn a_budget_error_reaches_every_waiter_and_is_not_remembered() {
    let (distant, [gate]) = replicas(1000, None);
    distant.away.store(true, Relaxed);
    for outcome in join_all((0..20).map(|_| admit(&gate, Live))).await {
        assert_eq!(outcome, Err(Code::StoreUnavailable.error("away")));
    }
    assert_eq!(distant.reservations.load(Relaxed), 1);
    distant.away.store(false, Relaxed);
    assert_eq!(admit(&gate, Live).await, Ok(Admission::Admitted));
}

#[tokio::test(start_paused = true)]
async fn dropped_callers_hold_nobody_up() {
    let (_, [gate]) = replicas(1, None);
    assert!(timeout(SECOND, join_all((0..50).map(|_| admit(&gate, Live)))).await.is_err());
    assert_eq!(timeout(SECOND, admit(&gate, Background)).await.unwrap(), Ok(Admission::Admitted));
}

/// Loads a server that accepts `limit` calls in any second, and answers the others with `Retry-After: 1`.
async fn load_limited_server(gates: &[Arc<Gate>], limit: usize, duration: Duration) -> (usize, usize) {
    load_server(gates, duration, SECOND, |recent_count| recent_count < limit).await
}

/// Loads `gates` for `duration`. The server is told how many calls it accepted in the last second, and a
/// refusal asks for `pause`. Returns the numbers of accepted and of refused calls.
async fn load_server(
    gates: &[Arc<Gate>],
    duration: Duration,
    pause: Duration,
    accepts: impl Fn(usize) -> bool,
) -> (usize, usize) {
    let (end, accepted, refused) = (Instant::now() + duration, Mutex::new(Vec::new()), AtomicU32::new(0));
    let run_caller = async |gate: &Arc<Gate>| loop {
        let queued_at = Instant::now();
        if gate.admit(Background, end, || Instant::now() < end).await.unwrap() == Admission::TurnedAway {
            return;
        }
        let sent_at = Instant::now();
        let recent_count = lock(&accepted).iter().rev().take_while(|at| sent_at - **at < SECOND).count();
        if accepts(recent_count) {
            lock(&accepted).push(sent_at);
            sleep(CALL_LATENCY).await;
            gate.schedule().record_success(sent_at - queued_at);
        } else {
            refused.fetch_add(1, Relaxed);
            sleep(CALL_LATENCY).await;
            gate.throttle(sent_at, pause).await.unwrap();
        }
    };
    join_all(gates.iter().cycle().take(24).map(run_caller)).await;
    (accepted.into_inner().unwrap().len(), refused.into_inner().try_into().unwrap())
}

#[tokio::test(start_paused = true)]
async fn the_default_rate_exceeds_25_calls_a_second_within_seconds() {
    let (_, gates) = replicas::<1>(None, None);
    let (accepted, _) = load_limited_server(&gates, usize::MAX, SECOND * 5).await;
    println!("{accepted} calls in 5 s");
    assert!(accepted > 25 * 5, "{accepted}");
}

#[tokio::test(start_paused = true)]
async fn the_rate_converges_to_the_limit_of_the_server_in_any_number_of_processes() {
    for (limit, process_count) in [(4, 1), (5, 3), (50, 1), (50, 3)] {
        let (_, gates) = replicas::<3>(None, None);
        let (accepted, refused) = load_limited_server(&gates[..process_count], limit, SECOND * 200).await;
        let summary =
            format!("limit {limit}, {process_count} processes: {accepted} accepted, {refused} refused");
        println!("{summary}");
        assert!(accepted * 100 >= limit * 200 * 65 && refused * 10 <= accepted, "{summary}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_rate_recovers_up_to_the_explicit_maximum() {
    let (_, gates) = replicas::<1>(100, None);
    load_limited_server(&gates, 5, SECOND * 20).await;
    assert!(gates[0].schedule().get_rate() < 8.0);
    load_limited_server(&gates, usize::MAX, SECOND * 40).await;
    assert_eq!(gates[0].schedule().get_rate(), 100.0);
}

#[tokio::test(start_paused = true)]
async fn limit_errors_that_do_not_depend_on_the_rate_do_not_stall_the_calls() {
    for (period, min_rate) in [(7, 12), (25, 40)] {
        let ((_, gates), call_count) = (replicas::<1>(2000, None), AtomicU32::new(0));
        let accepts = |_| !(call_count.fetch_add(1, Relaxed) + 1).is_multiple_of(period);
        let (accepted, _) = load_server(&gates, SECOND * 60, SECOND / 10, accepts).await;
        println!("every {period}th call refused: {accepted} accepted in 60 s");
        assert!(accepted >= min_rate * 60, "every {period}th call refused: {accepted} accepted");
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_does_not_wait_behind_the_live_queue() {
    let (_, [gate]) = replicas(10, None);
    let check = async {
        sleep(SECOND).await;
        gate.admit_check(Instant::now() + SECOND, || true).await
    };
    let (_, admission) = tokio::join!(join_all((0..100).map(|_| admit(&gate, Live))), check);
    assert_eq!(admission, Ok(Admission::Admitted));
}
