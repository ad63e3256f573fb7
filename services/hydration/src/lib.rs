//! The hydration service: fetches the transactions that were only signalled, repairs gaps, and runs backfills.

mod admission;
mod attempt;
mod call;
mod fetcher;
mod intake;
mod jobs;
mod provenance;
mod repair;

use std::{sync::Arc, time::Duration};

pub use jobs::OwnJob;
use slotkeep_delivery::{Links, spawn_consumers};
use slotkeep_history::ChainReader;
use slotkeep_model::Result;
use slotkeep_runtime::{Role, Service};
use slotkeep_store::TaskLane;
use tokio::sync::Notify;

use crate::{fetcher::Fetcher, intake::Intake, jobs::JobRunner, repair::Repair};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a transaction may stay missing before it becomes a dead letter.
    pub deadline: Duration,
    /// From this many wanted transactions in one slot on, the block is fetched instead.
    /// `None` decides by how scarce calls are.
    pub block_threshold: Option<usize>,
}

pub async fn start(links: &Links, chain: &ChainReader, settings: Settings) -> Result<Service> {
    let (service, arrived) = start_with_jobs(None, links, chain, settings).await?;
    // Two fetchers, so that retries and history never hold a place that live work needs.
    for (name, lane) in [("live-fetcher", TaskLane::Live), ("background-fetcher", TaskLane::Background)] {
        let (links, chain, meter, arrived) =
            (links.clone(), chain.clone(), service.meter().clone(), arrived.clone());
        service.spawn(name, move || Fetcher::new(&links, &chain, &meter, &arrived, lane, settings));
    }
    let (links, chain, meter) = (links.clone(), chain.clone(), service.meter().clone());
    service.spawn("repair", move || Repair::new(&links, &chain, &meter));
    Ok(service)
}

/// Starts as much of the service as `job` needs, so that `chain` is spent on nothing else.
pub async fn start_for(
    job: &OwnJob,
    links: &Links,
    chain: &ChainReader,
    settings: Settings,
) -> Result<Service> {
    start_with_jobs(Some(job.clone()), links, chain, settings).await.map(|(service, _)| service)
}

async fn start_with_jobs(
    own: Option<OwnJob>,
    links: &Links,
    chain: &ChainReader,
    settings: Settings,
) -> Result<(Service, Arc<Notify>)> {
    let service = Service::start(Role::Hydration).await?;
    let arrived = Arc::new(Notify::new());
    spawn_consumers(&service, links, 1, &Intake { store: links.store.clone(), arrived: arrived.clone() });
    let (links, chain) = (links.clone(), chain.clone());
    let runner =
        JobRunner { service: service.clone(), links, chain, arrived: arrived.clone(), settings, own };
    service.spawn("jobs", move || runner.clone());
    Ok((service, arrived))
}
