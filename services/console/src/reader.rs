//! The console's only way to the store: a few connections of its own, read-only and timed.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use slotkeep_model::{Code, Network, Result};
use slotkeep_store::{Commit, Store};

/// Further requests wait for one of these, and are turned away after a few seconds.
const CONNECTIONS: u32 = 6;

#[derive(Clone)]
pub(crate) struct Reader {
    store: Arc<OnceLock<Store>>,
    timeout: Duration,
}

impl Reader {
    pub fn new(timeout: Duration) -> Self {
        Self { store: Arc::default(), timeout }
    }

    pub fn open(&self, store: &Store) {
        self.store.get_or_init(|| store.read_only(CONNECTIONS, self.timeout));
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn store(&self) -> Result<&Store> {
        self.store.get().ok_or_else(|| Code::StoreUnavailable.error("Slotkeep is waiting for its servers"))
    }

    /// A read-only snapshot. Dropping it ends it.
    pub async fn begin(&self) -> Result<Commit> {
        self.store()?.begin_reading().await
    }

    pub fn network(&self) -> Result<&Network> {
        Ok(&self.store()?.identity().network)
    }
}
