use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use super::*;
use crate::{Counter, Flow, Health};

/// Runs `script` with the number of steps taken so far, across restarts; idles once it says `Done`.
struct Scripted {
    steps: Arc<AtomicU32>,
    script: fn(u32) -> Result<Flow>,
}

impl Worker for Scripted {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        let flow = (self.script)(self.steps.fetch_add(1, Ordering::SeqCst))?;
        if flow == Flow::Done {
            stop.cancelled().await;
        }
        Ok(flow)
    }
}

async fn run(script: fn(u32) -> Result<Flow>) -> (Service, Arc<AtomicU32>) {
    let (service, steps) = (Service::start(Role::Signal).await.unwrap(), Arc::new(AtomicU32::new(0)));
    let shared = steps.clone();
    service.spawn("scripted", move || Scripted { steps: shared.clone(), script });
    (service, steps)
}

async fn reach(steps: &AtomicU32, count: u32) {
    while steps.load(Ordering::SeqCst) < count {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

fn soon() -> Instant {
    Instant::now() + Duration::from_secs(5)
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_panics_is_restarted() {
    let (service, steps) = run(|step| if step < 2 { panic!("injected") } else { Ok(Flow::Done) }).await;
    reach(&steps, 3).await;
    assert_eq!(service.meter().snapshot().total(Counter::ActorRestarts), 2);
    assert_eq!(service.drain(soon()).await, Ok(()));
    assert_eq!(service.drain(soon()).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_keeps_failing_ends_the_service() {
    let (service, steps) = run(|_| Err(Code::StoreFailed.error("injected"))).await;
    assert_eq!(service.failed().await.to_string(), "store_failed: scripted keeps failing: injected");
    assert_eq!(steps.load(Ordering::SeqCst), 6);
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_any_length_only_degrades_health() {
    let (service, steps) = run(|step| match step {
        ..100 => Err(Code::StoreUnavailable.error("injected")),
        100 => Ok(Flow::Continue),
        _ => Ok(Flow::Done),
    })
    .await;
    reach(&steps, 50).await;
    let during = service.meter().snapshot();
    reach(&steps, 102).await;
    let after = service.meter().snapshot();
    assert_eq!((during.health, after.health), (Health::Degraded, Health::Healthy));
    assert_eq!((after.total(Counter::StoreFailures), after.total(Counter::ActorRestarts)), (100, 0));
    assert!(after.sequence > during.sequence);
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_overruns_is_aborted_and_reported() {
    let (service, steps) = run(|_| Err(Code::BusUnavailable.error("injected"))).await;
    reach(&steps, 1).await;
    assert_eq!(service.drain(soon()).await.unwrap_err().code, Code::DrainTimeout);
    let aborted_at = steps.load(Ordering::SeqCst);
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(steps.load(Ordering::SeqCst), aborted_at);
}

#[tokio::test(start_paused = true)]
async fn a_counter_that_would_wrap_ends_the_service() {
    let service = Service::start(Role::Signal).await.unwrap();
    service.meter().add([(Counter::Admitted, u64::MAX - 1), (Counter::Admitted, 2)]);
    service.every("tick", Duration::from_secs(1), (), |()| async { Ok(()) });
    assert_eq!(service.failed().await.code, Code::CounterExhausted);
}
