//! `raw.conflicts` and `raw.disagreements`: what did not become the stored document.

use slotkeep_model::{Result, observation::Sighting, proto::PackedDocument};
use uuid::Uuid;

use crate::{
    Commit, TransactionId,
    column::{Sql, column, integer},
    error::Coded,
};

/// A sighting that contradicts the stored transaction in `field`.
pub struct Conflict<'a> {
    pub transaction_id: TransactionId,
    pub field: &'static str,
    pub sighting: &'a Sighting,
    pub document: Option<&'a PackedDocument>,
    /// Whether a person has already decided against this side.
    pub is_settled: bool,
}

/// A document whose `field` lost to another node's in a merge.
pub struct Disagreement {
    pub transaction_id: TransactionId,
    pub field: &'static str,
    pub document: PackedDocument,
}

impl Commit {
    pub async fn insert_conflicts(&mut self, rows: &[Conflict<'_>]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        sqlx::query(
            "INSERT INTO raw.conflicts AS c (
                 raw_transaction_id, signature, field, slot, tx_index, content_hash, body, observation_keys,
                 resolution, resolved_at)
             SELECT id, signature, field, slot, tx_index, content_hash, (array_agg(body))[1], array_agg(DISTINCT key),
                    CASE WHEN bool_and(is_settled) THEN 'rejected' END, CASE WHEN bool_and(is_settled) THEN now() END
             FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9)
                 AS arrived (id, signature, field, slot, tx_index, content_hash, body, key, is_settled)
             GROUP BY id, signature, field, slot, tx_index, content_hash
             ORDER BY id, field, slot, tx_index, content_hash
             ON CONFLICT (signature, field, slot, tx_index, block_time, content_hash) DO UPDATE
             SET observation_keys = ARRAY(SELECT DISTINCT unnest(c.observation_keys || excluded.observation_keys))
             WHERE NOT c.observation_keys @> excluded.observation_keys",
        )
        .bind(column(rows, |row| row.transaction_id))
        .bind(column(rows, |row| Sql(row.sighting.signature)))
        .bind(column(rows, |row| row.field))
        .bind(column(rows, |row| row.sighting.slot.map(Sql)))
        .bind(column(rows, |row| row.sighting.tx_index.map(integer)))
        .bind(column(rows, |row| row.document.map(|document| &document.content_hash[..])))
        .bind(column(rows, |row| row.document.map(|document| &document.body[..])))
        .bind(column(rows, |row| Uuid::from_bytes(row.sighting.key)))
        .bind(column(rows, |row| row.is_settled))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    pub async fn insert_disagreements(&mut self, rows: &[Disagreement]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        sqlx::query(
            "INSERT INTO raw.disagreements (raw_transaction_id, field, content_hash, body)
             SELECT * FROM unnest($1, $2, $3, $4)
             ON CONFLICT DO NOTHING",
        )
        .bind(column(rows, |row| row.transaction_id))
        .bind(column(rows, |row| row.field))
        .bind(column(rows, |row| &row.document.content_hash[..]))
        .bind(column(rows, |row| &row.document.body[..]))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }
}
