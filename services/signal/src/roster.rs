//! Input: the list of sources, whenever it changes. Output: actors for the sources that are new, and a
//! stop for those that are gone; the unchanged ones never notice. It ends when the service stops.

use std::sync::Arc;

use slotkeep_delivery::Links;
use slotkeep_history::ChainReader;
use slotkeep_model::Result;
use slotkeep_runtime::{Flow, Service, Stop, Worker};
use tokio::sync::watch;

use crate::{
    DailyCalls, Kind, Source,
    live::{Follower, Horizon, Setting},
    poll::Poller,
};

pub(crate) struct Roster {
    service: Service,
    links: Links,
    chain: ChainReader,
    sources: watch::Receiver<Vec<Source>>,
    running: Vec<Running>,
}

struct Running {
    source: Arc<Source>,
    actors: Vec<Stop>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.actors.iter().for_each(Stop::cancel);
    }
}

impl Roster {
    pub fn new(
        service: &Service,
        links: &Links,
        chain: &ChainReader,
        sources: &watch::Receiver<Vec<Source>>,
    ) -> Self {
        let (service, links, chain) = (service.clone(), links.clone(), chain.clone());
        Self { service, links, chain, sources: sources.clone(), running: Vec::new() }
    }

    async fn start(&self, source: Source) -> Result<Running> {
        let mut filters = Vec::new();
        for filter in source.filters.values() {
            filters.extend(self.links.store.register_filter(filter).await?);
        }
        if !self.chain.pool.is_empty() {
            let DailyCalls { idle, busy } = source.project_daily_calls();
            tracing::info!(
                source = source.code,
                "projected RPC calls a day, at each endpoint: {idle} while nothing matches and {busy} while busy, \
                 plus one for each transaction that is fetched"
            );
        }
        let source = Arc::new(source);
        let setting = Setting {
            source: source.clone(),
            filters: filters.into(),
            links: self.links.clone(),
            chain: self.chain.clone(),
            status: Arc::default(),
            meter: self.service.meter().clone(),
        };
        let (name, for_horizon) = (format!("source.{}", source.code), setting.clone());
        let actors = if source.kind == Kind::Poll {
            vec![self.service.spawn(name, move || Poller::new(setting.clone()))]
        } else {
            vec![
                self.service.spawn(format!("{name}.horizon"), move || Horizon::new(for_horizon.clone())),
                self.service.spawn(name, move || Follower::new(setting.clone())),
            ]
        };
        Ok(Running { source, actors })
    }
}

impl Worker for Roster {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        if stop.is_cancelled() {
            return Ok(Flow::Done);
        }
        let mut wanted = self.sources.borrow_and_update().clone();
        let verifies_signatures = self.chain.pool.network().verifies_signatures();
        wanted.iter_mut().for_each(|source| source.verifies_signatures = verifies_signatures);
        self.running.retain(|running| wanted.iter().any(|source| source.is_same_as(&running.source)));
        for source in wanted {
            if !self.running.iter().any(|running| running.source.code == source.code) {
                let running = self.start(source).await?;
                self.running.push(running);
            }
        }
        if let Some(Err(_)) = stop.run_until_cancelled(self.sources.changed()).await {
            // The list can change no more.
            stop.cancelled().await;
        }
        Ok(Flow::Continue)
    }
}
