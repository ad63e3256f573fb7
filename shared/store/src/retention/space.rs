//! Returns the space of deleted rows to the file system, partition by partition.

use std::time::Duration;

use slotkeep_model::Result;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::{Store, error::Coded};

/// A sample of this many pages tells how full a partition is.
const SAMPLED_PAGES: f64 = 1000.0;
const WATCH_EVERY: Duration = Duration::from_millis(100);

/// Autovacuum yields its lock only after a second's wait. The other settings end the work, and so free
/// its lock, if this process dies or hangs.
const BEGIN_EXCLUSIVE: &str =
    "BEGIN; SET LOCAL lock_timeout = '2s'; SET LOCAL client_connection_check_interval = '500ms';
     SET LOCAL idle_in_transaction_session_timeout = '30s'";

#[derive(Debug, sqlx::FromRow)]
pub struct Partition {
    name: String,
    /// An index over all of its rows, unqualified.
    index: String,
    pages: i64,
    /// With its indexes.
    #[sqlx(try_from = "i64")]
    pub total_bytes: u64,
    /// Without them.
    #[sqlx(try_from = "i64")]
    pub table_bytes: u64,
}

impl Store {
    /// The slot partitions that begin below `end_slot`.
    pub async fn partitions_below(&self, end_slot: i64) -> Result<Vec<Partition>> {
        sqlx::query_as(
            "SELECT c.oid::regclass::text AS name,
                    (SELECT quote_ident(i.relname) FROM pg_index x JOIN pg_class i ON i.oid = x.indexrelid
                     WHERE x.indrelid = c.oid AND x.indpred IS NULL AND x.indisvalid ORDER BY i.oid LIMIT 1) AS index,
                    pg_relation_size(c.oid) / current_setting('block_size')::bigint AS pages,
                    pg_total_relation_size(c.oid) AS total_bytes, pg_table_size(c.oid) AS table_bytes
             FROM pg_class c
             WHERE c.relnamespace = 'parts'::regnamespace AND c.relkind = 'r' AND c.relispartition
               AND substring(c.relname FROM '[0-9]+$')::bigint < $1
             ORDER BY c.oid",
        )
        .bind(end_slot)
        .fetch_all(&self.pool)
        .await
        .coded()
    }

    /// An estimate of what the partition's rows take; `None` if it has none at all.
    pub async fn live_bytes(&self, partition: &Partition) -> Result<Option<u64>> {
        let mut reading = self.begin_reading().await?;
        let (name, size) = (&partition.name, reading.stored_size_expression(&partition.name).await?);
        let sql = format!(
            "SELECT (coalesce(sum({size}), 0) / $1)::bigint FROM {name} TABLESAMPLE SYSTEM (100 * $1)
             HAVING EXISTS (SELECT FROM {name})"
        );
        let bytes: Option<i64> = sqlx::query_scalar(AssertSqlSafe(sql))
            .bind((SAMPLED_PAGES / partition.pages as f64).min(1.0))
            .persistent(false)
            .fetch_optional(reading.connection())
            .await
            .coded()?;
        reading.finish().await?;
        Ok(bytes.map(i64::unsigned_abs))
    }

    /// Waits, for `patience` at most, until nobody can still see what has been deleted so far.
    /// Autovacuum, which has no user, does not count.
    pub async fn outlast_readers(&self, patience: Duration) -> Result<bool> {
        let now: String = sqlx::query_scalar("SELECT pg_current_xact_id()::xid::text")
            .fetch_one(&self.pool)
            .await
            .coded()?;
        let deadline = tokio::time::Instant::now() + patience;
        loop {
            let is_seen: bool = sqlx::query_scalar(
                "SELECT EXISTS (
                     SELECT FROM pg_stat_activity
                     WHERE datname = current_database() AND usesysid IS NOT NULL
                       AND pid <> pg_backend_pid() AND age(backend_xmin) > age($1::xid))",
            )
            .bind(&now)
            .fetch_one(&self.pool)
            .await
            .coded()?;
            if !is_seen || tokio::time::Instant::now() >= deadline {
                return Ok(!is_seen);
            }
            tokio::time::sleep(WATCH_EVERY).await;
        }
    }

    /// Truncates the partition if it is empty, else rewrites it, and returns its new size; `None` if it had
    /// to give way to other work. Call it after [`Self::outlast_readers`]: truncation spares no snapshot.
    pub async fn shrink(&self, partition: &Partition) -> Result<Option<u64>> {
        // Out of the pool, so that dropping this closes the connection and ends the work.
        let mut connection = self.pool.acquire().await.coded()?.detach();
        let mut work = connection.begin_with(BEGIN_EXCLUSIVE).await.coded()?;
        let pid: i32 = sqlx::query_scalar("SELECT pg_backend_pid()").fetch_one(&mut *work).await.coded()?;
        let shrunk = tokio::select! {
            shrunk = truncate_or_rewrite(&mut work, partition) => shrunk,
            Err(error) = self.cancel_when_in_the_way(pid) => return Err(error),
        };
        let committed = match shrunk {
            Ok(bytes) => work.commit().await.map(|()| Some(bytes.unsigned_abs())),
            Err(error) => Err(error),
        };
        match committed {
            // The lock was not to be had, the work was cancelled, or it lost a deadlock.
            Err(sqlx::Error::Database(error))
                if matches!(error.code().as_deref(), Some("55P03" | "57014" | "40P01")) =>
            {
                Ok(None)
            }
            other => other.coded(),
        }
    }

    async fn cancel_when_in_the_way(&self, pid: i32) -> Result<!> {
        loop {
            tokio::time::sleep(WATCH_EVERY).await;
            sqlx::query(
                "SELECT pg_cancel_backend($1) FROM pg_locks
                 WHERE NOT granted AND waitstart < now() - interval '1 second' AND $1 = ANY (pg_blocking_pids(pid))
                 LIMIT 1",
            )
            .bind(pid)
            .execute(&self.pool)
            .await
            .coded()?;
        }
    }
}

/// `CLUSTER` is the rewrite that keeps what snapshots can see and that also runs inside a transaction.
async fn truncate_or_rewrite(work: &mut PgConnection, partition: &Partition) -> sqlx::Result<i64> {
    let Partition { name, index, .. } = partition;
    let run = |sql: String| sqlx::query(AssertSqlSafe(sql)).persistent(false);
    run(format!("LOCK TABLE {name}")).execute(&mut *work).await?;
    let has_rows = run(format!("SELECT FROM {name} LIMIT 1")).fetch_optional(&mut *work).await?.is_some();
    let shrink = if has_rows { format!("CLUSTER {name} USING {index}") } else { format!("TRUNCATE {name}") };
    run(shrink).execute(&mut *work).await?;
    sqlx::query_scalar("SELECT pg_total_relation_size($1::regclass)").bind(name).fetch_one(work).await
}
