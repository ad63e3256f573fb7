//! The network that a store belongs to. It is provisional while the store is empty and nothing has named it.

use slotkeep_model::{Network, Result};
use sqlx::{AssertSqlSafe, PgConnection};

use crate::{Identity, Store, connection::connect, error::Coded, schema::read_identity};

/// A condition on the row of `ops.store`.
const IS_PROVISIONAL: &str = "NOT network_is_confirmed AND NOT EXISTS (SELECT FROM raw.transactions)
    AND NOT EXISTS (SELECT FROM ops.filters WHERE live_from IS NOT NULL OR listed <> '{}')";

async fn query_is_provisional(connection: &mut PgConnection) -> Result<bool> {
    let query = format!("SELECT {IS_PROVISIONAL} FROM ops.store");
    sqlx::query_scalar(AssertSqlSafe(query)).fetch_one(connection).await.coded()
}

impl Store {
    /// Whether the network of the migrated store at `url` is provisional. It changes nothing.
    pub async fn has_provisional_network(url: &str) -> Result<bool> {
        query_is_provisional(&mut connect(url).await?.1).await
    }

    /// The store with its current network, and whether that is provisional.
    pub async fn reload_network(&self) -> Result<(Self, bool)> {
        let mut connection = self.pool.acquire().await.coded()?;
        // In this order, so that a network which is reported as final is the one that is read.
        let is_provisional = query_is_provisional(&mut connection).await?;
        let identity = read_identity(&mut connection).await?;
        let is_unchanged = identity.network == self.identity().network;
        Ok((if is_unchanged { self.clone() } else { self.with_identity(identity) }, is_provisional))
    }

    /// Makes `network` final if the store's is still provisional. Of concurrent callers, the first wins.
    pub async fn confirm_network(&self, network: &Network) -> Result<()> {
        let update = format!(
            "UPDATE ops.store SET network = $1, genesis_hash = $2, network_is_confirmed = true WHERE {IS_PROVISIONAL}"
        );
        let query = sqlx::query(AssertSqlSafe(update)).bind(network.name()).bind(network.genesis_hash());
        query.execute(&self.pool).await.coded().map(drop)
    }

    /// The same store, on which this process verifies no signatures. Fails unless its network is custom.
    pub fn without_signature_verification(&self) -> Result<Self> {
        let network = self.identity().network.clone().without_signature_verification()?;
        Ok(self.with_identity(Identity { network, ..self.identity().clone() }))
    }

    fn with_identity(&self, identity: Identity) -> Self {
        Self::new((*self.pool.connect_options()).clone(), identity)
    }
}
