//! Following a live source: its stream, what the stream proves, and the tip that it should have reached.

mod audit;
mod chunks;
mod claims;
mod continuity;
mod follower;
mod harvest;
mod horizon;
mod network_check;
mod probe;
mod websocket;
mod yellowstone;

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

pub(crate) use follower::Follower;
pub(crate) use horizon::Horizon;
pub use probe::{Probed, probe};
use slotkeep_delivery::Links;
use slotkeep_history::ChainReader;
use slotkeep_model::{Result, Slot};
use slotkeep_rpc::Ask;
use slotkeep_runtime::Meter;
use slotkeep_store::FilterId;
use tokio::time::Instant;
use uuid::Uuid;

use crate::{Source, pacing::BUSY_PERIOD, source::Audit};

/// What the actors of one source work with.
#[derive(Clone)]
pub(crate) struct Setting {
    pub source: Arc<Source>,
    pub filters: Arc<[FilterId]>,
    pub links: Links,
    pub chain: ChainReader,
    pub meter: Meter,
    pub status: Arc<SharedStatus>,
}

/// What a stream's reader tells the actor that tracks its tip.
#[derive(Clone, Copy, Default)]
pub(crate) struct StreamStatus {
    /// Whether a sampled audit has found a miss.
    has_missed: bool,
    highest_slot: Option<Slot>,
    /// `None` unless this process holds the source's lease.
    last_progress_at: Option<Instant>,
    last_transaction_at: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct SharedStatus(Mutex<StreamStatus>);

impl SharedStatus {
    fn get(&self) -> StreamStatus {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut StreamStatus)) {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

impl Setting {
    pub async fn read_tip(&self) -> Result<Slot> {
        self.chain.read_tip(&Ask { commitment: self.source.commitment, ..Ask::default() }).await
    }

    /// The pause after round number `round_count`. The first round only finds the tip, so the second is prompt.
    pub fn get_interval(&self, round_count: u64) -> Duration {
        let activity = self.chain.get_activity(self.source.list_addresses());
        let last_active_at =
            activity.last_found.map(|(_, found_at)| found_at).max(self.status.get().last_transaction_at);
        if round_count < 2 || last_active_at.is_some_and(|active_at| active_at.elapsed() < BUSY_PERIOD) {
            self.source.interval
        } else {
            self.source.get_idle_interval(activity.has_reached_history_end)
        }
    }

    fn get_audit(&self) -> Audit {
        match self.source.get_audit(!self.chain.pool.is_empty()) {
            Audit::Sampled if self.status.get().has_missed => Audit::Full,
            audit => audit,
        }
    }
}

/// Starts a session. Only Yellowstone can go back to `resume_at`.
async fn open_feed(source: Arc<Source>, resume_at: Option<Slot>) -> Result<harvest::Feed> {
    match source.kind.protocol() {
        "yellowstone" => yellowstone::open(source, Uuid::new_v4(), resume_at).await,
        _ => websocket::open(source, Uuid::new_v4()).await,
    }
}
