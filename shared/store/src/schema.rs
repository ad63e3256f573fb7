//! Opening a store: its migrations, and the network that it belongs to.

use slotkeep_model::{Code, Error, Network, Result};
use sqlx::{
    Connection, PgConnection,
    migrate::{MigrateError, Migrator},
};
use uuid::Uuid;

use crate::{
    Store,
    connection::connect,
    error::{Coded, classify},
};

/// Ten days of 200 ms slots, and about 115 partitions for all of mainnet so far.
pub const DEFAULT_PARTITION_SLOTS: i64 = 1 << 22;

/// Serialises whatever creates or changes the schema, until the transaction ends.
pub(crate) const LOCK_MIGRATIONS: &str = "SELECT pg_advisory_xact_lock(hashtext('slotkeep.migrate'))";

/// What is fixed when a store is created.
#[derive(Clone, Debug)]
pub struct Identity {
    pub id: Uuid,
    pub network: Network,
    pub partition_slots: i64,
}

pub(crate) fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!("../../migrations");
    // The lock is ours and ends with the transaction: a session lock would be stranded in a pooler.
    migrator.set_locking(false);
    // The database may be shared with a program that has sqlx migrations of its own.
    migrator.dangerous_set_table_name("public.slotkeep_migrations");
    migrator
}

impl Store {
    /// Opens the store, creating it in an empty database. `partition_slots` matters only then.
    /// A new store is provisionally for mainnet.
    pub async fn open(url: &str, partition_slots: i64) -> Result<Self> {
        Ok(Self::prepare(url, partition_slots, false).await?.0)
    }

    /// Like [`Store::open`], and also upgrades an older store. Returns how many migrations it applied.
    pub async fn migrate(url: &str, partition_slots: i64) -> Result<(Self, usize)> {
        Self::prepare(url, partition_slots, true).await
    }

    async fn prepare(url: &str, partition_slots: i64, upgrade: bool) -> Result<(Self, usize)> {
        let (options, mut connection) = connect(url).await?;
        let begin = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'";
        let mut transaction = connection.begin_with(begin).await.coded()?;
        sqlx::query(LOCK_MIGRATIONS).execute(&mut *transaction).await.coded()?;
        let (mut migrator, applied) = (migrator(), applied_migrations(&mut transaction).await?);
        let pending = migrator.iter().len().saturating_sub(applied);
        if pending > 0 && applied > 0 && !upgrade {
            return Err(
                Code::SettingsInvalid.error("the store is from an older Slotkeep: run `slotkeep migrate`")
            );
        }
        if applied == 0 {
            check_server(&mut transaction).await?;
        }
        migrator
            .set_ignore_missing(false)
            .run_direct(None, &mut *transaction, false)
            .await
            .map_err(migration_error)?;
        let identity = identify(&mut transaction, partition_slots).await?;
        transaction.commit().await.coded()?;
        connection.close().await.coded()?;
        Ok((Self::new(options, identity), pending))
    }
}

/// Returns the server's major version.
pub(crate) async fn check_server(connection: &mut PgConnection) -> Result<u32> {
    let (version, encoding): (i32, String) = sqlx::query_as(
        "SELECT current_setting('server_version_num')::integer, current_setting('server_encoding')",
    )
    .fetch_one(connection)
    .await
    .coded()?;
    if version < 150_000 {
        return Err(Code::SettingsInvalid
            .error(format!("PostgreSQL 15 or later is needed, not {}", version / 10_000)));
    }
    if encoding != "UTF8" {
        return Err(
            Code::SettingsInvalid.error(format!("the database's encoding must be UTF8, not {encoding}"))
        );
    }
    Ok(version.unsigned_abs() / 10_000)
}

pub(crate) async fn applied_migrations(connection: &mut PgConnection) -> Result<usize> {
    let exists = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'public' AND tablename = 'slotkeep_migrations')";
    if !sqlx::query_scalar(exists).fetch_one(&mut *connection).await.coded()? {
        return Ok(0);
    }
    Ok(sqlx::query("SELECT FROM public.slotkeep_migrations").fetch_all(connection).await.coded()?.len())
}

fn migration_error(error: MigrateError) -> Error {
    match error {
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => classify(error),
        MigrateError::VersionMissing(_) => {
            Code::SettingsInvalid.error("the store is from a newer Slotkeep than this one")
        }
        MigrateError::VersionMismatch(_) => Code::SettingsInvalid.error(
            "the store was made by an unreleased build with another schema: use a new database or --data-dir",
        ),
        other => Code::StoreFailed.error(other.to_string()),
    }
}

async fn identify(connection: &mut PgConnection, partition_slots: i64) -> Result<Identity> {
    let if_new = Network::new("mainnet", None)?;
    sqlx::query("INSERT INTO ops.store (network, genesis_hash, partition_slots) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
        .bind(if_new.name())
        .bind(if_new.genesis_hash())
        .bind(partition_slots)
        .execute(&mut *connection)
        .await
        .coded()?;
    read_identity(connection).await
}

pub(crate) async fn read_identity(connection: &mut PgConnection) -> Result<Identity> {
    let (id, name, genesis_hash, partition_slots): (Uuid, String, String, i64) =
        sqlx::query_as("SELECT id, network, genesis_hash, partition_slots FROM ops.store")
            .fetch_one(connection)
            .await
            .coded()?;
    Ok(Identity { id, network: Network::new(&name, Some(&genesis_hash))?, partition_slots })
}

impl Identity {
    /// Fails if a network is `wanted`, and it is not this store's.
    pub fn check_network(&self, wanted: Option<&Network>) -> Result<()> {
        let (name, genesis_hash) = (self.network.name(), self.network.genesis_hash());
        match wanted {
            Some(wanted) if wanted.name() != name => Err(Code::NetworkMismatch.error(format!(
                "this store belongs to {name}, not {wanted}: give --network {name}, or use another database or --data-dir"
            ))),
            Some(wanted) if *wanted != self.network => {
                Err(Code::NetworkMismatch.error(format!("this store's {name} has the genesis hash {genesis_hash}")))
            }
            _ => Ok(()),
        }
    }
}
