//! What the store holds, for `status`.

use slotkeep_model::Result;

use crate::{Store, error::Coded};

/// Above this, counting would make `status` slow, and the planner's estimate stands in.
const EXACT_UP_TO: i64 = 1_000_000;

#[derive(Debug, serde::Serialize, sqlx::FromRow)]
pub struct Totals {
    pub transactions: i64,
    pub transactions_estimated: bool,
    pub min_slot: Option<i64>,
    pub max_slot: Option<i64>,
    pub awaiting_hydration: i64,
    pub awaiting_extraction: i64,
    /// Sightings that wait for an archive to come back.
    pub awaiting_archive: i64,
    pub failed: i64,
    pub conflicts: i64,
    pub dead_letters: i64,
    pub database_bytes: i64,
}

impl Store {
    pub async fn totals(&self) -> Result<Totals> {
        sqlx::query_as(
            "SELECT CASE WHEN estimate > $1 THEN estimate ELSE (SELECT count(*) FROM raw.transactions) END AS transactions,
                    estimate > $1 AS transactions_estimated,
                    (SELECT min(slot) FROM raw.transactions) AS min_slot,
                    (SELECT max(slot) FROM raw.transactions) AS max_slot,
                    (SELECT count(*) FROM ops.hydration_tasks) AS awaiting_hydration,
                    (SELECT coalesce(sum(cardinality(transaction_ids)), 0) FROM ops.extraction_queue) AS awaiting_extraction,
                    (SELECT count(*) FROM ops.deferred_sightings) AS awaiting_archive,
                    (SELECT count(*) FROM ops.ledger_entries WHERE status = 'failed') AS failed,
                    (SELECT count(*) FROM raw.conflicts WHERE resolution IS NULL) AS conflicts,
                    (SELECT count(*) FROM ops.dead_letters WHERE resolution IS NULL) AS dead_letters,
                    pg_database_size(current_database()) AS database_bytes
             FROM (SELECT reltuples::bigint AS estimate FROM pg_class WHERE oid = 'raw.transactions'::regclass) planner",
        )
        .bind(EXACT_UP_TO)
        .fetch_one(self.begin_reading().await?.connection())
        .await
        .coded()
    }
}
