//! `ops.jobs`: backfills, run by their own command or handed to the hydration services.

use std::{collections::BTreeSet, fmt, ops::RangeInclusive};

use serde::Serialize;
use sha2::{Digest, Sha256};
use slotkeep_model::{Address, Result, Signature, Slot, SlotSet, observation::Time};
use sqlx::{FromRow, Row, postgres::PgRow, types::Json};
use uuid::Uuid;

use crate::{
    FilterId, Store, Tally,
    column::{Sql, column},
    error::Coded,
};

pub type JobId = i64;

/// Either `signatures`, or the slots that all the other fields allow.
#[derive(Clone, Debug, Default)]
pub struct JobRequest {
    /// Empty for every transaction.
    pub addresses: BTreeSet<Address>,
    pub slots: Option<RangeInclusive<Slot>>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub signatures: Vec<Signature>,
    /// Whether covered slots are fetched again.
    pub is_forced: bool,
}

impl JobRequest {
    /// The same for the same request, so that asking again continues a job.
    fn session(&self, endpoint_code: Option<&str>) -> Uuid {
        let mut hash =
            Sha256::new_with_prefix(format!("slotkeep.job.v1 {self} {}", endpoint_code.unwrap_or("")));
        self.signatures.iter().for_each(|signature| hash.update(signature.0));
        // A single address is in the description.
        self.addresses.iter().filter(|_| self.addresses.len() > 1).for_each(|address| hash.update(address.0));
        let digest = hash.finalize();
        Uuid::from_bytes(std::array::from_fn(|i| digest[i]))
    }
}

impl fmt::Display for JobRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let utc = |time: Time| jiff::Timestamp::from_second(time.seconds()).unwrap_or(jiff::Timestamp::MAX);
        let parts = [
            self.addresses.first().map(|first| match self.addresses.len() - 1 {
                0 => format!("address {first}"),
                others => format!("address {first} and {others} more"),
            }),
            self.slots.clone().map(|slots| format!("slots {}", SlotSet::from(slots))),
            self.since.map(|time| format!("since {}", utc(time))),
            self.until.map(|time| format!("until {}", utc(time))),
            (!self.signatures.is_empty()).then(|| format!("{} signatures", self.signatures.len())),
            self.is_forced.then(|| "forced".into()),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    /// The capture session of its observations. It also names its lease, and marks its hydration tasks.
    pub session: Uuid,
    /// `None` when its own command runs it.
    pub endpoint_code: Option<String>,
    pub request: JobRequest,
    /// What its earlier runs stored.
    pub earlier_counts: Tally,
    /// Whether it has finished before, and lists that result.
    pub has_result: bool,
}

impl Job {
    pub fn lease_name(&self) -> String {
        format!("job.{}", self.session)
    }
}

impl FromRow<'_, PgRow> for Job {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let slot = |name| row.try_get::<Option<Sql<Slot>>, _>(name).map(|slot| slot.map(|slot| slot.0));
        let time = |name| row.try_get::<Option<Sql<Time>>, _>(name).map(|time| time.map(|time| time.0));
        let request = JobRequest {
            addresses: row
                .try_get::<Vec<Sql<Address>>, _>("addresses")?
                .iter()
                .map(|address| address.0)
                .collect(),
            is_forced: row.try_get("is_forced")?,
            slots: slot("first_slot")?.zip(slot("last_slot")?).map(|(first, last)| first..=last),
            since: time("since")?,
            until: time("until")?,
            signatures: column(&row.try_get::<Vec<Sql<Signature>>, _>("signatures")?, |signature| {
                signature.0
            }),
        };
        let (id, session) = (row.try_get("id")?, row.try_get("session")?);
        let Json(earlier_counts) = row.try_get("counts")?;
        Ok(Self {
            id,
            session,
            endpoint_code: row.try_get("endpoint_code")?,
            request,
            earlier_counts,
            has_result: row.try_get("has_result")?,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobState {
    /// Handed over, and no hydration service has it in hand.
    Waiting,
    Running,
    /// Its command ended before it did.
    Interrupted,
    Finished,
    /// It ended with gaps, conflicts or failures.
    Incomplete,
    Cancelled,
}

#[derive(Debug, Serialize, FromRow)]
pub struct JobSummary {
    pub id: JobId,
    #[sqlx(try_from = "String")]
    pub state: JobState,
    pub endpoint_code: Option<String>,
    pub description: String,
    pub done: i64,
    pub total: i64,
    pub note: Option<String>,
}

impl TryFrom<String> for JobState {
    type Error = strum::ParseError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl Store {
    /// Opens the job for `request`, and tells whether an earlier run of it was cut short.
    pub async fn submit_job(
        &self,
        request: JobRequest,
        endpoint_code: Option<String>,
    ) -> Result<(Job, bool)> {
        let session = request.session(endpoint_code.as_deref());
        // A command that runs its own job has the list at hand.
        let listed = if endpoint_code.is_some() { &request.signatures[..] } else { &[] };
        // A forced job that has ended starts again: it withdraws the claims on slots that it does not yet have.
        let (id, was_open, Json(earlier_counts), has_result) = sqlx::query_as(
            "INSERT INTO ops.jobs AS j
                 (session, endpoint_code, description, addresses, first_slot, last_slot, since, until, signatures, is_forced)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
             ON CONFLICT (session) DO UPDATE
             SET ending = NULL, note = CASE WHEN j.ending = 'finished' THEN j.note END,
                 slots = CASE WHEN j.is_forced AND j.ending IS NOT NULL THEN '{}' ELSE j.slots END
             RETURNING id, EXISTS (SELECT FROM ops.jobs WHERE session = $1 AND ending IS NULL), counts, note IS NOT NULL",
        )
        .bind(session)
        .bind(&endpoint_code)
        .bind(request.to_string())
        .bind(request.addresses.iter().copied().map(Sql).collect::<Vec<_>>())
        .bind(request.slots.as_ref().map(|slots| Sql(*slots.start())))
        .bind(request.slots.as_ref().map(|slots| Sql(*slots.end())))
        .bind(request.since.map(Sql))
        .bind(request.until.map(Sql))
        .bind(column(listed, |signature| Sql(*signature)))
        .bind(request.is_forced)
        .fetch_one(&self.pool)
        .await
        .coded()?;
        Ok((Job { id, session, endpoint_code, request, earlier_counts, has_result }, was_open))
    }

    /// The oldest job that waits for a service with one of these endpoints.
    pub async fn waiting_job(&self, endpoint_codes: &[String]) -> Result<Option<Job>> {
        sqlx::query_as(
            "SELECT id, session, endpoint_code, addresses, first_slot, last_slot, since, until, signatures, is_forced, counts,
                    note IS NOT NULL AS has_result
             FROM ops.jobs
             WHERE ending IS NULL AND endpoint_code = ANY($1) AND session NOT IN (SELECT session FROM ops.running_jobs)
             ORDER BY id LIMIT 1",
        )
        .bind(endpoint_codes)
        .fetch_optional(&self.pool)
        .await
        .coded()
    }

    /// Makes `slots` wanted by `filters` on the job's behalf, unless it was cancelled first. A forced job
    /// withdraws their claims on those of `slots` that it has not asked for before.
    pub async fn want_for_job(&self, job: &Job, filters: &[FilterId], slots: &SlotSet) -> Result<()> {
        let mut commit = self.begin().await?;
        let earlier: Option<Sql<SlotSet>> = sqlx::query_scalar(
            "UPDATE ops.jobs j SET filter_ids = $2, slots = j.slots + int8multirange(VARIADIC $3)
             FROM ops.jobs earlier
             WHERE j.id = $1 AND earlier.id = $1 AND j.ending IS DISTINCT FROM 'cancelled'
             RETURNING ops.ranges(earlier.slots)",
        )
        .bind(job.id)
        .bind(filters)
        .bind(Sql(slots.clone()))
        .fetch_optional(commit.connection())
        .await
        .coded()?;
        let Some(Sql(earlier)) = earlier else { return Ok(()) };
        commit.lock_filters(filters).await?;
        sqlx::query(
            "UPDATE ops.filters SET wanted = wanted + int8multirange(VARIADIC $2) WHERE id = ANY($1)",
        )
        .bind(filters)
        .bind(Sql(slots.clone()))
        .execute(commit.connection())
        .await
        .coded()?;
        if job.request.is_forced {
            commit.withdraw_claims(Some(filters), &(slots - &earlier)).await?;
        }
        commit.forget_failures(filters, slots).await?;
        commit.finish().await
    }

    /// Takes over the hydration tasks that its earlier runs left, and those of stopped jobs within `slots`.
    pub async fn adopt_tasks(&self, job: &Job, slots: &SlotSet) -> Result<()> {
        sqlx::query(
            "UPDATE ops.hydration_tasks SET job = $1, due_at = now()
             WHERE id IN (SELECT id FROM ops.hydration_tasks
                          WHERE job = $1
                             OR (job IS NOT NULL AND int8multirange(VARIADIC $2) @> slot
                                 AND job NOT IN (SELECT session FROM ops.running_jobs))
                          ORDER BY signature, slot FOR UPDATE)",
        )
        .bind(job.session)
        .bind(Sql(slots.clone()))
        .execute(&self.pool)
        .await
        .coded()
        .map(drop)
    }

    pub async fn count_job_tasks(&self, job: &Job) -> Result<u64> {
        let count =
            sqlx::query_scalar("SELECT count(*) FROM ops.hydration_tasks WHERE job = $1").bind(job.session);
        count.fetch_one(&self.pool).await.coded().map(i64::unsigned_abs)
    }

    /// Returns whether the job has been cancelled. `counts` include those of its earlier runs.
    pub async fn note_job_progress(&self, job: &Job, done: u64, total: u64, counts: Tally) -> Result<bool> {
        sqlx::query_scalar(
            "UPDATE ops.jobs SET done = $2, total = $3, counts = $4 WHERE id = $1
             RETURNING ending IS NOT DISTINCT FROM 'cancelled'",
        )
        .bind(job.id)
        .bind(i64::try_from(done).unwrap_or(i64::MAX))
        .bind(i64::try_from(total).unwrap_or(i64::MAX))
        .bind(Json(counts))
        .fetch_one(&self.pool)
        .await
        .coded()
    }

    /// With no `note`, the job keeps the one that it has.
    pub async fn end_job(&self, job: &Job, ending: JobState, note: Option<&str>) -> Result<()> {
        sqlx::query(
            "UPDATE ops.jobs SET ending = coalesce(ending, $2), note = coalesce($3, note) WHERE id = $1",
        )
        .bind(job.id)
        .bind(ending.to_string())
        .bind(note)
        .execute(&self.pool)
        .await
        .coded()
        .map(drop)
    }

    /// Undoes the submission of a request that was refused before it began: a new job is removed, and one that
    /// had finished is finished again. Returns `false` for any other job.
    pub async fn revert_job_submission(&self, job: &Job) -> Result<bool> {
        sqlx::query_scalar(
            "WITH removed AS (
                 DELETE FROM ops.jobs WHERE id = $1 AND isempty(slots) AND total = 0 AND note IS NULL RETURNING id
             ),
             restored AS (
                 UPDATE ops.jobs SET ending = coalesce(ending, 'finished') WHERE id = $1 AND note IS NOT NULL RETURNING id
             )
             SELECT EXISTS (SELECT FROM removed UNION ALL SELECT FROM restored)",
        )
        .bind(job.id)
        .fetch_one(&self.pool)
        .await
        .coded()
    }

    /// Stops a job that has not finished. The slots that it alone asked for and did not list are no
    /// longer wanted. Returns whether there was such a job.
    pub async fn cancel_job(&self, id: JobId) -> Result<bool> {
        sqlx::query_scalar(
            "WITH job AS (
                 UPDATE ops.jobs SET ending = 'cancelled' WHERE id = $1 AND ending IS DISTINCT FROM 'finished'
                 RETURNING filter_ids, slots
             ),
             withdrawn AS (
                 UPDATE ops.filters f
                 SET wanted = wanted - (job.slots * multirange(int8range(NULL, live_from)) - listed - (
                     SELECT coalesce(range_agg(other.slots), '{}') FROM ops.jobs other
                     WHERE f.id = ANY (other.filter_ids) AND other.id <> $1 AND other.ending IS DISTINCT FROM 'cancelled'
                 ))
                 FROM job
                 WHERE f.id = ANY (job.filter_ids)
             )
             SELECT EXISTS (SELECT FROM job)",
        )
        .bind(id)
        .fetch_one(&self.pool)
        .await
        .coded()
    }

    pub async fn jobs(&self) -> Result<Vec<JobSummary>> {
        sqlx::query_as(
            "SELECT id, endpoint_code, description, done, total, note,
                    CASE WHEN ending IS NOT NULL THEN ending
                         WHEN session IN (SELECT session FROM ops.running_jobs) THEN 'running'
                         WHEN endpoint_code IS NULL THEN 'interrupted'
                         ELSE 'waiting' END AS state
             FROM ops.jobs ORDER BY id",
        )
        .fetch_all(&self.pool)
        .await
        .coded()
    }
}
