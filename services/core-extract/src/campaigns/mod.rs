//! Replay campaigns for any processor. All their state is in PostgreSQL, so any replica can take any step.
//!
//! Intake records a request; the planner selects its candidates into chunks, and ends it; runners process
//! the chunks; the announcer publishes each change.

mod announcer;
mod client;
mod intake;
mod planner;
mod runner;

use std::{sync::Arc, time::Duration};

pub use client::ReplayClient;
use slotkeep_delivery::{Links, spawn_consumer};
use slotkeep_model::Result;
use slotkeep_runtime::{Meter, Service, Stop};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use self::{
    announcer::Announcer,
    intake::{Cancellations, Requests},
    planner::Planner,
    runner::Runner,
};
use crate::ledger::{Ledger, Processor};

/// How soon a change made by another replica is noticed.
const POLL_EVERY: Duration = Duration::from_millis(250);
/// The longest that one step gives way to live extraction, so that a campaign always ends.
const MAX_YIELD: Duration = Duration::from_secs(1);

/// What the actors of one replica share.
#[derive(Clone)]
struct Campaigns<P> {
    links: Links,
    ledger: Ledger<P>,
    meter: Meter,
    wake: Arc<Wake>,
}

#[derive(Default)]
struct Wake {
    planner: Notify,
    runners: Notify,
    announcer: Notify,
}

pub(crate) fn spawn<P: Processor>(service: &Service, links: &Links, ledger: Ledger<P>, runners: usize) {
    let campaigns =
        Campaigns { links: links.clone(), ledger, meter: service.meter().clone(), wake: Arc::default() };
    spawn_consumer(service, "replay-requests", links, Requests(campaigns.clone()));
    spawn_consumer(service, "replay-cancellations", links, Cancellations(campaigns.clone()));
    for number in 1..=runners {
        let campaigns = campaigns.clone();
        service.spawn(format!("replay-{number}"), move || Runner::new(campaigns.clone()));
    }
    let for_planner = campaigns.clone();
    service.spawn("replay-planner", move || Planner(for_planner.clone()));
    service.spawn("replay-announcer", move || Announcer(campaigns.clone()));
}

impl<P> Campaigns<P> {
    /// Waits for a moment at which no new transaction awaits extraction.
    async fn yield_to_live(&self, stop: &Stop) -> Result<()> {
        let queue_emptied = async {
            while self.links.store.queue_span().await?.is_some() {
                sleep(Duration::from_millis(20)).await;
            }
            Ok(())
        };
        let waited = stop.run_until_cancelled(timeout(MAX_YIELD, queue_emptied)).await;
        waited.and_then(Result::ok).unwrap_or(Ok(()))
    }
}

async fn rest(wake: &Notify, stop: &Stop) {
    stop.run_until_cancelled(timeout(POLL_EVERY, wake.notified())).await;
}
