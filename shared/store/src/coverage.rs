//! `ops.filters`: the slots that each filter should hold, and those that it does.

use std::{ops::RangeInclusive, time::Duration};

use slotkeep_model::{Address, Filter, Result, Slot, SlotSet, evidence::ProofSet};

use crate::{Commit, Store, column::Sql, error::Coded};

pub type FilterId = i64;

impl Store {
    /// The rows that stand for `filter`: one for each of its addresses, or one for all transactions.
    pub async fn register_filter(&self, filter: &Filter) -> Result<Vec<FilterId>> {
        let mut addresses: Vec<_> = filter.addresses.iter().map(Address::to_string).map(Some).collect();
        if addresses.is_empty() {
            addresses.push(None);
        }
        // Looking first, it never waits for a replica that hangs with one of these rows locked.
        sqlx::query(
            "INSERT INTO ops.filters (address, votes)
             SELECT unnest($1), $2 EXCEPT SELECT address, votes FROM ops.filters ORDER BY 1
             ON CONFLICT DO NOTHING",
        )
        .bind(&addresses)
        .bind(filter.votes)
        .execute(&self.pool)
        .await
        .coded()?;
        sqlx::query_scalar(
            "SELECT f.id FROM unnest($1) AS wanted (address)
             JOIN ops.filters f ON coalesce(f.address, '') = coalesce(wanted.address, '') AND f.votes = $2
             ORDER BY f.address",
        )
        .bind(addresses)
        .bind(filter.votes)
        .fetch_all(&self.pool)
        .await
        .coded()
    }

    pub async fn has_stream_missed(&self, source_code: &str) -> Result<bool> {
        let query =
            sqlx::query_scalar("SELECT EXISTS (SELECT FROM ops.stream_misses WHERE source_code = $1)");
        query.bind(source_code).fetch_one(&self.pool).await.coded()
    }

    /// The last slot up to which all of `filters` that were ever followed have been listed, gaps aside.
    pub async fn listed_through(&self, filters: &[FilterId]) -> Result<Option<Slot>> {
        let slot: Option<Sql<Slot>> = sqlx::query_scalar(
            "SELECT min(greatest(upper(listed) - 1, live_from - 1, 0)) FROM ops.filters
             WHERE id = ANY($1) AND live_from IS NOT NULL",
        )
        .bind(filters)
        .fetch_one(&self.pool)
        .await
        .coded()?;
        Ok(slot.map(|slot| slot.0))
    }
}

impl Commit {
    /// Notes that `filters` are followed live and that the chain has reached the end of `slots`.
    /// Those never followed before start where `slots` starts, which may be just past its end.
    pub async fn follow(&mut self, filters: &[FilterId], slots: RangeInclusive<Slot>) -> Result<()> {
        sqlx::query(
            "UPDATE ops.filters
             SET live_from = coalesce(live_from, $2),
                 wanted = wanted + multirange(int8range(coalesce(live_from, $2), greatest(coalesce(live_from, $2), $3 + 1)))
             WHERE id IN (SELECT id FROM ops.filters WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE)",
        )
        .bind(filters)
        .bind(Sql(*slots.start()))
        .bind(Sql(*slots.end()))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    pub async fn latest_live_from(&mut self, filters: &[FilterId]) -> Result<Option<Slot>> {
        let slot: Option<Sql<Slot>> =
            sqlx::query_scalar("SELECT max(live_from) FROM ops.filters WHERE id = ANY($1)")
                .bind(filters)
                .fetch_one(self.connection())
                .await
                .coded()?;
        Ok(slot.map(|slot| slot.0))
    }

    /// A stream may have begun a moment before the tip was first read; then `filters` start with it, at `slot`.
    pub async fn start_by(&mut self, filters: &[FilterId], slot: Slot) -> Result<()> {
        sqlx::query(
            "UPDATE ops.filters SET live_from = $2
             WHERE id IN (SELECT id FROM ops.filters WHERE id = ANY($1) AND live_from - $2 BETWEEN 1 AND 256
                          ORDER BY id FOR NO KEY UPDATE)",
        )
        .bind(filters)
        .bind(Sql(slot))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Claims that every transaction in the slots of `proofs` that matches `filters` has its receipt.
    /// `is_sampled` marks a filtered stream's claim that its audit may yet withdraw.
    pub async fn claim_slots(
        &mut self,
        filters: &[FilterId],
        proofs: &ProofSet,
        is_sampled: bool,
    ) -> Result<()> {
        if proofs.slots().is_empty() {
            return Ok(());
        }
        sqlx::query(
            "UPDATE ops.filters
             SET listed = listed + claimed,
                 cross_checked = cross_checked + int8multirange(VARIADIC $3),
                 sampled = CASE WHEN $4 THEN sampled + (claimed - listed) ELSE sampled - claimed END
             FROM int8multirange(VARIADIC $2) AS claimed
             WHERE id IN (SELECT id FROM ops.filters WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE)",
        )
        .bind(filters)
        .bind(Sql(proofs.slots().clone()))
        .bind(Sql(proofs.cross_checked_slots().clone()))
        .bind(is_sampled)
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Makes `slots` gaps again for `filters`, or with `None` for every filter.
    pub async fn withdraw_claims(&mut self, filters: Option<&[FilterId]>, slots: &SlotSet) -> Result<()> {
        sqlx::query(
            "UPDATE ops.filters
             SET listed = listed - withdrawn, cross_checked = cross_checked - withdrawn,
                 verified = verified - withdrawn, sampled = sampled - withdrawn
             FROM int8multirange(VARIADIC $2) AS withdrawn
             WHERE id IN (SELECT id FROM ops.filters
                          WHERE ($1 IS NULL OR id = ANY($1)) AND listed && int8multirange(VARIADIC $2)
                          ORDER BY id FOR NO KEY UPDATE)",
        )
        .bind(filters)
        .bind(Sql(slots.clone()))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Notes that a stream has delivered `slot`. For `timeout`, repair leaves the newer slots of `filters` to it.
    pub async fn set_stream_position(
        &mut self,
        filters: &[FilterId],
        slot: Slot,
        timeout: Duration,
    ) -> Result<()> {
        sqlx::query(
            "UPDATE ops.filters SET streamed_through = $2, stream_deadline = now() + $3 * interval '1 second'
             WHERE id IN (SELECT id FROM ops.filters WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE)",
        )
        .bind(filters)
        .bind(Sql(slot))
        .bind(timeout.as_secs_f64())
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// Records that the stream of `source_code` missed a transaction in `slot`, and withdraws every claim of
    /// `filters` that rested on a sampled audit.
    pub async fn record_stream_miss(
        &mut self,
        source_code: &str,
        filters: &[FilterId],
        slot: Slot,
    ) -> Result<()> {
        sqlx::query(
            "WITH miss AS (INSERT INTO ops.stream_misses (source_code, slot) VALUES ($1, $3) ON CONFLICT DO NOTHING)
             UPDATE ops.filters SET listed = listed - sampled, sampled = '{}'
             WHERE id IN (SELECT id FROM ops.filters WHERE id = ANY($2) ORDER BY id FOR NO KEY UPDATE)",
        )
        .bind(source_code)
        .bind(filters)
        .bind(Sql(slot))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }
}
