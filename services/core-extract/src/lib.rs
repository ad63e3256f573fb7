//! The core-extract service: derives the core relations from stored documents.

mod campaigns;
mod core_processor;
mod feed;
mod ledger;
mod live;
mod summariser;
mod sweeper;
pub mod verify;

pub use campaigns::ReplayClient;
use slotkeep_delivery::{Links, spawn_consumers};
use slotkeep_model::Result;
use slotkeep_runtime::{Role, Service};

use crate::{
    core_processor::CoreProcessor, ledger::Ledger, live::Live, summariser::Summariser, sweeper::Sweeper,
};

/// Starts the tree, with `concurrency` commits of new transactions under way at most, and as many of replays.
pub async fn start(links: &Links, concurrency: usize) -> Result<Service> {
    let ledger = Ledger::open(&links.store, CoreProcessor::new(&links.store)).await?;
    let service = Service::start(Role::CoreExtract).await?;
    campaigns::spawn(&service, links, ledger.clone(), concurrency);
    feed::spawn(&service, links);
    let live = Live { store: links.store.clone(), ledger, meter: service.meter().clone() };
    spawn_consumers(&service, links, concurrency, &live);
    service.spawn("sweeper", move || Sweeper::new(live.clone()));
    let (store, meter) = (links.store.clone(), service.meter().clone());
    service.spawn("summariser", move || Summariser::new(store.clone(), meter.clone()));
    Ok(service)
}
