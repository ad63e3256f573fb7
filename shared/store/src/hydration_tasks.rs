//! `ops.hydration_tasks`: signals whose transactions are still to be fetched.

use std::time::Duration;

use slotkeep_model::{
    Result, Signature, Slot,
    observation::Sighting,
    parcel::{BatchId, Parcel},
};
use sqlx::{FromRow, Row, postgres::PgRow};
use uuid::Uuid;

use crate::{
    Commit, DeadLetter, Store,
    column::{Sql, column},
    error::Coded,
};

/// A claimed task.
#[derive(Clone, Debug)]
pub struct Task {
    pub id: i64,
    pub signature: Signature,
    pub slot: Option<Slot>,
    pub signals: Vec<Sighting>,
    /// This one included.
    pub attempts: u32,
    pub by_block: bool,
    pub tried: Vec<String>,
    pub age: Duration,
    pub traceparent: Option<String>,
}

impl FromRow<'_, PgRow> for Task {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let mut signals = Vec::new();
        for encoded in row.try_get::<Vec<Vec<u8>>, _>("signals")? {
            let (_, parcel) =
                Parcel::decode(encoded.into()).map_err(|error| sqlx::Error::Decode(error.into()))?;
            signals.extend(parcel.sightings);
        }
        Ok(Self {
            id: row.try_get("id")?,
            signature: row.try_get::<Sql<Signature>, _>("signature")?.0,
            slot: row.try_get::<Option<Sql<Slot>>, _>("slot")?.map(|slot| slot.0),
            signals,
            attempts: row.try_get::<i32, _>("attempts")?.unsigned_abs(),
            by_block: row.try_get("by_block")?,
            tried: row.try_get("tried")?,
            age: Duration::try_from_secs_f64(row.try_get("age")?).unwrap_or_default(),
            traceparent: row.try_get("traceparent")?,
        })
    }
}

/// How an attempt ended. The task carries its new `by_block` and `tried`.
pub struct Settlement {
    pub task: Task,
    /// Whether each of the task's signals has reached its end, and is to be forgotten.
    pub finished: Vec<bool>,
    pub retry_in: Duration,
    pub stays_live: bool,
    /// For the signals that were given up.
    pub dead_letter: Option<DeadLetter>,
}

/// The tasks that one fetcher takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskLane {
    Live,
    /// Retries, repair, and what jobs that are not running have left.
    Background,
    /// Those of the job with this session.
    Job(Uuid),
}

/// Claims `$2` due tasks of a lane in the given order, and up to `$3` more that share their slots
/// and so may share a block.
macro_rules! claim {
    ($lane:literal, $order:literal) => {
        concat!(
            "WITH first AS (
                 SELECT id, slot, by_block FROM ops.hydration_tasks
                 WHERE due_at <= now() AND ",
            $lane,
            " ORDER BY ",
            $order,
            " LIMIT $2 FOR UPDATE SKIP LOCKED
             ),
             same_slot AS (
                 SELECT id FROM ops.hydration_tasks
                 WHERE slot = ANY (ARRAY(SELECT DISTINCT slot FROM first WHERE NOT by_block))
                   AND due_at <= now() AND NOT by_block AND ",
            $lane,
            " LIMIT $3 FOR UPDATE SKIP LOCKED
             )
             UPDATE ops.hydration_tasks
             SET attempts = attempts + 1, due_at = now() + $4 * interval '1 second'
             WHERE id = ANY (ARRAY(SELECT id FROM first UNION SELECT id FROM same_slot))
             RETURNING *, extract(epoch FROM now() - created_at)::float8 AS age"
        )
    };
}

/// More than a block holds.
const MAX_SAME_SLOT: i64 = 5000;

impl Commit {
    /// A backfill takes over any task that it meets: it waits for the outcome, and may have other endpoints.
    /// It cuts a long back-off short, but not a claim.
    pub async fn add_signals(&mut self, signals: &[Sighting], traceparent: Option<&str>) -> Result<()> {
        let encode = |signal: &Sighting| {
            Parcel { sightings: vec![signal.clone()], blocks: Vec::new() }.encode(BatchId::default()).to_vec()
        };
        sqlx::query(
            "INSERT INTO ops.hydration_tasks AS t (signature, slot, signals, is_live, job, traceparent)
             SELECT signature, slot, array_agg(signal), bool_or(is_live) AND count(job) = 0,
                    (array_agg(job) FILTER (WHERE job IS NOT NULL))[1], $6
             FROM unnest($1, $2, $3, $4, $5) AS arrived (signature, slot, signal, is_live, job)
             GROUP BY signature, slot
             ORDER BY signature, slot
             ON CONFLICT (signature, slot) DO UPDATE
             SET signals = t.signals || excluded.signals,
                 job = coalesce(excluded.job, t.job),
                 is_live = t.is_live AND excluded.job IS NULL,
                 due_at = CASE WHEN excluded.job IS NULL THEN t.due_at
                               ELSE least(t.due_at, now() + interval '10 seconds') END",
        )
        .bind(column(signals, |signal| Sql(signal.signature)))
        .bind(column(signals, |signal| signal.slot.map(Sql)))
        .bind(column(signals, encode))
        .bind(column(signals, |signal| signal.witness.is_live()))
        .bind(column(signals, |signal| signal.witness.backfill_session()))
        .bind(traceparent)
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Live tasks are taken newest first, so that no backlog stands in front of the tip.
    pub async fn claim_tasks(&mut self, lane: TaskLane, count: usize, term: Duration) -> Result<Vec<Task>> {
        let (sql, job) = match lane {
            TaskLane::Live => (claim!("is_live", "slot DESC"), None),
            TaskLane::Background => (
                claim!(
                    "NOT is_live AND (job IS NULL OR job <> ALL (ARRAY(SELECT session FROM ops.running_jobs)))",
                    "due_at"
                ),
                None,
            ),
            TaskLane::Job(session) => (claim!("NOT is_live AND job = $1", "due_at"), Some(session)),
        };
        sqlx::query_as(sql)
            .bind(job)
            .bind(i64::try_from(count).unwrap_or(i64::MAX))
            .bind(MAX_SAME_SLOT)
            .bind(term.as_secs_f64())
            .fetch_all(self.connection())
            .await
            .coded()
    }

    /// Settles the tasks that are still ours, and returns how many left a dead letter.
    /// Signals that joined a task meanwhile stay.
    pub async fn settle_tasks(&mut self, rows: &[&Settlement]) -> Result<usize> {
        let finished =
            |row: &&Settlement| row.finished.iter().map(|done| u8::from(*done)).collect::<Vec<u8>>();
        // In the order of `add_signals`, so that the two cannot deadlock.
        sqlx::query("SELECT FROM ops.hydration_tasks WHERE id = ANY($1) ORDER BY signature, slot FOR UPDATE")
            .bind(column(rows, |row| row.task.id))
            .execute(self.connection())
            .await
            .coded()?;
        let ours: Vec<i64> = sqlx::query_scalar(
            "WITH ours AS (
                 SELECT s.*, ARRAY(
                            SELECT signal FROM unnest(t.signals) WITH ORDINALITY AS each (signal, n)
                            WHERE CASE WHEN n > length(s.finished) THEN true ELSE get_byte(s.finished, n::integer - 1) = 0 END
                            ORDER BY n
                        ) AS remaining
                 FROM unnest($1, $2, $3, $4, $5, $6, $7) AS s (id, attempts, finished, retry_in, stays_live, by_block, tried)
                 JOIN ops.hydration_tasks t ON t.id = s.id AND t.attempts = s.attempts
             ),
             emptied AS (
                 DELETE FROM ops.hydration_tasks t USING ours WHERE t.id = ours.id AND ours.remaining = '{}'
             ),
             postponed AS (
                 UPDATE ops.hydration_tasks t
                 SET signals = ours.remaining, due_at = now() + ours.retry_in * interval '1 second',
                     is_live = t.is_live AND ours.stays_live, by_block = ours.by_block,
                     tried = string_to_array(ours.tried, ' ')
                 FROM ours
                 WHERE t.id = ours.id AND ours.remaining <> '{}'
             )
             SELECT id FROM ours",
        )
        .bind(column(rows, |row| row.task.id))
        .bind(column(rows, |row| i64::from(row.task.attempts)))
        .bind(column(rows, finished))
        .bind(column(rows, |row| row.retry_in.as_secs_f64()))
        .bind(column(rows, |row| row.stays_live))
        .bind(column(rows, |row| row.task.by_block))
        .bind(column(rows, |row| row.task.tried.join(" ")))
        .fetch_all(self.connection())
        .await
        .coded()?;
        let given_up =
            rows.iter().filter_map(|row| row.dead_letter.clone().filter(|_| ours.contains(&row.task.id)));
        let dead_letters: Vec<_> = given_up.collect();
        self.insert_dead_letters(&dead_letters).await?;
        Ok(dead_letters.len())
    }
}

impl Store {
    /// Whether at least `limit` tasks wait behind live work.
    pub async fn has_background_tasks(&self, limit: u32) -> Result<bool> {
        sqlx::query_scalar(
            "SELECT count(*) >= $1 FROM (SELECT FROM ops.hydration_tasks WHERE NOT is_live AND job IS NULL LIMIT $1) t",
        )
        .bind(i64::from(limit))
        .fetch_one(&self.pool)
        .await
        .coded()
    }

    /// Makes the claims, each an id and its attempt, end `term` from now; a zero term releases them.
    pub async fn renew_tasks(&self, claims: &[(i64, u32)], term: Duration) -> Result<()> {
        sqlx::query(
            "UPDATE ops.hydration_tasks SET due_at = now() + $3 * interval '1 second'
             WHERE id IN (SELECT t.id FROM ops.hydration_tasks t
                          JOIN unnest($1, $2) AS claim (id, attempts) USING (id, attempts)
                          ORDER BY t.signature, t.slot FOR UPDATE OF t)",
        )
        .bind(column(claims, |(id, _)| *id))
        .bind(column(claims, |(_, attempts)| i64::from(*attempts)))
        .bind(term.as_secs_f64())
        .execute(&self.pool)
        .await
        .coded()
        .map(drop)
    }
}
