//! `ops.campaigns`: accepting, cancelling, ending and announcing. Nothing here is particular to one stage.
//!
//! Whoever holds a campaign's row waits for no other lock, so it can be taken last in any commit.

mod candidates;
mod chunks;
mod lists;

pub use chunks::{Chunk, ChunkOutcome};
use slotkeep_model::{
    Result,
    proto::ReplayRequest,
    replay::{CampaignId, Event, Rejection, Request},
};
use sqlx::types::Json;

use crate::{Commit, ProcessorId, Store, error::Coded};

#[derive(sqlx::FromRow)]
pub struct Campaign {
    #[sqlx(json)]
    pub event: Event,
    request: Option<Json<ReplayRequest>>,
    pub ever_announced: bool,
    next_slot: Option<i64>,
    last_slot: Option<i64>,
}

macro_rules! select_campaign {
    ($rest:literal) => {
        concat!(
            "SELECT to_jsonb(c) AS event, request, ever_announced, next_slot, last_slot FROM ops.campaigns c ",
            $rest
        )
    };
}

impl Campaign {
    pub fn is_for(&self, request: &Request) -> bool {
        self.request.as_ref().is_some_and(|stored| stored.0 == request.message())
    }
}

impl Store {
    pub async fn campaign(&self, id: &CampaignId) -> Result<Option<Campaign>> {
        let query = sqlx::query_as(select_campaign!("WHERE id = $1")).bind(id.as_str());
        query.fetch_optional(&self.pool).await.coded()
    }

    /// Records the rejection unless its id is taken, and says whether it did.
    pub async fn reject_campaign(&self, processor: ProcessorId, rejection: &Rejection) -> Result<bool> {
        let inserted = sqlx::query(
            "INSERT INTO ops.campaigns (id, processor_id, state, reason, ended_at)
             VALUES ($1, $2, 'rejected', $3, now())
             ON CONFLICT DO NOTHING",
        )
        .bind(rejection.id.as_str())
        .bind(processor.id)
        .bind(&rejection.reason)
        .execute(&self.pool)
        .await
        .coded()?;
        Ok(inserted.rows_affected() > 0)
    }

    /// Asks a running campaign to stop; one that has ended is only announced again. False if there is none.
    pub async fn cancel_campaign(&self, id: &CampaignId) -> Result<bool> {
        let updated = sqlx::query(
            "UPDATE ops.campaigns SET cancelled = cancelled OR state = 'running', announced = false WHERE id = $1",
        )
        .bind(id.as_str())
        .execute(&self.pool)
        .await
        .coded()?;
        Ok(updated.rows_affected() > 0)
    }

    pub async fn has_running_campaigns(&self, processor: ProcessorId) -> Result<bool> {
        sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM ops.campaigns WHERE state = 'running' AND processor_id = $1)",
        )
        .bind(processor.id)
        .fetch_one(&self.pool)
        .await
        .coded()
    }

    pub async fn unannounced_campaigns(&self) -> Result<Vec<String>> {
        let query = sqlx::query_scalar("SELECT id FROM ops.campaigns WHERE NOT announced LIMIT 256");
        query.fetch_all(&self.pool).await.coded()
    }
}

impl Commit {
    /// Makes the campaign, or has it announced again if it exists. False if the id is another request's.
    pub async fn accept_campaign(&mut self, processor: ProcessorId, request: &Request) -> Result<bool> {
        let slots = candidates::slots(&request.mode);
        let accepted = sqlx::query(
            "INSERT INTO ops.campaigns AS c (id, processor_id, request, state, next_slot, last_slot)
             VALUES ($1, $2, jsonb_strip_nulls($3), 'running',
                     $4, least($5, (SELECT coalesce(max(slot), 0) FROM raw.transactions)))
             ON CONFLICT (id) DO UPDATE SET announced = false WHERE c.request = excluded.request",
        )
        .bind(request.id.as_str())
        .bind(processor.id)
        .bind(Json(request.message()))
        .bind(slots.start().signed())
        .bind(slots.end().signed())
        .execute(self.connection())
        .await
        .coded()?;
        Ok(accepted.rows_affected() > 0)
    }

    /// Locks the campaign that has waited longest for more candidates to be selected.
    pub async fn lock_selecting_campaign(&mut self, processor: ProcessorId) -> Result<Option<Campaign>> {
        sqlx::query_as(select_campaign!(
            "WHERE state = 'running' AND selecting AND processor_id = $1
             ORDER BY updated_at LIMIT 1 FOR UPDATE SKIP LOCKED"
        ))
        .bind(processor.id)
        .fetch_optional(self.connection())
        .await
        .coded()
    }

    /// Ends the campaigns that have no chunk in flight and will admit none, and says whether there were any.
    pub async fn end_campaigns(&mut self) -> Result<bool> {
        let ended = sqlx::query(
            "WITH ended AS (
                 UPDATE ops.campaigns
                 SET state = CASE WHEN cancelled THEN 'cancelled' ELSE 'finished' END,
                     not_started = selected - started, announced = false, updated_at = now(), ended_at = now()
                 WHERE id = ANY (ARRAY(
                     SELECT id FROM ops.campaigns
                     WHERE state = 'running' AND NOT selecting AND chunks_in_flight = 0
                       AND (cancelled OR chunks_admitted = chunks)
                     FOR UPDATE SKIP LOCKED
                 ))
                 RETURNING id
             ),
             never_admitted AS (DELETE FROM ops.campaign_chunks USING ended WHERE campaign_id = ended.id)
             SELECT FROM ended",
        )
        .execute(self.connection())
        .await
        .coded()?;
        Ok(ended.rows_affected() > 0)
    }

    /// The campaign, if it has news. It cannot change until this commit ends, so events keep their order.
    pub async fn take_announcement(&mut self, id: &str) -> Result<Option<Campaign>> {
        let campaign = sqlx::query_as(select_campaign!("WHERE id = $1 AND NOT announced FOR UPDATE"))
            .bind(id)
            .fetch_optional(self.connection())
            .await
            .coded()?;
        if campaign.is_some() {
            sqlx::query("UPDATE ops.campaigns SET announced = true, ever_announced = true WHERE id = $1")
                .bind(id)
                .execute(self.connection())
                .await
                .coded()?;
        }
        Ok(campaign)
    }
}
