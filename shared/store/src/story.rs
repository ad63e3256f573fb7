//! What became of one signature: all that the store knows of it, looked up by index in one statement.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use slotkeep_model::{Result, Signature};
use sqlx::types::Json;

use crate::{Store, column::Sql, error::Coded};

const MAX_OBSERVATIONS: i64 = 1000;

/// The one thing to know about a signature. Where several hold, the first of these is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Purged,
    InConflict,
    ExtractionFailed,
    AwaitingExtraction,
    Stored,
    AwaitingHydration,
    DeadLettered,
    /// Asked for in vain, and no longer waited for.
    Missing,
    #[default]
    NeverSeen,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Story {
    #[serde(skip_deserializing)]
    pub verdict: Verdict,
    pub signature: String,
    pub transaction: Option<StoredAs>,
    pub ledger: Vec<LedgerLine>,
    pub hydration: Vec<Hydrating>,
    /// Oldest first, and at most a thousand.
    pub observations: Vec<Seen>,
    /// Its own, and those over its slot's block time.
    pub conflicts: Vec<ConflictLine>,
    pub disagreements: Vec<DisagreementLine>,
    pub dead_letters: Vec<LetterLine>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StoredAs {
    pub slot: u64,
    pub tx_index: Option<u32>,
    pub block_time: Option<Timestamp>,
    /// In hexadecimal.
    pub content_hash: String,
    pub is_complete: bool,
    pub retention_state: String,
    pub processing_state: String,
    pub lifecycle_reason: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct LedgerLine {
    pub stage: String,
    pub processor_name: String,
    pub processor_version: i32,
    pub status: String,
    /// Whether it is about the document that is stored now.
    pub input_is_current: bool,
    /// Whether retention has removed the rows that it wrote.
    pub output_removed: bool,
    pub attempt_count: i32,
    pub error_code: Option<String>,
    pub error_message: Option<String>,
    pub finished_at: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hydrating {
    pub slot: Option<u64>,
    pub attempts: i32,
    /// While an attempt runs, when another may take over.
    pub next_try_at: Timestamp,
    pub created_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Seen {
    pub received_at: Timestamp,
    pub status: String,
    pub slot: Option<u64>,
    pub provider: String,
    pub endpoint_code: String,
    pub protocol: String,
    pub acquisition_method: String,
    pub origin: String,
    pub error_code: Option<String>,
    pub error_message: Option<String>,
}

/// A row of `raw.conflicts`, without its document.
#[derive(Debug, Serialize, Deserialize)]
pub struct ConflictLine {
    pub id: i64,
    /// `None` when the conflict is over a slot's block time.
    pub signature: Option<String>,
    pub field: String,
    pub slot: u64,
    /// `None` while it is open.
    pub resolution: Option<String>,
    pub created_at: Timestamp,
    pub resolved_at: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DisagreementLine {
    pub field: String,
    pub created_at: Timestamp,
}

/// A row of `ops.dead_letters`, without its payload.
#[derive(Debug, Serialize, Deserialize)]
pub struct LetterLine {
    pub id: i64,
    pub lane: String,
    pub signature: Option<String>,
    pub slot: Option<u64>,
    pub error_code: String,
    pub reason: String,
    /// `None` while it needs a person.
    pub resolution: Option<String>,
    pub created_at: Timestamp,
}

const STORY: &str = "
    WITH t AS MATERIALIZED (SELECT * FROM raw.transactions WHERE signature = $1)
    SELECT json_build_object(
        'signature', $1,
        'transaction', (
            SELECT to_json(line) FROM (
                SELECT slot, tx_index, (SELECT block_time FROM raw.slots s WHERE s.slot = t.slot),
                       encode(content_hash, 'hex') AS content_hash, is_complete, retention_state,
                       processing_state, lifecycle_reason, created_at, updated_at
                FROM t
            ) line),
        'ledger', ARRAY(
            SELECT to_json(line) FROM (
                SELECT stage, processor_name, processor_version, status, attempt_count, error_code, error_message,
                       finished_at, input_hash = (SELECT content_hash FROM t) AS input_is_current,
                       output_removed_at IS NOT NULL AS output_removed
                FROM ops.processing_ledger WHERE input_key = $1
            ) line ORDER BY stage, processor_name),
        'hydration', ARRAY(
            SELECT to_json(line) FROM (
                SELECT slot, attempts, due_at AS next_try_at, created_at
                FROM ops.hydration_tasks WHERE signature = $1
            ) line ORDER BY slot),
        'observations', ARRAY(
            SELECT to_json(line) FROM (
                SELECT received_at, status, slot, provider, endpoint_code, protocol, acquisition_method, origin,
                       error_code, error_message
                FROM raw.observations WHERE signature = $1
                ORDER BY received_at, persisted_at LIMIT $2
            ) line),
        'conflicts', ARRAY(
            SELECT to_json(line) FROM (
                SELECT id, signature, field, slot, resolution, created_at, resolved_at
                FROM raw.conflicts WHERE signature = $1
                UNION ALL
                SELECT id, signature, field, slot, resolution, created_at, resolved_at
                FROM raw.conflicts WHERE signature IS NULL AND field = 'block_time' AND slot = (SELECT slot FROM t)
            ) line ORDER BY id),
        'disagreements', ARRAY(
            SELECT to_json(line) FROM (
                SELECT field, created_at FROM raw.disagreements WHERE raw_transaction_id = (SELECT id FROM t)
            ) line ORDER BY created_at),
        'dead_letters', ARRAY(
            SELECT to_json(line) FROM (
                SELECT id, lane, signature, slot, error_code, reason, resolution, created_at
                FROM ops.dead_letters WHERE signature = $1
            ) line ORDER BY id))";

impl Store {
    pub async fn story(&self, signature: Signature) -> Result<Story> {
        // A commit, for its settings: they hold the planner to the indexes.
        let mut commit = self.begin().await?;
        let query = sqlx::query_scalar(STORY).bind(Sql(signature)).bind(MAX_OBSERVATIONS);
        let Json::<Story>(story) = query.fetch_one(commit.connection()).await.coded()?;
        commit.finish().await?;
        Ok(Story { verdict: story.judge(), ..story })
    }
}

impl Story {
    fn judge(&self) -> Verdict {
        let is_open = |conflict: &ConflictLine| conflict.signature.is_some() && conflict.resolution.is_none();
        match &self.transaction {
            Some(stored) if stored.retention_state == "purged" => Verdict::Purged,
            Some(_) if self.conflicts.iter().any(is_open) => Verdict::InConflict,
            Some(stored) if stored.processing_state == "failed" => Verdict::ExtractionFailed,
            Some(stored) if stored.processing_state == "received" => Verdict::AwaitingExtraction,
            Some(_) => Verdict::Stored,
            None if !self.hydration.is_empty() => Verdict::AwaitingHydration,
            None if !self.dead_letters.is_empty() => Verdict::DeadLettered,
            None if !self.observations.is_empty() => Verdict::Missing,
            None => Verdict::NeverSeen,
        }
    }
}
