//! Finds the two servers: those that the variables name, or the private ones of the data directory.

mod network;

use std::sync::Arc;

use std::collections::BTreeSet;

use secrecy::{ExposeSecret, SecretString};
use slotkeep_bus::{Bus, BusSettings, Shape};
use slotkeep_delivery::Links;
use slotkeep_model::{Address, Code, Error, Network, Result};
use slotkeep_private_servers::{MIN_FREE_BYTES, Servers};
use slotkeep_rpc::{Endpoint, Pool};
use slotkeep_store::{Identity, Store};
use tokio::sync::SetOnce;

use crate::{
    budget::{self, SharedBudget},
    settings::{StoreOptions, values::secret},
};

pub struct Instance {
    options: StoreOptions,
    network: Option<Network>,
    database_url: SecretString,
    nats_url: SecretString,
    private: Option<Servers>,
    /// The command's endpoints, from which an empty store takes its network.
    endpoints: Vec<Endpoint>,
    /// The store of the first [`Links`], and whether its network was provisional then.
    linked_store: SetOnce<(Store, bool)>,
}

impl Instance {
    /// Unless it `may_create` a private store, a mistyped --data-dir is an error.
    pub async fn find(options: &StoreOptions, may_create: bool, endpoints: Vec<Endpoint>) -> Result<Self> {
        let network = options.network()?;
        let variable = |name| {
            std::env::var(name).ok().filter(|url| !url.is_empty()).map(|url| secret(name, &url)).transpose()
        };
        let (database_url, nats_url, private) = match (variable("DATABASE_URL")?, variable("NATS_URL")?) {
            (Some(database_url), Some(nats_url)) => (database_url, nats_url, None),
            (None, None) if !options.private_servers => {
                return Err(Code::SettingsInvalid
                    .error("set DATABASE_URL and NATS_URL: private servers are turned off here"));
            }
            (None, None) if !may_create && !Servers::exist_in(&options.data_dir) => {
                return Err(Code::SettingsInvalid.error(format!(
                    "there is no store in {}: check --data-dir, or make one with `slotkeep run` or `slotkeep import`",
                    options.data_dir.display()
                )));
            }
            (None, None) => {
                let servers = Servers::acquire(&options.data_dir).await?;
                (servers.database_url.as_str().into(), servers.nats_url.as_str().into(), Some(servers))
            }
            (database_url, _) => {
                let (set, unset) = if database_url.is_some() {
                    ("DATABASE_URL", "NATS_URL")
                } else {
                    ("NATS_URL", "DATABASE_URL")
                };
                let other_way =
                    if options.private_servers { ", or neither to run private servers" } else { "" };
                let message = format!("{set} is set but {unset} is not: set both{other_way}");
                return Err(Code::SettingsInvalid.error(message));
            }
        };
        Ok(Self {
            options: options.clone(),
            network,
            database_url,
            nats_url,
            private,
            endpoints,
            linked_store: SetOnce::new(),
        })
    }

    /// The private servers, if those are in use. Their URLs are ours to show; the user's own are not.
    pub fn private(&self) -> Option<&Servers> {
        self.private.as_ref()
    }

    pub async fn store(&self) -> Result<Store> {
        Ok(self.open_store().await?.0)
    }

    /// Also returns whether the store's network is provisional.
    async fn open_store(&self) -> Result<(Store, bool)> {
        let store = Store::open(self.database_url.expose_secret(), self.options.partition_slots).await?;
        self.resolve_network(&store).await
    }

    pub async fn migrate(&self) -> Result<(Store, usize)> {
        let (store, applied) =
            Store::migrate(self.database_url.expose_secret(), self.options.partition_slots).await?;
        Ok((self.resolve_network(&store).await?.0, applied))
    }

    pub async fn links(&self) -> Result<Links> {
        let (store, is_provisional) = self.open_store().await?;
        let bus = Bus::connect(self.nats_url.expose_secret(), self.bus_settings_of(&store).await?).await?;
        self.remember_shape(&store).await?;
        self.linked_store.set((store.clone(), is_provisional)).ok();
        Ok(Links { bus, store })
    }

    /// Keeps this process's endpoint limits in force, for as long as it is awaited.
    pub async fn renew_endpoint_limits(&self) -> ! {
        budget::renew_limits(&self.linked_store.wait().await.0).await
    }

    /// Gives the streams the size and the replicas of the settings, and returns how many it changed.
    /// With neither set it leaves NATS alone.
    pub async fn reshape_streams(&self, store: &Store) -> Result<Option<usize>> {
        if self.options.nats.shape() == Shape::default() {
            return Ok(None);
        }
        let changed = Bus::reshape(self.nats_url.expose_secret(), self.bus_settings_of(store).await?).await?;
        self.remember_shape(store).await.map(|()| Some(changed))
    }

    async fn remember_shape(&self, store: &Store) -> Result<()> {
        match self.options.nats.shape() {
            Shape { bytes: None, replicas: None } => Ok(()),
            Shape { bytes, replicas } => store.set_stream_shape(bytes, replicas).await,
        }
    }

    async fn bus_settings_of(&self, store: &Store) -> Result<BusSettings> {
        let (bytes, replicas) = store.stream_shape().await?;
        Ok(BusSettings {
            remembered: Shape { bytes, replicas },
            ..self.bus_settings(Some(store.identity()))?
        })
    }

    /// With no `identity`, those of the store that would be created.
    pub fn bus_settings(&self, identity: Option<&Identity>) -> Result<BusSettings> {
        let network = identity.map(|identity| &identity.network).or(self.network());
        Ok(BusSettings {
            network: network.cloned().map_or_else(|| Network::new("mainnet", None), Ok)?,
            store_id: identity.map(|identity| identity.id).unwrap_or_default(),
            access: self.options.nats.access(),
            asked: self.options.nats.shape(),
            remembered: Shape::default(),
        })
    }

    /// The network that the settings ask for, if any.
    pub fn network(&self) -> Option<&Network> {
        self.network.as_ref()
    }

    pub fn database_url(&self) -> &SecretString {
        &self.database_url
    }

    pub fn nats_url(&self) -> &SecretString {
        &self.nats_url
    }

    /// The bytes that the private servers can still write, or an error if their disk is full.
    pub fn check_private_disk(&self) -> Result<Option<u64>> {
        match self.private.as_ref().map(Servers::get_free_bytes).transpose()? {
            Some(free_bytes) if free_bytes < MIN_FREE_BYTES => Err(Code::StoreUnavailable.error(format!(
                "the disk of {} is full: free some space, and the running services resume by themselves",
                self.options.data_dir.display()
            ))),
            free_bytes => Ok(free_bytes),
        }
    }

    /// Adds a full disk as the cause, if `error` is an outage of a private server.
    pub fn explain_outage(&self, error: Error) -> Error {
        match (error.code, self.check_private_disk()) {
            (Code::StoreUnavailable | Code::BusUnavailable, Err(cause)) => {
                error.code.error(format!("{}; {}", error.message, cause.message))
            }
            _ => error,
        }
    }

    /// Withdraws this process's endpoint limits, and stops the private servers unless another process uses them.
    pub async fn release(self) -> Result<()> {
        if let Some((store, _)) = self.linked_store.get() {
            budget::withdraw_limits(store).await;
        }
        match self.private {
            Some(servers) => servers.release().await,
            None => Ok(()),
        }
    }
}

/// A pool whose limits are shared with every other process of `store`.
pub fn empty_pool(store: &Store) -> Result<Pool> {
    Pool::new(store.identity().network.clone(), Vec::new(), Arc::new(SharedBudget(store.clone())))
}

pub async fn set_endpoints(store: &Store, pool: &Pool, endpoints: Vec<Endpoint>) -> Result<()> {
    pool.replace_endpoints(endpoints.clone())?;
    budget::declare_endpoints(store, &endpoints).await
}

/// Fails if an endpoint is on another network. One that is only away is checked when it is back.
pub async fn check_networks(pool: &Pool) -> Result<()> {
    for (_, checked) in pool.check_endpoints().await {
        match checked {
            Err(error) if error.code == Code::NetworkMismatch => return Err(error),
            Err(error) => tracing::warn!(code = %error.code, "{}", error.message),
            Ok(()) => {}
        }
    }
    Ok(())
}

/// An address with no transactions at all is usually mistyped, or of another network.
pub async fn warn_of_inactive_addresses(pool: &Pool, addresses: BTreeSet<Address>) {
    for address in pool.list_addresses_without_transactions(addresses).await {
        tracing::warn!(
            "address {address} has no transactions on {}: check it and the endpoint's network",
            pool.network()
        );
    }
}
