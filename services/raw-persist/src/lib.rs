//! The raw-persist service: commits documents, observations and receipts.

mod deferred;
mod meeting;
mod persist;
mod resolution;
mod writer;

use std::time::Duration;

pub use resolution::{find_side, take_side};
use slotkeep_delivery::{Links, spawn_consumers};
use slotkeep_model::Result;
use slotkeep_runtime::{Role, Service};

/// Starts the tree, with `concurrency` commits under way at most.
pub async fn start(links: &Links, concurrency: usize) -> Result<Service> {
    let service = Service::start(Role::RawPersist).await?;
    let persist = persist::Persist { links: links.clone(), meter: service.meter().clone() };
    spawn_consumers(&service, links, concurrency, &persist);
    service.every("deferred-sightings", deferred::RETRY_EVERY, persist, deferred::retry);
    service.every("receipt-pruner", Duration::from_secs(60), links.store.clone(), |store| async move {
        store.prune_receipts().await
    });
    // With no policy too, so that one given later need not read all that came before it.
    service.every("slot-marker", Duration::from_secs(60), links.store.clone(), |store| async move {
        store.mark_slots().await
    });
    service.every("table-pruner", Duration::from_secs(600), links.store.clone(), |store| async move {
        store.prune_operational_tables().await
    });
    service.every("dead-letter-janitor", Duration::from_secs(5), links.store.clone(), |store| async move {
        store.settle_dead_letters().await
    });
    Ok(service)
}
