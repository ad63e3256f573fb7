//! What waits and what needs a person, for `/metrics`. No table that grows with the store is scanned.

use slotkeep_model::Result;

use crate::{Store, error::Coded};

/// Each count stops here, so that a backlog costs a scrape little.
const COUNT_UP_TO: i64 = 100_000;

#[derive(Debug, sqlx::FromRow)]
pub struct Vitals {
    pub hydration_tasks: i64,
    pub extraction_batches: i64,
    pub deferred_sightings: i64,
    pub feed_messages: i64,
    /// Zero when nothing waits.
    pub oldest_hydration_seconds: f64,
    pub oldest_extraction_seconds: f64,
    pub failed: i64,
    pub conflicts: i64,
    pub dead_letters: i64,
    pub database_bytes: i64,
}

impl Store {
    pub async fn vitals(&self) -> Result<Vitals> {
        sqlx::query_as(
            "SELECT (SELECT count(*) FROM (SELECT FROM ops.hydration_tasks LIMIT $1) t) AS hydration_tasks,
                    (SELECT count(*) FROM (SELECT FROM ops.extraction_queue LIMIT $1) t) AS extraction_batches,
                    (SELECT count(*) FROM (SELECT FROM ops.deferred_sightings LIMIT $1) t) AS deferred_sightings,
                    (SELECT count(*) FROM (SELECT FROM ops.feed_outbox LIMIT $1) t) AS feed_messages,
                    greatest(extract(epoch FROM now() - (SELECT created_at FROM ops.hydration_tasks ORDER BY id LIMIT 1)), 0)::float8
                        AS oldest_hydration_seconds,
                    greatest(extract(epoch FROM now() - (SELECT created_at FROM ops.extraction_queue ORDER BY id LIMIT 1)), 0)::float8
                        AS oldest_extraction_seconds,
                    (SELECT count(*) FROM (SELECT FROM ops.ledger_entries WHERE status = 'failed'
                                           ORDER BY processor_id, transaction_id LIMIT $1) t) AS failed,
                    (SELECT count(*) FROM (SELECT FROM raw.conflicts WHERE resolution IS NULL LIMIT $1) t) AS conflicts,
                    (SELECT count(*) FROM (SELECT FROM ops.dead_letters WHERE resolution IS NULL LIMIT $1) t) AS dead_letters,
                    pg_database_size(current_database()) AS database_bytes",
        )
        .bind(COUNT_UP_TO)
        .fetch_one(self.begin_reading().await?.connection())
        .await
        .coded()
    }
}
