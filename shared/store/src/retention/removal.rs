//! Removes core rows, observations, and the other copies of purged documents.

use foldhash::HashSet;
use slotkeep_model::{Result, Signature};
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::{Candidate, Cutoff, Position, due::ROWS_PER_STRETCH};
use crate::{
    Commit, Store,
    column::{Sql, column, slot_bounds},
    core_rows::{BUCKET_SLOTS, bucket_of},
    core_tables::CORE_TABLES,
    error::Coded,
};

/// The condition that nothing about the signature of the row `alias` is unfinished.
fn nothing_open(alias: &str) -> String {
    format!(
        "NOT EXISTS (SELECT FROM raw.conflicts WHERE signature = {alias}.signature AND resolution IS NULL)
         AND NOT EXISTS (SELECT FROM ops.dead_letters WHERE signature = {alias}.signature AND resolution IS NULL)
         AND NOT EXISTS (SELECT FROM ops.hydration_tasks WHERE signature = {alias}.signature)"
    )
}

#[derive(Clone, Copy, Debug, sqlx::FromRow)]
pub struct Removed {
    #[sqlx(try_from = "i64")]
    pub rows: u64,
    #[sqlx(try_from = "i64")]
    pub bytes: u64,
}

impl Store {
    /// Removes whatever else holds the content of purged transactions. It is a sweep, since a conflict
    /// can be recorded while its transaction is being purged. That one stays until it is resolved.
    pub async fn remove_copies_of_purged(&self) -> Result<()> {
        sqlx::query(
            "WITH conflicts AS (
                 DELETE FROM raw.conflicts c
                 WHERE (SELECT retention_state FROM raw.transactions WHERE id = c.raw_transaction_id) = 'purged'
                   AND resolution IS NOT NULL
             ),
             disagreements AS (
                 DELETE FROM raw.disagreements d
                 WHERE (SELECT retention_state FROM raw.transactions WHERE id = d.raw_transaction_id) = 'purged'
             ),
             deferred AS (
                 DELETE FROM ops.deferred_sightings s
                 WHERE (SELECT retention_state FROM raw.transactions WHERE signature = s.signature) = 'purged'
             )
             DELETE FROM ops.dead_letters l
             WHERE (SELECT retention_state FROM raw.transactions WHERE signature = l.signature) = 'purged'",
        )
        .execute(&self.pool)
        .await
        .coded()
        .map(drop)
    }
}

impl Commit {
    /// Those of `candidates` that have no open conflict and no sighting that waits to be merged.
    pub async fn undisputed(&mut self, candidates: &[Candidate]) -> Result<Vec<Candidate>> {
        let disputed: Vec<Sql<Signature>> = sqlx::query_scalar(
            "SELECT signature FROM raw.conflicts WHERE signature = ANY($1) AND resolution IS NULL
             UNION SELECT signature FROM ops.deferred_sightings WHERE signature = ANY($1)",
        )
        .bind(column(candidates, |candidate| Sql(candidate.raw.signature)))
        .fetch_all(self.connection())
        .await
        .coded()?;
        let disputed: HashSet<_> = disputed.into_iter().map(|signature| signature.0).collect();
        Ok(candidates
            .iter()
            .filter(|candidate| !disputed.contains(&candidate.raw.signature))
            .cloned()
            .collect())
    }

    pub(super) async fn stored_size_expression(&mut self, table: &str) -> Result<String> {
        sqlx::query_scalar("SELECT ops.stored_size_expression($1::regclass)")
            .bind(table)
            .fetch_one(self.connection())
            .await
            .coded()
    }

    /// What the core rows of some transactions take, indexes aside.
    pub async fn core_bytes(&mut self, of: &[Candidate]) -> Result<u64> {
        let slots = column(of, |candidate| candidate.raw.slot.signed());
        let (min_slot, max_slot) = slot_bounds(&slots);
        let mut total = 0;
        for table in CORE_TABLES {
            let size = self.stored_size_expression(table).await?;
            let sql = format!(
                "SELECT coalesce(sum({size}), 0)::bigint
                 FROM unnest($1, $2) AS old (at_slot, id)
                 JOIN {table} ON slot = old.at_slot AND transaction_id = old.id AND slot BETWEEN $3 AND $4"
            );
            let bytes: i64 = sqlx::query_scalar(AssertSqlSafe(sql))
                .bind(&slots)
                .bind(column(of, |candidate| candidate.raw.id))
                .bind(min_slot)
                .bind(max_slot)
                .fetch_one(self.connection())
                .await
                .coded()?;
            total += bytes.unsigned_abs();
        }
        Ok(total)
    }

    /// Removes the core rows of locked transactions. The ledger keeps its success, so that only a forced
    /// replay brings them back.
    pub async fn remove_core(&mut self, locked: &[Candidate]) -> Result<()> {
        let raws = column(locked, |candidate| candidate.raw.clone());
        self.delete_core_rows(&raws, |_| true).await?;
        sqlx::query(
            "WITH buckets AS (
                 INSERT INTO ops.stale_buckets SELECT DISTINCT unnest($2) ON CONFLICT DO NOTHING
             )
             UPDATE ops.ledger_entries SET output_removed_at = now()
             WHERE transaction_id = ANY($1)
               AND processor_id IN (SELECT id FROM ops.processors WHERE stage = 'core_extraction')",
        )
        .bind(column(&raws, |raw| raw.id))
        .bind(column(&raws, |raw| bucket_of(raw.slot.signed())))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Removes from one stale bucket of the address index each list none of whose transactions is in core.
    /// Readers pass over the dead ids of the other lists. Returns false when no bucket was stale.
    pub async fn prune_address_bucket(&mut self) -> Result<bool> {
        let bucket: Option<i64> = sqlx::query_scalar(
            "DELETE FROM ops.stale_buckets WHERE slot = (SELECT min(slot) FROM ops.stale_buckets) RETURNING slot",
        )
        .fetch_optional(self.connection())
        .await
        .coded()?;
        let Some(bucket) = bucket else { return Ok(false) };
        sqlx::query(
            "DELETE FROM core.address_index a
             WHERE slot = $1 AND (
                 NOT EXISTS (SELECT FROM core.transaction_rows WHERE slot >= $1 AND slot < $2)
                 OR NOT EXISTS (
                     SELECT FROM unnest(a.transaction_ids) AS listed (id)
                     CROSS JOIN LATERAL (SELECT slot FROM raw.transactions WHERE id = listed.id OFFSET 0) t
                     CROSS JOIN LATERAL (
                         SELECT FROM core.transaction_rows WHERE slot = t.slot AND transaction_id = listed.id OFFSET 0
                     ) r))",
        )
        .bind(bucket)
        .bind(bucket + BUCKET_SLOTS)
        .execute(self.connection())
        .await
        .coded()?;
        Ok(true)
    }

    /// Removes the due observations of the next stored transactions; `None` at the end. A dry run only counts.
    /// Those that explain something unfinished stay.
    pub async fn remove_matched_observations(
        &mut self,
        after: Position,
        cutoff: Cutoff,
        is_dry_run: bool,
    ) -> Result<Option<(Removed, Position)>> {
        let end: Option<Position> = sqlx::query_as(
            "SELECT slot, id FROM (
                 SELECT slot, transaction_id AS id FROM raw.matched_observations
                 WHERE slot >= $1 AND (slot, transaction_id) > ($1, $2) AND slot < $3
                 ORDER BY slot, transaction_id LIMIT $4
             ) stretch
             ORDER BY slot DESC, id DESC LIMIT 1",
        )
        .bind(after.slot)
        .bind(after.id)
        .bind(cutoff.end_slot)
        .bind(ROWS_PER_STRETCH)
        .fetch_optional(self.connection())
        .await
        .coded()?;
        let Some(end) = end else { return Ok(None) };
        let due = format!(
            "slot BETWEEN $1 AND $3 AND (slot, transaction_id) > ($1, $2) AND (slot, transaction_id) <= ($3, $4)
             AND persisted_at < $5
             AND (SELECT processing_state NOT IN ('received', 'failed') AND {}
                  FROM raw.transactions t WHERE id = o.transaction_id)",
            nothing_open("t")
        );
        let removed = sqlx::query_as(self.removal("raw.matched_observations", &due, is_dry_run).await?)
            .bind(after.slot)
            .bind(after.id)
            .bind(end.slot)
            .bind(end.id)
            .bind(Sql(cutoff.arrived_before))
            .fetch_one(self.connection())
            .await
            .coded()?;
        Ok(Some((removed, end)))
    }

    /// The same for misses, errors and conflicts, in the order of their keys.
    pub async fn remove_unmatched_observations(
        &mut self,
        after: Uuid,
        cutoff: Cutoff,
        is_dry_run: bool,
    ) -> Result<Option<(Removed, Uuid)>> {
        let end: Option<Uuid> = sqlx::query_scalar(
            "SELECT observation_key FROM (
                 SELECT observation_key FROM raw.unmatched_observations WHERE observation_key > $1 ORDER BY 1 LIMIT $2
             ) stretch
             ORDER BY 1 DESC LIMIT 1",
        )
        .bind(after)
        .bind(ROWS_PER_STRETCH)
        .fetch_optional(self.connection())
        .await
        .coded()?;
        let Some(end) = end else { return Ok(None) };
        let due = format!(
            "observation_key > $1 AND observation_key <= $2 AND persisted_at < $3 AND ($4::bigint IS NULL OR slot < $4)
             AND NOT EXISTS (SELECT FROM raw.transactions
                             WHERE signature = o.signature AND processing_state IN ('received', 'failed'))
             AND {}",
            nothing_open("o")
        );
        let removed = sqlx::query_as(self.removal("raw.unmatched_observations", &due, is_dry_run).await?)
            .bind(after)
            .bind(end)
            .bind(Sql(cutoff.arrived_before))
            .bind(cutoff.rule_slot.map(Sql))
            .fetch_one(self.connection())
            .await
            .coded()?;
        Ok(Some((removed, end)))
    }

    /// A statement that gives what it [`Removed`] from `table`, which `due` knows as `o`.
    async fn removal(&mut self, table: &str, due: &str, is_dry_run: bool) -> Result<AssertSqlSafe<String>> {
        let size = self.stored_size_expression(table).await?;
        let gone = if is_dry_run {
            format!("SELECT {size} FROM {table} o WHERE {due}")
        } else {
            format!("DELETE FROM {table} o WHERE {due} RETURNING {size}")
        };
        Ok(AssertSqlSafe(format!(
            "WITH gone (size) AS ({gone}) SELECT count(*) AS rows, coalesce(sum(size), 0) AS bytes FROM gone"
        )))
    }
}
