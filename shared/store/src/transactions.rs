//! `raw.transactions`: the narrow row that holds a signature's identity and state.

use foldhash::HashMap;
use slotkeep_model::{Result, Signature, Slot, proto::PackedDocument};
use sqlx::{FromRow, Row, postgres::PgRow};

use crate::{
    Commit,
    column::{Sql, column, integer},
    error::Coded,
};

pub type TransactionId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum RetentionState {
    Full,
    Compacted,
    Archived,
    Purged,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum ProcessingState {
    Received,
    CoreExtracted,
    Decoded,
    Materialized,
    Failed,
}

impl ProcessingState {
    /// Whether reaching `stage` from here is a step forward.
    pub fn precedes(self, stage: Self) -> bool {
        self < stage || self == Self::Failed
    }
}

#[derive(Clone, Debug)]
pub struct RawTransaction {
    pub id: TransactionId,
    pub signature: Signature,
    pub slot: Slot,
    pub tx_index: Option<u32>,
    pub content_hash: [u8; 32],
    pub is_complete: bool,
    pub retention_state: RetentionState,
    pub processing_state: ProcessingState,
}

/// A query for [`RawTransaction`]s, from the table aliased as `t`.
macro_rules! select_raw {
    ($rest:literal) => {
        concat!(
            "SELECT t.id, t.signature, t.slot, t.tx_index, t.content_hash, t.is_complete, t.retention_state,
                    t.processing_state ",
            $rest
        )
    };
}
pub(crate) use select_raw;

impl FromRow<'_, PgRow> for RawTransaction {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let unknown_state = |error| sqlx::Error::Decode(Box::new(error));
        Ok(Self {
            id: row.try_get(0)?,
            signature: row.try_get::<Sql<Signature>, _>(1)?.0,
            slot: row.try_get::<Sql<Slot>, _>(2)?.0,
            tx_index: row.try_get::<Option<i32>, _>(3)?.map(i32::unsigned_abs),
            // A hash of another length is damage, and matches no document.
            content_hash: row.try_get::<&[u8], _>(4)?.try_into().unwrap_or_default(),
            is_complete: row.try_get(5)?,
            retention_state: row.try_get::<&str, _>(6)?.parse().map_err(unknown_state)?,
            processing_state: row.try_get::<&str, _>(7)?.parse().map_err(unknown_state)?,
        })
    }
}

pub struct NewTransaction<'a> {
    pub signature: Signature,
    pub slot: Slot,
    pub tx_index: Option<u32>,
    pub document: &'a PackedDocument,
}

impl Commit {
    /// Stores those whose signature is new, with their documents, and returns their ids.
    /// Signatures must be distinct.
    pub async fn insert_transactions(
        &mut self,
        mut rows: Vec<NewTransaction<'_>>,
    ) -> Result<HashMap<Signature, TransactionId>> {
        // Writers that overlap wait for each other in one order, so they do not deadlock unless they differ
        // over a slot. Ids then rise with the slot, as most indexes do.
        rows.sort_unstable_by_key(|row| (row.slot, row.signature));
        let inserted: Vec<(Sql<Signature>, TransactionId)> = sqlx::query_as(
            "INSERT INTO raw.transactions (signature, slot, tx_index, format_version, content_hash, is_complete)
             SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6)
             ON CONFLICT (signature) DO NOTHING
             RETURNING signature, id",
        )
        .bind(column(&rows, |row| Sql(row.signature)))
        .bind(column(&rows, |row| Sql(row.slot)))
        .bind(column(&rows, |row| row.tx_index.map(integer)))
        .bind(column(&rows, |row| integer(row.document.format_version)))
        .bind(column(&rows, |row| &row.document.content_hash[..]))
        .bind(column(&rows, |row| row.document.complete))
        .fetch_all(self.connection())
        .await
        .coded()?;
        let ids: HashMap<_, _> = inserted.into_iter().map(|(signature, id)| (signature.0, id)).collect();
        let documents =
            rows.iter().filter_map(|row| Some((row.slot, *ids.get(&row.signature)?, &row.document.body[..])));
        self.write_documents(documents.collect()).await?;
        Ok(ids)
    }

    pub async fn find_transactions(&mut self, signatures: &[Signature]) -> Result<Vec<RawTransaction>> {
        if signatures.is_empty() {
            return Ok(Vec::new());
        }
        sqlx::query_as(select_raw!("FROM raw.transactions t WHERE signature = ANY($1)"))
            .bind(column(signatures, |signature| Sql(*signature)))
            .fetch_all(self.connection())
            .await
            .coded()
    }

    /// Whoever changes a transaction's document, state or derived rows takes this lock first.
    pub async fn lock_transactions(&mut self, ids: &[TransactionId]) -> Result<Vec<RawTransaction>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        sqlx::query_as(select_raw!(
            "FROM raw.transactions t WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE"
        ))
        .bind(ids)
        .fetch_all(self.connection())
        .await
        .coded()
    }

    /// Gives locked transactions a more complete document, which must be extracted again.
    pub async fn replace_documents(&mut self, rows: &[(&RawTransaction, &PackedDocument)]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        sqlx::query(
            "WITH new AS (
                 SELECT * FROM unnest($1, $2, $3, $4, $5) AS new (id, slot, format_version, content_hash, is_complete)
             ),
             outdated AS (
                 DELETE FROM raw.documents d USING new WHERE d.slot = new.slot AND d.transaction_id = new.id
             )
             UPDATE raw.transactions t
             SET format_version = new.format_version, content_hash = new.content_hash, is_complete = new.is_complete,
                 retention_state = 'full', processing_state = 'received', lifecycle_reason = NULL, updated_at = now()
             FROM new
             WHERE t.id = new.id",
        )
        .bind(column(rows, |(raw, _)| raw.id))
        .bind(column(rows, |(raw, _)| Sql(raw.slot)))
        .bind(column(rows, |(_, document)| integer(document.format_version)))
        .bind(column(rows, |(_, document)| &document.content_hash[..]))
        .bind(column(rows, |(_, document)| document.complete))
        .execute(self.connection())
        .await
        .coded()?;
        self.write_documents(column(rows, |(raw, document)| (raw.slot, raw.id, &document.body[..]))).await
    }

    /// Records the positions in their blocks of locked transactions.
    pub async fn set_indexes(&mut self, rows: &[(TransactionId, u32)]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        sqlx::query(
            "UPDATE raw.transactions t SET tx_index = new.tx_index, updated_at = now()
             FROM unnest($1, $2) AS new (id, tx_index)
             WHERE t.id = new.id",
        )
        .bind(column(rows, |(id, _)| *id))
        .bind(column(rows, |(_, index)| integer(*index)))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Moves locked transactions to `state`.
    pub async fn set_state(
        &mut self,
        ids: &[TransactionId],
        state: ProcessingState,
        reason: Option<&str>,
    ) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        sqlx::query(
            "UPDATE raw.transactions SET processing_state = $2, lifecycle_reason = $3, updated_at = now()
             WHERE id = ANY($1)",
        )
        .bind(ids)
        .bind(<&str>::from(state))
        .bind(reason)
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }
}
