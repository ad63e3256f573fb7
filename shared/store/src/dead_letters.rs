//! `ops.dead_letters`: work that can never be processed, kept with its reason.

use bytes::Bytes;
use slotkeep_model::{
    Code, Error, Result, Signature, Slot,
    observation::Sighting,
    parcel::{BatchId, Parcel},
};
use sqlx::types::Json;

use crate::{
    Commit, LetterLine, Store,
    column::{Sql, column},
    error::Coded,
};

#[derive(Clone)]
pub struct DeadLetter {
    /// The last token of the subject that the work came from.
    pub lane: &'static str,
    pub signature: Option<Signature>,
    pub slot: Option<Slot>,
    pub error: Error,
    pub payload: Bytes,
}

impl DeadLetter {
    /// For sightings of one signature.
    pub fn of(lane: &'static str, sightings: Vec<Sighting>, error: Error) -> Self {
        let (signature, slot) =
            (sightings.first().map(|first| first.signature), sightings.first().and_then(|first| first.slot));
        let payload = Parcel { sightings, blocks: Vec::new() }.encode(BatchId::default());
        Self { lane, signature, slot, error, payload }
    }
}

impl Commit {
    pub async fn insert_dead_letters(&mut self, rows: &[DeadLetter]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        sqlx::query(
            "INSERT INTO ops.dead_letters (lane, signature, slot, error_code, reason, payload)
             SELECT * FROM unnest($1, $2, $3, $4, $5, $6)",
        )
        .bind(column(rows, |row| row.lane))
        .bind(column(rows, |row| row.signature.map(Sql)))
        .bind(column(rows, |row| row.slot.map(Sql)))
        .bind(column(rows, |row| <&str>::from(row.error.code)))
        .bind(column(rows, |row| row.error.message.as_str()))
        .bind(column(rows, |row| &row.payload[..]))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }
}

impl Store {
    /// The oldest open letters, or the oldest of all.
    pub async fn dead_letters(&self, resolved_too: bool, limit: usize) -> Result<Vec<LetterLine>> {
        let lines: Vec<Json<LetterLine>> = sqlx::query_scalar(
            "SELECT to_json(line) FROM (
                 SELECT id, lane, signature, slot, error_code, reason, resolution, created_at FROM ops.dead_letters
                 WHERE $1 OR resolution IS NULL ORDER BY id LIMIT $2
             ) line",
        )
        .bind(resolved_too)
        .bind(i64::try_from(limit).unwrap_or(i64::MAX))
        .fetch_all(&self.pool)
        .await
        .coded()?;
        Ok(lines.into_iter().map(|line| line.0).collect())
    }

    /// The letter `id`, which must exist, or else every open one.
    pub async fn pick_dead_letters(&self, id: Option<i64>) -> Result<Vec<i64>> {
        let query = sqlx::query_scalar(
            "SELECT id FROM ops.dead_letters WHERE coalesce(id = $1, resolution IS NULL) ORDER BY id",
        );
        let ids = query.bind(id).fetch_all(&self.pool).await.coded()?;
        match id {
            Some(id) if ids.is_empty() => Err(Code::NotFound.error(format!("there is no dead letter {id}"))),
            _ => Ok(ids),
        }
    }

    /// The payloads of the lowest of `ids`, ending with the one that reaches `max_bytes`.
    pub async fn dead_letter_payloads(&self, ids: &[i64], max_bytes: i64) -> Result<Vec<(i64, Vec<u8>)>> {
        sqlx::query_as(
            "SELECT id, payload FROM (
                 SELECT id, payload, sum(octet_length(payload)) OVER (ORDER BY id) - octet_length(payload) AS preceding_bytes
                 FROM ops.dead_letters WHERE id = ANY($1)
             ) sized
             WHERE preceding_bytes < $2
             ORDER BY id",
        )
        .bind(ids)
        .bind(max_bytes)
        .fetch_all(&self.pool)
        .await
        .coded()
    }

    /// For letters whose work was sent again, and has its receipt.
    pub async fn remove_dead_letters(&self, ids: &[i64]) -> Result<()> {
        let delete = sqlx::query("DELETE FROM ops.dead_letters WHERE id = ANY($1)");
        delete.bind(ids).execute(&self.pool).await.coded().map(drop)
    }

    /// Returns how many of them were open.
    pub async fn discard_dead_letters(&self, ids: &[i64]) -> Result<u64> {
        let update = sqlx::query(
            "UPDATE ops.dead_letters SET resolution = 'discarded' WHERE id = ANY($1) AND resolution IS NULL",
        );
        Ok(update.bind(ids).execute(&self.pool).await.coded()?.rows_affected())
    }

    /// Closes the letters whose transaction has been stored by some other route. An open one that holds
    /// a document which was refused beside the stored one may still add something, and stays.
    pub async fn settle_dead_letters(&self) -> Result<()> {
        sqlx::query(
            "UPDATE ops.dead_letters SET resolution = 'stored'
             WHERE id = ANY (ARRAY(
                 SELECT d.id FROM ops.dead_letters d
                 WHERE d.resolution IS DISTINCT FROM 'stored'
                   AND (SELECT d.lane = 'signal' OR d.resolution = 'discarded' OR t.created_at > d.created_at
                        FROM raw.transactions t WHERE t.signature = d.signature)
                 FOR UPDATE SKIP LOCKED
             ))",
        )
        .execute(&self.pool)
        .await
        .coded()
        .map(drop)
    }
}
