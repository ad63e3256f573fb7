//! The signal service: live sources and file import.

pub mod import;
mod live;
mod pacing;
mod poll;
mod roster;
pub mod signature_list;
mod source;

pub use live::{Probed, probe};
pub use pacing::DailyCalls;
use slotkeep_delivery::Links;
use slotkeep_history::ChainReader;
use slotkeep_model::Result;
use slotkeep_runtime::{Role, Service};
pub use source::{Kind, Source};
use tokio::sync::watch;

/// Starts the tree. It follows `sources`, starting and stopping actors as the list changes.
pub async fn start(
    links: &Links,
    chain: &ChainReader,
    sources: watch::Receiver<Vec<Source>>,
) -> Result<Service> {
    let service = Service::start(Role::Signal).await?;
    let (tree, links, chain) = (service.clone(), links.clone(), chain.clone());
    service.spawn("roster", move || roster::Roster::new(&tree, &links, &chain, &sources));
    Ok(service)
}
