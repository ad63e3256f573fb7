//! The tables behind `raw.observations`.

use std::collections::BTreeMap;

use slotkeep_model::{
    Code, Result, Slot,
    observation::{Outcome, Sighting},
};
use sqlx::{AssertSqlSafe, Postgres, SqlSafeStr, postgres::PgArguments, query::Query};
use uuid::Uuid;

use crate::{
    Commit, TransactionId,
    column::{Sql, column, integer},
    error::Coded,
};

/// What a sighting meant to the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Inserted,
    AlreadyPresent,
    Enriched,
    Conflict,
    Missing,
    Error,
}

pub struct Observation<'a> {
    pub sighting: &'a Sighting,
    pub status: Status,
    pub transaction_id: Option<TransactionId>,
    /// The stored transaction's slot when the sighting agrees with it, else the sighting's own.
    pub slot: Option<Slot>,
}

impl Observation<'_> {
    fn error(&self) -> Option<(&str, &str)> {
        match (&self.sighting.outcome, self.status) {
            (Some(Outcome::Failure(failure)), _) => Some((&failure.code, &failure.message)),
            (_, Status::Conflict) => Some((Code::ContentConflict.into(), "see raw.conflicts")),
            _ => None,
        }
    }
}

type Statement<'q> = Query<'q, Postgres, PgArguments>;

/// Binds `$1` to `$10`, the columns that both tables have.
fn with_shared_columns<'q>(sql: impl SqlSafeStr, rows: &[Observation<'_>]) -> Statement<'q> {
    sqlx::query(sql)
        .bind(column(rows, |row| Uuid::from_bytes(row.sighting.key)))
        .bind(column(rows, |row| row.transaction_id))
        .bind(column(rows, |row| row.slot.map(Sql)))
        .bind(column(rows, |row| row.sighting.witness.id()))
        .bind(column(rows, |row| row.sighting.detected_at.map(Sql)))
        .bind(column(rows, |row| Sql(row.sighting.received_at)))
        .bind(column(rows, |row| row.sighting.normalized_at.map(Sql)))
        .bind(column(rows, |row| row.sighting.payload.map(|payload| integer(payload.size_bytes))))
        .bind(column(rows, |row| row.sighting.payload.as_ref().map(|payload| &payload.hash[..])))
        .bind(column(rows, |row| <&str>::from(row.status)))
}

impl Commit {
    /// Adds the observations whose key is new, and returns how many those were.
    pub async fn insert_observations(&mut self, mut rows: Vec<Observation<'_>>) -> Result<u64> {
        // Stable, so that of two with one key the earlier is kept.
        rows.sort_by_key(|row| (row.slot, row.transaction_id, row.sighting.key));
        self.insert_provenances(&rows).await?;
        let (matched, unmatched): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| {
            matches!(row.status, Status::Inserted | Status::AlreadyPresent | Status::Enriched)
        });
        let mut inserted = 0;
        if !matched.is_empty() {
            // The first sighting of a transaction can repeat no other, and looking for one takes time.
            let all_first = matched.iter().all(|row| row.status == Status::Inserted);
            let unless_there = if all_first { "" } else { "ON CONFLICT DO NOTHING" };
            let sql = format!(
                "INSERT INTO raw.matched_observations (
                     observation_key, transaction_id, slot, provenance_id, detected_at, received_at, normalized_at,
                     payload_size_bytes, source_payload_hash, status)
                 SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7),
                        unnest($8), unnest($9), unnest($10)
                 {unless_there}"
            );
            let statement = with_shared_columns(AssertSqlSafe(sql), &matched);
            inserted += statement.execute(self.connection()).await.coded()?.rows_affected();
        }
        if !unmatched.is_empty() {
            let statement = with_shared_columns(
                "INSERT INTO raw.unmatched_observations (
                     observation_key, transaction_id, slot, provenance_id, detected_at, received_at, normalized_at,
                     payload_size_bytes, source_payload_hash, status, signature, error_code, error_message)
                 SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)
                 ON CONFLICT DO NOTHING",
                &unmatched,
            )
            .bind(column(&unmatched, |row| Sql(row.sighting.signature)))
            .bind(column(&unmatched, |row| row.error().map(|(code, _)| code)))
            .bind(column(&unmatched, |row| row.error().map(|(_, message)| message)));
            inserted += statement.execute(self.connection()).await.coded()?.rows_affected();
        }
        Ok(inserted)
    }

    async fn insert_provenances(&mut self, rows: &[Observation<'_>]) -> Result<()> {
        let mut provenances = BTreeMap::new();
        for row in rows {
            provenances.insert(row.sighting.witness.id(), row.sighting.witness.provenance());
        }
        for (id, provenance) in provenances {
            sqlx::query(
                "INSERT INTO raw.provenances (
                     id, provider, endpoint_code, protocol, acquisition_method, origin, commitment,
                     capture_session_id, filter_code)
                 VALUES ($1, $2, $3, $4, $5, $6, nullif($7, ''), $8, nullif($9, ''))
                 ON CONFLICT DO NOTHING",
            )
            .bind(id)
            .bind(&provenance.provider)
            .bind(&provenance.endpoint_code)
            .bind(&provenance.protocol)
            .bind(&provenance.acquisition_method)
            .bind(&provenance.origin)
            .bind(&provenance.commitment)
            .bind(Uuid::from_slice(&provenance.capture_session_id).ok())
            .bind(&provenance.filter_code)
            .execute(self.connection())
            .await
            .coded()?;
        }
        Ok(())
    }
}
