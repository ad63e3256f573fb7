//! The SQL of `slotkeep backup` and `slotkeep restore`. It works on a store of any released version, so that a
//! backup can precede `slotkeep migrate`.

use std::collections::BTreeMap;

use futures::{Stream, StreamExt};
use slotkeep_model::{Code, Result};
use slotkeep_packs::Location;
use sqlx::{Executor, PgConnection};

use crate::{
    Identity,
    connection::connect,
    error::Coded,
    pooler::is_pooled,
    retention::{ArchiveFile, ArchiveId},
    schema::{LOCK_MIGRATIONS, applied_migrations, check_server, migrator, read_identity},
};

/// The transaction idles while `pg_dump` runs, so the server's timeouts are turned off for it.
const BEGIN_SNAPSHOT: &str = "
    BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SELECT set_config(name, '0', true) FROM pg_settings
    WHERE name IN ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')";

/// An open transaction whose snapshot `pg_dump` can import. While it lives, retention deletes no archive file
/// that the snapshot references.
pub struct BackupSnapshot {
    connection: PgConnection,
    /// The value for `pg_dump --snapshot`.
    pub id: String,
    pub server_version: u32,
    pub identity: Identity,
    pub migration_count: usize,
    pub archives: BTreeMap<ArchiveId, Location>,
}

impl BackupSnapshot {
    pub async fn export(url: &str) -> Result<Self> {
        let (mut connection, server_version) = connect_directly(url).await?;
        connection.execute(BEGIN_SNAPSHOT).await.coded()?;
        let migration_count = applied_migrations(&mut connection).await?;
        if migration_count == 0 {
            return Err(Code::NotFound.error("the database holds no store to back up"));
        }
        count_pending_migrations(migration_count).map_err(|error| error.within("the store"))?;
        let id =
            sqlx::query_scalar("SELECT pg_export_snapshot()").fetch_one(&mut connection).await.coded()?;
        let identity = read_identity(&mut connection).await?;
        let rows: Vec<(ArchiveId, String)> = sqlx::query_as("SELECT id, location FROM raw.archives")
            .fetch_all(&mut connection)
            .await
            .coded()?;
        let archives =
            rows.into_iter().map(|(id, location)| Ok((id, location.parse()?))).collect::<Result<_>>()?;
        Ok(Self { connection, id, server_version, identity, migration_count, archives })
    }

    /// The archive files that the snapshot references, each with its size in bytes.
    pub fn list_archive_files(&mut self) -> impl Stream<Item = Result<(ArchiveFile, u64)>> {
        sqlx::query_as("SELECT archive_id, file_name, size_bytes FROM raw.packs WHERE archive_id IS NOT NULL")
            .fetch(&mut self.connection)
            .map(|row| {
                let (archive, name, size_bytes): (_, _, i64) = row.coded()?;
                Ok((ArchiveFile { archive, name }, size_bytes.unsigned_abs()))
            })
    }
}

/// A database that holds no store.
pub struct RestoreTarget {
    pub server_version: u32,
}

impl RestoreTarget {
    pub async fn check(url: &str) -> Result<Self> {
        let (mut connection, server_version) = connect_directly(url).await?;
        let has_schemas = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname IN ('ops', 'raw', 'core'))";
        if sqlx::query_scalar(has_schemas).fetch_one(&mut connection).await.coded()? {
            return Err(Code::SettingsInvalid.error(
                "the database already holds a store, and restore replaces nothing: give a new --data-dir, or \
                 an empty database in DATABASE_URL",
            ));
        }
        Ok(Self { server_version })
    }

    /// The SQL that precedes the output of `pg_restore`. The lock keeps other commands from creating a store.
    pub fn build_prologue(&self) -> String {
        let timeouts = "SELECT set_config(name, '0', true) FROM pg_settings \
                        WHERE name IN ('statement_timeout', 'transaction_timeout')";
        format!("BEGIN; {timeouts}; {LOCK_MIGRATIONS};\n")
    }

    /// The SQL that follows it. The archives move in the same transaction, so that no restored store ever
    /// references the original's files, which its retention would delete.
    pub fn build_epilogue(&self, archives: &BTreeMap<ArchiveId, Location>) -> String {
        let mut sql = String::from("SET standard_conforming_strings = on;\n");
        for (id, location) in archives {
            let literal = location.to_string().replace('\'', "''");
            sql += &format!("UPDATE raw.archives SET location = '{literal}' WHERE id = {id};\n");
        }
        sql + "DELETE FROM ops.instances; UPDATE ops.leases SET expires_at = now(); ANALYZE; COMMIT;\n"
    }
}

/// How many migrations follow the first `applied_count`. Fails if that is more than this version has.
pub fn count_pending_migrations(applied_count: usize) -> Result<usize> {
    let pending_count = migrator().iter().len().checked_sub(applied_count);
    pending_count.ok_or_else(|| Code::SettingsInvalid.error("it is from a newer Slotkeep than this one"))
}

/// Also returns the server's major version.
async fn connect_directly(url: &str) -> Result<(PgConnection, u32)> {
    let (_, mut connection) = connect(url).await?;
    if is_pooled(&mut connection).await? {
        return Err(Code::SettingsInvalid.error(
            "DATABASE_URL names a connection pooler such as PgBouncer, which would pass the session settings of \
             pg_dump and pg_restore on to other clients: for this command, give PostgreSQL's own port",
        ));
    }
    let server_version = check_server(&mut connection).await?;
    Ok((connection, server_version))
}
