//! `ops.receipts`: the proof that a batch is in PostgreSQL.

use std::{fmt, ops::AddAssign};

use slotkeep_model::{Result, parcel::BatchId};
use uuid::Uuid;

use crate::{Commit, Store, column::column, error::Coded};

/// What became of the records of one or more batches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize, sqlx::FromRow)]
#[serde(default)]
pub struct Tally {
    pub inserted: i64,
    pub already_present: i64,
    pub enriched: i64,
    pub conflicts: i64,
    pub purged: i64,
    pub failed: i64,
    /// Kept until the archive with the stored document is back.
    pub deferred: i64,
}

impl Tally {
    /// The records whose transactions the store now holds.
    pub fn held(self) -> u64 {
        (self.inserted + self.already_present + self.enriched).unsigned_abs()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { inserted, already_present, enriched, conflicts, purged, failed, .. } = self;
        write!(
            f,
            "{inserted} inserted, {already_present} already present, {enriched} enriched, {purged} skipped as purged, \
             {conflicts} conflicts, {failed} failed"
        )
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.already_present += other.already_present;
        self.enriched += other.enriched;
        self.conflicts += other.conflicts;
        self.purged += other.purged;
        self.failed += other.failed;
        self.deferred += other.deferred;
    }
}

#[derive(Clone, Copy, Debug, sqlx::FromRow)]
pub struct Receipt {
    pub sequence: i64,
    /// Whether none of the batch's transactions still waits for extraction.
    pub extracted: bool,
    #[sqlx(flatten)]
    pub tally: Tally,
}

impl Commit {
    /// Those of `batches` that are committed already.
    pub async fn receipted(&mut self, batches: &[BatchId]) -> Result<Vec<BatchId>> {
        let found: Vec<(Uuid, i64)> = sqlx::query_as(
            "SELECT producer, sequence FROM unnest($1, $2) AS batch (producer, sequence)
             JOIN ops.receipts USING (producer, sequence)",
        )
        .bind(column(batches, |batch| batch.producer))
        .bind(column(batches, |batch| batch.sequence))
        .fetch_all(self.connection())
        .await
        .coded()?;
        Ok(found.into_iter().map(|(producer, sequence)| BatchId { producer, sequence }).collect())
    }

    pub async fn insert_receipts(&mut self, rows: &[(BatchId, Tally)]) -> Result<()> {
        sqlx::query(
            "INSERT INTO ops.receipts (
                 producer, sequence, inserted, already_present, enriched, conflicts, purged, failed, deferred)
             SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9)
             ON CONFLICT DO NOTHING",
        )
        .bind(column(rows, |(batch, _)| batch.producer))
        .bind(column(rows, |(batch, _)| batch.sequence))
        .bind(column(rows, |(_, tally)| tally.inserted))
        .bind(column(rows, |(_, tally)| tally.already_present))
        .bind(column(rows, |(_, tally)| tally.enriched))
        .bind(column(rows, |(_, tally)| tally.conflicts))
        .bind(column(rows, |(_, tally)| tally.purged))
        .bind(column(rows, |(_, tally)| tally.failed))
        .bind(column(rows, |(_, tally)| tally.deferred))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Tells the producer of `batch` that some of its transactions could not be extracted.
    pub async fn add_failures(&mut self, batch: BatchId, count: usize) -> Result<()> {
        sqlx::query("UPDATE ops.receipts SET failed = failed + $3 WHERE producer = $1 AND sequence = $2")
            .bind(batch.producer)
            .bind(batch.sequence)
            .bind(i64::try_from(count).unwrap_or(i64::MAX))
            .execute(self.connection())
            .await
            .coded()
            .map(drop)
    }
}

impl Store {
    /// The receipts of `producer` from sequence `first` on.
    pub async fn receipts(&self, producer: Uuid, first: i64) -> Result<Vec<Receipt>> {
        sqlx::query_as(
            "SELECT r.sequence, inserted, already_present, enriched, conflicts, purged, failed, deferred,
                    (SELECT q.id FROM ops.extraction_queue q
                     WHERE q.producer = r.producer AND q.sequence = r.sequence LIMIT 1) IS NULL AS extracted
             FROM ops.receipts r
             WHERE r.producer = $1 AND r.sequence >= $2",
        )
        .bind(producer)
        .bind(first)
        .fetch_all(&self.pool)
        .await
        .coded()
    }

    /// A producer reads a receipt within moments; a batch that comes again after its receipt has gone
    /// is written again, which changes nothing.
    pub async fn prune_receipts(&self) -> Result<()> {
        sqlx::query(
            "DELETE FROM ops.receipts r
             WHERE created_at < now() - interval '15 minutes'
               AND NOT EXISTS (SELECT FROM ops.extraction_queue q WHERE q.producer = r.producer AND q.sequence = r.sequence)",
        )
        .execute(&self.pool)
        .await
        .coded()
        .map(drop)
    }
}
