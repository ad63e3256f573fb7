//! Finds what a rule applies to. Each walk goes over what is still held, so finished work costs nothing.

use slotkeep_model::{Result, Slot, observation::Time};
use sqlx::{AssertSqlSafe, FromRow, Row, postgres::PgRow};

use crate::{
    Commit, ProcessingState, RawTransaction, Store, TransactionId,
    column::{Sql, column},
    error::Coded,
    transactions::select_raw,
};

/// Also the most documents in one pack.
pub(super) const ROWS_PER_STRETCH: i64 = 1000;

/// A rule as it stands for one pass. What is due is below the slot, and arrived before the time.
#[derive(Clone, Copy, Debug)]
pub struct Cutoff {
    /// `None` when the rule is by age alone.
    pub(super) rule_slot: Option<Slot>,
    /// Nothing from here up is due.
    pub end_slot: i64,
    pub arrived_before: Time,
}

impl Cutoff {
    pub fn covers(&self, candidate: &Candidate) -> bool {
        candidate.raw.slot.signed() < self.end_slot
            && candidate.arrived.micros() < self.arrived_before.micros()
    }
}

/// What a walk goes over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    Documents,
    CompactedPacks,
    ArchivedPacks,
    CoreRows,
}

/// How far a walk has come: a slot, and an id within it.
#[derive(Clone, Copy, Debug, Default, FromRow)]
pub struct Position {
    pub slot: i64,
    pub(super) id: i64,
}

pub struct Stretch {
    pub candidates: Vec<Candidate>,
    pub end: Position,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub raw: RawTransaction,
    pub arrived: Time,
    /// What its document takes now; 0 in a walk over core rows.
    pub bytes: u64,
}

impl Candidate {
    pub fn is_extracted(&self) -> bool {
        !matches!(self.raw.processing_state, ProcessingState::Received | ProcessingState::Failed)
    }
}

impl FromRow<'_, PgRow> for Candidate {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            raw: RawTransaction::from_row(row)?,
            arrived: row.try_get::<Sql<Time>, _>("created_at")?.0,
            bytes: row.try_get::<i64, _>("bytes")?.unsigned_abs(),
        })
    }
}

impl Store {
    /// Notes how high the stored slots reach now, if that is news.
    pub async fn mark_slots(&self) -> Result<()> {
        sqlx::query(
            "INSERT INTO ops.slot_marks (max_slot)
             SELECT reached FROM (SELECT coalesce(max(slot), -1) AS reached FROM raw.transactions) stored
             WHERE reached > ALL (SELECT max_slot FROM ops.slot_marks ORDER BY marked_at DESC LIMIT 1)
             ON CONFLICT DO NOTHING",
        )
        .execute(&self.pool)
        .await
        .coded()
        .map(drop)
    }

    /// Ages are measured on PostgreSQL's clock, which stamped the arrivals.
    pub async fn cutoff(&self, age: std::time::Duration, below: Option<Slot>) -> Result<Cutoff> {
        let (end_slot, arrived_before): (i64, Sql<Time>) = sqlx::query_as(
            "SELECT least(
                        $2,
                        (SELECT max_slot + 1 FROM ops.slot_marks WHERE marked_at >= instant ORDER BY marked_at LIMIT 1),
                        (SELECT coalesce(max(slot) + 1, 0) FROM raw.transactions)),
                    instant
             FROM (SELECT greatest(now() - $1 * interval '1 second', to_timestamp(1)) AS instant) rule",
        )
        .bind(age.as_secs_f64())
        .bind(below.map(Sql))
        .fetch_one(&self.pool)
        .await
        .coded()?;
        Ok(Cutoff { rule_slot: below, end_slot, arrived_before: arrived_before.0 })
    }

    /// The next transactions of `holding` that one of `cutoffs` may cover; `None` at the end.
    pub async fn stretch(
        &self,
        holding: Holding,
        after: Position,
        cutoffs: &[Cutoff],
    ) -> Result<Option<Stretch>> {
        let Some(end_slot) = cutoffs.iter().map(|cutoff| cutoff.end_slot).max() else { return Ok(None) };
        let mut commit = self.begin().await?;
        let stretch = match holding {
            Holding::Documents => {
                commit.rows_after("raw.documents", "pg_column_size(body)", after, end_slot).await
            }
            Holding::CoreRows => commit.rows_after("core.transaction_rows", "0", after, end_slot).await,
            Holding::CompactedPacks => commit.pack_after(false, after, end_slot, cutoffs).await,
            Holding::ArchivedPacks => commit.pack_after(true, after, end_slot, cutoffs).await,
        }?;
        commit.finish().await?;
        Ok(stretch)
    }
}

impl Commit {
    async fn rows_after(
        &mut self,
        table: &str,
        bytes: &str,
        after: Position,
        end_slot: i64,
    ) -> Result<Option<Stretch>> {
        let sql = format!(
            "SELECT slot, transaction_id, ({bytes})::bigint FROM {table}
             WHERE slot >= $1 AND (slot, transaction_id) > ($1, $2) AND slot < $3
             ORDER BY slot, transaction_id LIMIT $4"
        );
        let rows: Vec<(i64, TransactionId, i64)> = sqlx::query_as(AssertSqlSafe(sql))
            .bind(after.slot)
            .bind(after.id)
            .bind(end_slot)
            .bind(ROWS_PER_STRETCH)
            .fetch_all(self.connection())
            .await
            .coded()?;
        let Some(&(slot, id, _)) = rows.last() else { return Ok(None) };
        let candidates = sqlx::query_as(select_raw!(
            ", t.created_at, held.bytes
             FROM unnest($1, $2) AS held (id, bytes) JOIN raw.transactions t ON t.id = held.id"
        ))
        .bind(column(&rows, |(_, id, _)| *id))
        .bind(column(&rows, |(_, _, bytes)| *bytes))
        .fetch_all(self.connection())
        .await
        .coded()?;
        Ok(Some(Stretch { candidates, end: Position { slot, id } }))
    }

    async fn pack_after(
        &mut self,
        archived: bool,
        after: Position,
        end_slot: i64,
        cutoffs: &[Cutoff],
    ) -> Result<Option<Stretch>> {
        let pack: Option<Position> = sqlx::query_as(
            "SELECT first_slot AS slot, id FROM raw.packs
             WHERE (first_slot, id) > ($1, $2) AND first_slot < $3 AND (archive_id IS NOT NULL) = $4
               AND first_arrival < ANY($5)
             ORDER BY first_slot, id LIMIT 1",
        )
        .bind(after.slot)
        .bind(after.id)
        .bind(end_slot)
        .bind(archived)
        .bind(column(cutoffs, |cutoff| Sql(cutoff.arrived_before)))
        .fetch_optional(self.connection())
        .await
        .coded()?;
        let Some(end) = pack else { return Ok(None) };
        Ok(Some(Stretch { candidates: self.pack_members(&[end.id]).await?, end }))
    }

    /// The transactions whose documents are in `packs`, each with its share of its pack's size.
    pub async fn pack_members(&mut self, packs: &[super::PackId]) -> Result<Vec<Candidate>> {
        sqlx::query_as(select_raw!(
            ", t.created_at, p.bytes
             FROM (SELECT id, unnest(transaction_ids) AS member, size_bytes / cardinality(transaction_ids) AS bytes
                   FROM raw.packs WHERE id = ANY($1)) p
             JOIN raw.transactions t ON t.id = p.member
             WHERE t.pack_id = p.id AND t.retention_state IN ('compacted', 'archived')"
        ))
        .bind(packs)
        .fetch_all(self.connection())
        .await
        .coded()
    }

    /// Locks `seen`, and returns those whose document and states are still what they were.
    pub async fn lock_unchanged(&mut self, seen: &[Candidate]) -> Result<Vec<Candidate>> {
        let locked = self.lock_transactions(&column(seen, |candidate| candidate.raw.id)).await?;
        let standing = |raw: &RawTransaction| (raw.content_hash, raw.retention_state, raw.processing_state);
        let is_unchanged = |Candidate { raw, .. }: &&Candidate| {
            locked
                .binary_search_by_key(&raw.id, |now| now.id)
                .is_ok_and(|at| standing(&locked[at]) == standing(raw))
        };
        Ok(seen.iter().filter(is_unchanged).cloned().collect())
    }

    /// The transactions as they stand in this commit's view, if their documents are where they were.
    pub async fn unmoved(&mut self, seen: &[Candidate]) -> Result<Vec<Candidate>> {
        let same: Vec<TransactionId> = sqlx::query_scalar(
            "SELECT id FROM unnest($1, $2, $3) AS seen (id, content_hash, retention_state)
             WHERE (content_hash, retention_state) =
                   (SELECT content_hash, retention_state FROM raw.transactions WHERE id = seen.id)
             ORDER BY id",
        )
        .bind(column(seen, |candidate| candidate.raw.id))
        .bind(column(seen, |candidate| &candidate.raw.content_hash[..]))
        .bind(column(seen, |candidate| <&str>::from(candidate.raw.retention_state)))
        .fetch_all(self.connection())
        .await
        .coded()?;
        Ok(seen.iter().filter(|candidate| same.binary_search(&candidate.raw.id).is_ok()).cloned().collect())
    }
}
