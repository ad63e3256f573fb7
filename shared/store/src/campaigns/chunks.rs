//! `ops.campaign_chunks`: admitting, holding and completing a campaign's candidates, a chunk at a time.

use std::time::Duration;

use slotkeep_model::{Code, Error, Result};

use crate::{Commit, ProcessorId, Store, TransactionId, error::Coded};

#[derive(sqlx::FromRow)]
pub struct Chunk {
    pub campaign_id: String,
    pub force: bool,
    pub transaction_ids: Vec<TransactionId>,
}

/// The candidates that were neither skipped nor extracted count as failed.
pub struct ChunkOutcome {
    pub skipped: usize,
    pub extracted: usize,
    pub unavailable: usize,
}

impl Store {
    /// Admits the next chunk of the campaign that has waited longest, within its concurrency.
    /// False if no campaign has one to admit.
    pub async fn admit_chunk(&self, processor: ProcessorId) -> Result<bool> {
        let mut commit = self.begin().await?;
        let next: Option<String> = sqlx::query_scalar(
            "SELECT id FROM ops.campaigns
             WHERE state = 'running' AND processor_id = $1 AND NOT selecting AND NOT cancelled AND retry_at <= now()
               AND chunks_admitted < chunks AND chunks_in_flight < (request ->> 'concurrency')::bigint
             ORDER BY updated_at LIMIT 1 FOR UPDATE",
        )
        .bind(processor.id)
        .fetch_optional(commit.connection())
        .await
        .coded()?;
        if let Some(id) = &next {
            sqlx::query(
                "UPDATE ops.campaigns
                 SET started = started + (
                         SELECT cardinality(transaction_ids) FROM ops.campaign_chunks
                         WHERE campaign_id = id AND number = chunks_admitted
                     ),
                     chunks_admitted = chunks_admitted + 1, chunks_in_flight = chunks_in_flight + 1,
                     announced = false, updated_at = now()
                 WHERE id = $1",
            )
            .bind(id)
            .execute(commit.connection())
            .await
            .coded()?;
        }
        commit.finish().await?;
        Ok(next.is_some())
    }

    /// For `pause`, none of the campaign's chunks is admitted or taken.
    pub async fn postpone_campaign(&self, id: &str, pause: Duration, outage: &Error) -> Result<()> {
        sqlx::query(
            "UPDATE ops.campaigns SET retry_at = now() + $2 * interval '1 second', archive_outage = $3 WHERE id = $1",
        )
        .bind(id)
        .bind(pause.as_secs_f64())
        .bind(&outage.message)
        .execute(&self.pool)
        .await
        .coded()
        .map(drop)
    }

    /// Why the oldest of the campaigns that wait for an archive does so.
    pub async fn campaign_outage(&self, processor: ProcessorId) -> Result<Option<Error>> {
        let waiting: Option<(String, String)> = sqlx::query_as(
            "SELECT id, archive_outage FROM ops.campaigns
             WHERE state = 'running' AND processor_id = $1 AND archive_outage IS NOT NULL
             ORDER BY created_at LIMIT 1",
        )
        .bind(processor.id)
        .fetch_optional(&self.pool)
        .await
        .coded()?;
        Ok(waiting.map(|(id, why)| Code::ArchiveUnavailable.error(format!("campaign {id} waits: {why}"))))
    }
}

impl Commit {
    /// Takes an admitted chunk that nobody holds. It comes back, still admitted, if this commit does not finish.
    pub async fn take_chunk(&mut self, processor: ProcessorId) -> Result<Option<Chunk>> {
        sqlx::query_as(
            "WITH free AS MATERIALIZED (
                 SELECT c.id, k.number, (c.request ->> 'force')::boolean AS force
                 FROM ops.campaigns c
                 CROSS JOIN LATERAL (
                     SELECT number FROM ops.campaign_chunks
                     WHERE campaign_id = c.id AND number < c.chunks_admitted
                     ORDER BY number LIMIT 1 FOR UPDATE SKIP LOCKED
                 ) k
                 WHERE c.state = 'running' AND c.processor_id = $1 AND NOT c.cancelled AND c.chunks_in_flight > 0
                   AND c.retry_at <= now()
                 LIMIT 1
             )
             DELETE FROM ops.campaign_chunks k USING free
             WHERE k.campaign_id = free.id AND k.number = free.number
             RETURNING k.campaign_id, free.force, k.transaction_ids",
        )
        .bind(processor.id)
        .fetch_optional(self.connection())
        .await
        .coded()
    }

    pub async fn complete_chunk(&mut self, chunk: &Chunk, outcome: ChunkOutcome) -> Result<()> {
        let count = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        sqlx::query(
            "UPDATE ops.campaigns
             SET skipped = skipped + $3, extracted = extracted + $4, failed = failed + $2 - $3 - $4,
                 unavailable = unavailable + $5, chunks_in_flight = chunks_in_flight - 1, archive_outage = NULL,
                 announced = false, updated_at = now()
             WHERE id = $1",
        )
        .bind(&chunk.campaign_id)
        .bind(count(chunk.transaction_ids.len()))
        .bind(count(outcome.skipped))
        .bind(count(outcome.extracted))
        .bind(count(outcome.unavailable))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Gives up the admitted chunks of cancelled campaigns that nobody holds.
    pub async fn abandon_cancelled_chunks(&mut self) -> Result<()> {
        sqlx::query(
            "WITH stopping AS MATERIALIZED (
                 SELECT id, chunks_admitted FROM ops.campaigns
                 WHERE state = 'running' AND cancelled AND chunks_in_flight > 0
                 FOR UPDATE SKIP LOCKED
             ),
             free AS MATERIALIZED (
                 SELECT stopping.id, k.number
                 FROM stopping
                 CROSS JOIN LATERAL (
                     SELECT number FROM ops.campaign_chunks
                     WHERE campaign_id = stopping.id AND number < stopping.chunks_admitted
                     FOR UPDATE SKIP LOCKED
                 ) k
             ),
             abandoned AS (
                 DELETE FROM ops.campaign_chunks k USING free
                 WHERE k.campaign_id = free.id AND k.number = free.number
                 RETURNING k.campaign_id, cardinality(k.transaction_ids) AS candidates
             )
             UPDATE ops.campaigns c
             SET cancelled_candidates = c.cancelled_candidates + total.candidates,
                 chunks_in_flight = c.chunks_in_flight - total.chunks, announced = false, updated_at = now()
             FROM (SELECT campaign_id, sum(candidates) AS candidates, count(*) AS chunks FROM abandoned GROUP BY 1) total
             WHERE c.id = total.campaign_id",
        )
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }
}
