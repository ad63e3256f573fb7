//! What is still to be listed, and `ops.deferrals`: what must wait before it is tried again.

use std::{collections::HashMap, time::Duration};

use slotkeep_model::{Address, Result, Signature, Slot, SlotSet, observation::Sighting};

use crate::{
    Commit, FilterId, Store,
    column::{Sql, column},
    error::Coded,
    gaps::{Listing, select_listings},
};

/// Slots that one row of `ops.filters` lacks.
#[derive(Clone, Debug)]
pub struct Need {
    pub filter: FilterId,
    pub address: Option<Address>,
    pub votes: bool,
    pub slots: SlotSet,
    /// How often they have been tried in vain.
    pub failures: u32,
}

impl Need {
    #[must_use]
    pub fn with(&self, slots: SlotSet) -> Self {
        Self { slots, ..*self }
    }
}

#[derive(Default)]
pub struct Needs {
    pub due: Vec<Need>,
    pub deferred: Vec<Need>,
}

pub struct Deferral {
    pub slots: SlotSet,
    pub failures: u32,
    pub reason: String,
    pub wait: Duration,
}

impl Listing {
    fn lacking(&self, slots: &SlotSet) -> Need {
        let Self { filter, address, votes, .. } = *self;
        Need { filter, address, votes, slots: slots - &self.listed, failures: 0 }
    }
}

impl Store {
    /// The gaps of every filter since it was first followed live, except those that a stream is advancing towards.
    pub async fn repair_needs(&self) -> Result<Needs> {
        // The first test needs no join, and when all is well it passes nothing on.
        let listings: Vec<Listing> = sqlx::query_as(select_listings!(
            "NOT own_listed @> wanted AND live_from IS NOT NULL AND (wanted - listed) && int8range(live_from, NULL)"
        ))
        .fetch_all(&self.pool)
        .await
        .coded()?;
        let need = |it: &Listing| {
            it.live_from.map(|from| it.lacking(&(&it.wanted.within(from..=Slot::MAX) - &it.ahead_of_stream)))
        };
        self.sort_out(listings.iter().filter_map(need).collect()).await
    }

    /// What `filters` lack of `slots`. With `ignores_wider_filters`, only their own claims count.
    pub async fn needs_within(
        &self,
        filters: &[FilterId],
        slots: &SlotSet,
        ignores_wider_filters: bool,
    ) -> Result<Needs> {
        let mut listings: Vec<Listing> = sqlx::query_as(select_listings!("filter_id = ANY($1)"))
            .bind(filters)
            .fetch_all(&self.pool)
            .await
            .coded()?;
        if ignores_wider_filters {
            listings.iter_mut().for_each(|listing| listing.listed.clone_from(&listing.own_listed));
        }
        self.sort_out(listings.iter().map(|listing| listing.lacking(slots)).collect()).await
    }

    /// A need of no slots for each of `filters`.
    pub async fn blank_needs(&self, filters: &[FilterId]) -> Result<Vec<Need>> {
        let listings: Vec<Listing> = sqlx::query_as(select_listings!("filter_id = ANY($1)"))
            .bind(filters)
            .fetch_all(&self.pool)
            .await
            .coded()?;
        Ok(listings.iter().map(|listing| listing.lacking(&SlotSet::default())).collect())
    }

    /// Splits off the parts of `lacking` that have failed before.
    async fn sort_out(&self, lacking: Vec<Need>) -> Result<Needs> {
        let mut needs = Needs::default();
        if lacking.is_empty() {
            return Ok(needs);
        }
        let deferrals: Vec<(FilterId, Sql<SlotSet>, i32, bool)> = sqlx::query_as(
            "SELECT filter_id, ops.ranges(slots), failures, due_at <= now() FROM ops.deferrals WHERE filter_id = ANY($1)",
        )
        .bind(column(&lacking, |need| need.filter))
        .fetch_all(&self.pool)
        .await
        .coded()?;
        let mut untried: HashMap<_, _> = lacking.into_iter().map(|need| (need.filter, need)).collect();
        for (filter, Sql(slots), failures, is_due) in deferrals {
            let Some(need) = untried.get_mut(&filter) else { continue };
            let failed = Need { failures: failures.unsigned_abs(), ..need.with(&need.slots & &slots) };
            need.slots -= &slots;
            if is_due { &mut needs.due } else { &mut needs.deferred }.push(failed);
        }
        needs.due.extend(untried.into_values());
        needs.due.retain(|need| !need.slots.is_empty());
        needs.deferred.retain(|need| !need.slots.is_empty());
        Ok(needs)
    }

    /// Those of `sightings` that are stored or wait for hydration, in the same slot. An incomplete document
    /// does not count against an observation of the complete one.
    pub async fn stored_or_signalled(&self, sightings: &[Sighting]) -> Result<Vec<Signature>> {
        let mut commit = self.begin().await?;
        // One statement, so that a transaction cannot pass unseen from one table to the other. The slots
        // are subtracted to keep the planner on the signature indexes.
        let known: Vec<Sql<Signature>> = sqlx::query_scalar(
            "SELECT t.signature FROM unnest($1, $2, $3) AS s (signature, slot, is_complete)
             JOIN raw.transactions t ON t.signature = s.signature AND t.slot - s.slot = 0 AND t.is_complete >= s.is_complete
             UNION ALL
             SELECT t.signature FROM unnest($1, $2) AS s (signature, slot)
             JOIN ops.hydration_tasks t ON t.signature = s.signature AND t.slot - s.slot = 0",
        )
        .bind(column(sightings, |sighting| Sql(sighting.signature)))
        .bind(column(sightings, |sighting| sighting.slot.map(Sql)))
        .bind(column(sightings, |sighting| sighting.document().is_some_and(|document| document.complete)))
        .fetch_all(commit.connection())
        .await
        .coded()?;
        commit.finish().await?;
        Ok(known.into_iter().map(|signature| signature.0).collect())
    }
}

impl Commit {
    /// Whoever changes several filters or their deferrals in several statements takes these locks first.
    pub async fn lock_filters(&mut self, filters: &[FilterId]) -> Result<()> {
        sqlx::query("SELECT FROM ops.filters WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE")
            .bind(filters)
            .execute(self.connection())
            .await
            .coded()
            .map(drop)
    }

    /// Takes the place of any earlier deferral of those slots.
    pub async fn defer(&mut self, filters: &[FilterId], deferral: Deferral) -> Result<()> {
        self.forget_failures(filters, &deferral.slots).await?;
        sqlx::query(
            "INSERT INTO ops.deferrals AS d (filter_id, failures, reason, slots, due_at)
             SELECT DISTINCT unnest($1), $2, $3, int8multirange(VARIADIC $4), now() + $5 * interval '1 second'
             ON CONFLICT (filter_id, failures, reason) DO UPDATE
             SET slots = d.slots + excluded.slots,
                 due_at = CASE WHEN isempty(d.slots) THEN excluded.due_at ELSE d.due_at END",
        )
        .bind(filters)
        .bind(i64::from(deferral.failures))
        .bind(deferral.reason)
        .bind(Sql(deferral.slots))
        .bind(deferral.wait.as_secs_f64())
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    pub async fn forget_failures(&mut self, filters: &[FilterId], slots: &SlotSet) -> Result<()> {
        sqlx::query(
            "UPDATE ops.deferrals SET slots = slots - int8multirange(VARIADIC $2)
             WHERE filter_id = ANY($1) AND slots && int8multirange(VARIADIC $2)",
        )
        .bind(filters)
        .bind(Sql(slots.clone()))
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    /// With `ignores_wider_filters`, only a filter's own claims end its deferrals.
    pub async fn drop_mended_deferrals(
        &mut self,
        filters: &[FilterId],
        ignores_wider_filters: bool,
    ) -> Result<()> {
        sqlx::query(
            "DELETE FROM ops.deferrals d USING ops.listings l
             WHERE d.filter_id = ANY($1) AND l.filter_id = d.filter_id
               AND CASE WHEN $2 THEN l.own_listed ELSE l.listed END @> d.slots",
        )
        .bind(filters)
        .bind(ignores_wider_filters)
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }
}
