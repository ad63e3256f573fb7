//! The services that this process runs: telling the store of them, and stopping them in order.

use std::{future::pending, time::Duration};

use futures::future::select_all;
use slotkeep_delivery::Links;
use slotkeep_model::{Code, Error, Result};
use slotkeep_runtime::{Meter, Role, Service, Snapshot, Stop};
use slotkeep_store::Store;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep, timeout, timeout_at},
};
use uuid::Uuid;

use crate::settings::PipelineOptions;

pub const REPORT_EVERY: Duration = Duration::from_secs(1);
/// What a service gets to stop in when those before it have used up the drain's time.
const LAST_CHANCE: Duration = Duration::from_millis(250);

pub struct Roles {
    process: Uuid,
    links: Links,
    options: PipelineOptions,
    services: Vec<Service>,
}

impl Roles {
    pub fn new(links: &Links, options: PipelineOptions) -> Self {
        Self { process: Uuid::new_v4(), links: links.clone(), options, services: Vec::new() }
    }

    pub fn add(&mut self, service: Service) {
        self.services.push(service);
        self.services.sort_by_key(Service::role);
    }

    /// Starts those of raw-persist and core-extract that are `wanted` and do not run here yet.
    pub async fn start_storing(&mut self, wanted: impl Fn(Role) -> bool) -> Result<()> {
        if wanted(Role::RawPersist) && !self.runs(Role::RawPersist) {
            self.add(slotkeep_raw_persist::start(&self.links, self.options.workers).await?);
        }
        if wanted(Role::CoreExtract) && !self.runs(Role::CoreExtract) {
            self.add(slotkeep_core_extract::start(&self.links, self.options.workers).await?);
        }
        Ok(())
    }

    /// For a command that needs the pipeline: runs what no other process does, for as long as it is
    /// awaited, and ends only with the failure of one of those services.
    pub async fn stand_in(&mut self) -> Error {
        loop {
            // While PostgreSQL is away the command's own work says so.
            if let Ok(running) = running(&self.links.store).await {
                match self
                    .start_storing(|role| !running.iter().any(|(_, snapshot)| snapshot.role == role))
                    .await
                {
                    Err(error) if error.fate() != slotkeep_model::Fate::Retry => return error,
                    _ => {}
                }
            }
            if let Ok(error) = timeout(REPORT_EVERY, self.failed()).await {
                return error;
            }
        }
    }

    fn runs(&self, role: Role) -> bool {
        self.service(role).is_some()
    }

    pub fn service(&self, role: Role) -> Option<&Service> {
        self.services.iter().find(|service| service.role() == role)
    }

    pub fn meters(&self) -> Vec<Meter> {
        self.services.iter().map(|service| service.meter().clone()).collect()
    }

    pub fn snapshots(&self) -> Vec<Snapshot> {
        self.services.iter().map(|service| service.meter().snapshot()).collect()
    }

    /// Keeps this process's snapshots in the store, for as long as it is awaited.
    pub async fn report(&self) -> Error {
        loop {
            // The services themselves tell of an outage.
            let _ =
                self.links.store.report_instances(self.process, serde_json::json!(self.snapshots())).await;
            sleep(REPORT_EVERY).await;
        }
    }

    pub async fn failed(&self) -> Error {
        if self.services.is_empty() {
            return pending().await;
        }
        select_all(self.services.iter().map(|service| Box::pin(service.failed()))).await.0
    }

    /// Stops the services in the order that data crosses them, so that each empties into the next.
    pub async fn drain(&self) -> Result<()> {
        let deadline = Instant::now() + self.options.shutdown_drain_timeout;
        let mut outcome = Ok(());
        for service in &self.services {
            if service.role() == Role::CoreExtract && self.runs(Role::RawPersist) && outcome.is_ok() {
                // A courtesy, so it gets half of the time left: the queue is durable.
                let _ = timeout_at(
                    deadline - deadline.duration_since(Instant::now()) / 2,
                    self.links.store.extraction_caught_up(),
                )
                .await;
            }
            outcome = outcome.and(service.drain(deadline.max(Instant::now() + LAST_CHANCE)).await);
        }
        self.links.bus.flush().await;
        if self.runs(Role::RawPersist) {
            // Its janitor may not have had a turn since the last commit.
            let _ = timeout(LAST_CHANCE, self.links.store.settle_dead_letters()).await;
        }
        let _ = timeout(LAST_CHANCE, self.links.store.forget_instances(self.process)).await;
        outcome
    }
}

/// The services that `slotkeep run` processes have reported lately.
pub async fn running(store: &Store) -> Result<Vec<(Uuid, Snapshot)>> {
    let readable = |(process, snapshot)| Some((process, serde_json::from_value::<Snapshot>(snapshot).ok()?));
    let mut running: Vec<_> = store.running_instances().await?.into_iter().filter_map(readable).collect();
    running.sort_by_key(|(process, snapshot)| (snapshot.role, *process));
    Ok(running)
}

/// Cancelled by the first Ctrl-C or SIGTERM. A second Ctrl-C ends the process at once.
pub fn stop_on_signal() -> Result<Stop> {
    let listen = |kind| {
        signal(kind).map_err(|error| Code::RuntimeInvalid.error(format!("signals cannot be caught: {error}")))
    };
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let stop = Stop::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        trigger.cancel();
        interrupt.recv().await;
        std::process::exit(130);
    });
    Ok(stop)
}
