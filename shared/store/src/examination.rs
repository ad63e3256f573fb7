//! What `slotkeep doctor` asks of PostgreSQL. It changes nothing, and works on an empty database.

use slotkeep_model::{Code, Result};
use sqlx::{Connection, Executor, PgConnection};

use crate::{
    Identity, Store,
    connection::connect,
    error::Coded,
    pooler::is_pooled,
    schema::{applied_migrations, check_server, migrator, read_identity},
};

pub struct Examination {
    /// As `server_version_num`.
    pub version: i32,
    /// Whether its version and encoding will do.
    pub server: Result<()>,
    /// Whether a connection pooler is between Slotkeep and the server.
    pub is_pooled: bool,
    /// Fails if a test write finds the server's disk full.
    pub disk: Result<()>,
    /// The settings that are off, and without which a crash loses commits.
    pub unsafe_settings: Vec<String>,
    /// What the user may not do, and needs to.
    pub lacking: Vec<String>,
    /// `None` for an empty database; an error unless the migrations are exactly ours.
    pub store: Result<Option<Identity>>,
}

const FACTS: &str = "
    SELECT current_setting('server_version_num')::integer,
           ARRAY(SELECT name FROM unnest(ARRAY['fsync', 'synchronous_commit']) AS name
                 WHERE current_setting(name) = 'off'),
           ARRAY(SELECT need FROM (VALUES
               ('write access (the database is read-only)', current_setting('transaction_read_only') = 'off'),
               ('CREATE on the database',
                to_regnamespace('ops') IS NOT NULL OR has_database_privilege(current_database(), 'CREATE')),
               ('TEMPORARY on the database', has_database_privilege(current_database(), 'TEMPORARY')),
               ('CREATE on the schemas public and parts', (
                   SELECT bool_and(has_schema_privilege(oid, 'CREATE')) FROM pg_namespace
                   WHERE nspname IN ('public', 'parts'))),
               -- Only a table's owner can attach a partition to it.
               ('ownership of the store''s tables', (
                   SELECT bool_and(pg_has_role(relowner, 'USAGE')) FROM pg_class
                   WHERE relkind = 'p' AND relnamespace IN (to_regnamespace('raw'), to_regnamespace('core'))))
           ) AS needs (need, is_met) WHERE NOT is_met)";

impl Store {
    pub async fn examine(url: &str) -> Result<Examination> {
        let (_, mut connection) = connect(url).await?;
        let (version, unsafe_settings, lacking) =
            sqlx::query_as(FACTS).fetch_one(&mut connection).await.coded()?;
        let server = check_server(&mut connection).await.map(drop);
        let is_pooled = is_pooled(&mut connection).await?;
        let disk = check_disk_space(&mut connection).await;
        Ok(Examination {
            version,
            server,
            is_pooled,
            disk,
            unsafe_settings,
            lacking,
            store: current_store(&mut connection).await,
        })
    }
}

/// Writes 1 MiB to a temporary table, and rolls it back. Missing privileges are reported by `FACTS`.
async fn check_disk_space(connection: &mut PgConnection) -> Result<()> {
    let mut transaction = connection.begin().await.coded()?;
    let write = "CREATE TEMPORARY TABLE disk_check AS SELECT repeat('x', 1024) FROM generate_series(1, 1024)";
    let written = transaction.execute(write).await;
    transaction.rollback().await.coded()?;
    match written {
        Err(sqlx::Error::Database(error)) if error.code().is_some_and(|code| code == "53100") => {
            Err(Code::StoreUnavailable.error("PostgreSQL's disk is full: free some space"))
        }
        _ => Ok(()),
    }
}

async fn current_store(connection: &mut PgConnection) -> Result<Option<Identity>> {
    if applied_migrations(connection).await? == 0 {
        return Ok(None);
    }
    let applied: Vec<Vec<u8>> =
        sqlx::query_scalar("SELECT checksum FROM public.slotkeep_migrations ORDER BY version")
            .fetch_all(&mut *connection)
            .await
            .coded()?;
    let ours: Vec<_> = migrator().iter().map(|migration| migration.checksum.to_vec()).collect();
    if applied == ours {
        return read_identity(connection).await.map(Some);
    }
    Err(Code::SettingsInvalid.error(if ours.starts_with(&applied) {
        "the store is from an older Slotkeep: run `slotkeep migrate`"
    } else {
        "the store is from a newer or different Slotkeep than this one: use that one"
    }))
}
