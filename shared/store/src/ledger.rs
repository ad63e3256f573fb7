//! The tables behind `ops.processing_ledger`. Nothing here is particular to one stage.

use foldhash::HashMap;
use slotkeep_model::{Error, Result};
use sqlx::AssertSqlSafe;

use crate::{Commit, RawTransaction, Store, TransactionId, column::column, error::Coded};

/// One version of a registered processor.
#[derive(Clone, Copy, Debug)]
pub struct ProcessorId {
    pub(crate) id: i16,
    pub version: i32,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct LedgerEntry {
    pub transaction_id: TransactionId,
    pub processor_version: i32,
    pub input_hash: Vec<u8>,
    pub succeeded: bool,
    pub attempt_count: i32,
    /// Whether retention has removed what the success wrote.
    pub output_removed: bool,
}

impl LedgerEntry {
    /// Whether `processor` has nothing left to do for `raw`.
    pub fn is_current(&self, processor: ProcessorId, raw: &RawTransaction) -> bool {
        self.succeeded && self.processor_version == processor.version && self.input_hash == raw.content_hash
    }
}

/// How a processor fared with some locked transactions.
pub struct Attempt<'a> {
    pub processor: ProcessorId,
    pub inputs: &'a [RawTransaction],
    pub error: Option<&'a Error>,
    /// Whether none of them has an entry yet, which makes writing cheaper.
    pub is_first: bool,
}

impl Store {
    pub async fn register_processor(&self, stage: &str, name: &str, version: i32) -> Result<ProcessorId> {
        // Looking first spares the small id's sequence.
        sqlx::query(
            "INSERT INTO ops.processors (stage, name)
             SELECT $1, $2 WHERE NOT EXISTS (SELECT FROM ops.processors WHERE stage = $1 AND name = $2)
             ON CONFLICT DO NOTHING",
        )
        .bind(stage)
        .bind(name)
        .execute(&self.pool)
        .await
        .coded()?;
        let id = sqlx::query_scalar("SELECT id FROM ops.processors WHERE stage = $1 AND name = $2")
            .bind(stage)
            .bind(name)
            .fetch_one(&self.pool)
            .await
            .coded()?;
        Ok(ProcessorId { id, version })
    }
}

impl Commit {
    pub async fn ledger_entries(
        &mut self,
        processor: ProcessorId,
        ids: &[TransactionId],
    ) -> Result<HashMap<TransactionId, LedgerEntry>> {
        let entries: Vec<LedgerEntry> = sqlx::query_as(
            "SELECT transaction_id, processor_version, input_hash, status = 'succeeded' AS succeeded, attempt_count,
                    output_removed_at IS NOT NULL AS output_removed
             FROM ops.ledger_entries
             WHERE transaction_id = ANY($1) AND processor_id = $2",
        )
        .bind(ids)
        .bind(processor.id)
        .fetch_all(self.connection())
        .await
        .coded()?;
        Ok(entries.into_iter().map(|entry| (entry.transaction_id, entry)).collect())
    }

    pub async fn record_attempt(&mut self, attempt: Attempt<'_>) -> Result<()> {
        let insert = "INSERT INTO ops.ledger_entries AS e (
                 transaction_id, input_hash, processor_id, processor_version, status, error_code, error_message,
                 attempt_count, started_at, finished_at)
             SELECT unnest($1), unnest($2), $3, $4, $5, $6, $7, 1, now(), statement_timestamp()";
        let or_update = "ON CONFLICT (transaction_id, processor_id) DO UPDATE
             SET input_hash = excluded.input_hash, processor_version = excluded.processor_version,
                 status = excluded.status, error_code = excluded.error_code, error_message = excluded.error_message,
                 attempt_count = e.attempt_count + 1, started_at = excluded.started_at, finished_at = excluded.finished_at,
                 output_removed_at = NULL";
        sqlx::query(AssertSqlSafe(format!("{insert} {}", if attempt.is_first { "" } else { or_update })))
            .bind(column(attempt.inputs, |raw| raw.id))
            .bind(column(attempt.inputs, |raw| &raw.content_hash[..]))
            .bind(attempt.processor.id)
            .bind(attempt.processor.version)
            .bind(if attempt.error.is_some() { "failed" } else { "succeeded" })
            .bind(attempt.error.map(|error| <&str>::from(error.code)))
            .bind(attempt.error.map(|error| error.message.as_str()))
            .execute(self.connection())
            .await
            .coded()
            .map(drop)
    }
}
