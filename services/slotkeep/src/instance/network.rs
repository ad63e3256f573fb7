//! Gives an empty store its network: that of `--network`, or else of the first endpoint that names one.
//!
//! Until then the network is provisionally mainnet, so that a process without endpoints can run. Its NATS
//! subjects and its pool depend on the network, so it must start again if the network changes.

use std::{sync::Arc, time::Duration};

use slotkeep_model::{Code, Error, Network, Result};
use slotkeep_rpc::{Budget, Endpoint, LocalBudget, detect_network};
use slotkeep_store::Store;

use super::Instance;
use crate::budget::SharedBudget;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Instance {
    /// The store on its current network, and whether that is still provisional.
    pub(super) async fn resolve_network(&self, store: &Store) -> Result<(Store, bool)> {
        let (mut store, mut is_provisional) = store.reload_network().await?;
        if is_provisional {
            let budget = Arc::new(SharedBudget(store.clone()));
            if let Some(network) = self.choose_network(&self.endpoints, budget).await? {
                store.confirm_network(&network).await?;
            }
            (store, is_provisional) = store.reload_network().await?;
        }
        store.identity().check_network(self.network.as_ref())?;
        if !self.options.verify_signatures {
            store = store.without_signature_verification()?;
        }
        Ok((store, is_provisional))
    }

    /// The network that an empty store would take from these settings. It changes nothing.
    pub async fn predict_network(&self, endpoints: &[Endpoint]) -> Result<Option<Network>> {
        self.choose_network(endpoints, Arc::new(LocalBudget::default())).await
    }

    async fn choose_network(
        &self,
        endpoints: &[Endpoint],
        budget: Arc<dyn Budget>,
    ) -> Result<Option<Network>> {
        match &self.network {
            Some(network) => Ok(Some(network.clone())),
            None => detect_network(endpoints, budget).await,
        }
    }

    /// Ends only if another process replaces the provisional network that this one is linked to.
    pub async fn wait_for_network_change(&self) -> Error {
        let (store, mut is_provisional) = self.linked_store.wait().await.clone();
        while is_provisional {
            tokio::time::sleep(POLL_INTERVAL).await;
            // The services report an outage of PostgreSQL.
            let Ok((current, is_still_provisional)) = store.reload_network().await else { continue };
            let network = &current.identity().network;
            if *network != store.identity().network {
                return Code::NetworkMismatch.error(format!(
                    "another process gave this empty store the network {network}: run this command again"
                ));
            }
            is_provisional = is_still_provisional;
        }
        std::future::pending().await
    }

    /// Whether a new start would use another network than this process: an endpoint or another process
    /// has contradicted the provisional one with `error`.
    pub async fn is_network_outdated(&self, error: &Error) -> bool {
        let Some((store, true)) = self.linked_store.get() else { return false };
        error.code == Code::NetworkMismatch
            && store.reload_network().await.is_ok_and(|(current, is_provisional)| {
                is_provisional || current.identity().network != store.identity().network
            })
    }
}
