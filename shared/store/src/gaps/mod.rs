//! What each filter covers, and why the rest of what it should hold is missing.

mod incomplete_documents;

use std::collections::HashMap;

use serde::Serialize;
use slotkeep_model::{Address, Result, Slot, SlotSet, evidence::Basis};
use sqlx::{FromRow, Row, postgres::PgRow};

use crate::{FilterId, Store, column::Sql, error::Coded};

#[derive(Clone, Debug, Serialize)]
pub struct Coverage {
    /// `None` for every transaction.
    pub address: Option<Address>,
    pub votes: bool,
    /// From here on, gaps are repaired unasked.
    pub live_from: Option<Slot>,
    pub wanted: SlotSet,
    /// Proven complete, by this filter or a wider one, so it may reach beyond `wanted`.
    pub covered: SlotSet,
    /// `covered` again, ascending, split where its basis changes.
    pub ranges: Vec<CoveredRange>,
    /// What is wanted and not covered, ascending.
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct CoveredRange {
    pub first: Slot,
    pub last: Slot,
    pub basis: Basis,
}

#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    pub first: Slot,
    pub last: Slot,
    pub reason: GapReason,
    /// The error that an `Unavailable` gap last met.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GapReason {
    /// No source has proven it, and repair has not yet tried.
    AwaitingRepair,
    /// A stream that is behind the tip is advancing towards it.
    AwaitingStream,
    /// A backfill asked for it, and has not got that far.
    AwaitingBackfill,
    /// It was tried, and could not be had.
    Unavailable,
    AwaitingHydration,
    DeadLetter,
    /// A conflict over a transaction in it, or over its block time, is open.
    Conflict,
}

impl Coverage {
    #[must_use]
    pub fn within(self, slots: &SlotSet) -> Self {
        let mut gaps = Vec::new();
        for gap in &self.gaps {
            let parts = slots.within(gap.first..=gap.last);
            gaps.extend(parts.ranges().map(|part| Gap {
                first: *part.start(),
                last: *part.end(),
                ..gap.clone()
            }));
        }
        let clip = |range: &CoveredRange| split_ranges(&slots.within(range.first..=range.last), range.basis);
        let ranges = self.ranges.iter().flat_map(clip).collect();
        Self { wanted: &self.wanted & slots, covered: &self.covered & slots, ranges, gaps, ..self }
    }
}

fn split_ranges(slots: &SlotSet, basis: Basis) -> Vec<CoveredRange> {
    slots.ranges().map(|range| CoveredRange { first: *range.start(), last: *range.end(), basis }).collect()
}

impl Gap {
    pub fn slots(&self) -> u64 {
        self.last.get() - self.first.get() + 1
    }
}

/// A row of `ops.listings`.
pub(crate) struct Listing {
    pub filter: FilterId,
    pub address: Option<Address>,
    pub votes: bool,
    pub live_from: Option<Slot>,
    pub wanted: SlotSet,
    pub listed: SlotSet,
    /// Without what wider filters have listed.
    pub own_listed: SlotSet,
    cross_checked: SlotSet,
    verified: SlotSet,
    /// The slots that an advancing stream has yet to reach.
    pub ahead_of_stream: SlotSet,
}

/// The slots that count against every filter, whoever has listed them.
#[derive(FromRow)]
struct OpenSlots {
    hydrating: Sql<SlotSet>,
    dead: Sql<SlotSet>,
    conflicted: Sql<SlotSet>,
}

macro_rules! select_listings {
    ($condition:literal) => {
        concat!(
            "SELECT filter_id, address, votes, live_from, ops.ranges(wanted) AS wanted, ops.ranges(listed) AS listed,
                    ops.ranges(own_listed) AS own_listed, ops.ranges(cross_checked) AS cross_checked,
                    ops.ranges(verified) AS verified, streaming_after
             FROM ops.listings WHERE ",
            $condition
        )
    };
}
pub(crate) use select_listings;

impl FromRow<'_, PgRow> for Listing {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let get_slots = |name| row.try_get::<Sql<SlotSet>, _>(name).map(|slots| slots.0);
        let streaming_after = row.try_get::<Option<Sql<Slot>>, _>("streaming_after")?;
        Ok(Self {
            filter: row.try_get("filter_id")?,
            address: row.try_get::<Option<Sql<Address>>, _>("address")?.map(|address| address.0),
            votes: row.try_get("votes")?,
            live_from: row.try_get::<Option<Sql<Slot>>, _>("live_from")?.map(|slot| slot.0),
            wanted: get_slots("wanted")?,
            listed: get_slots("listed")?,
            own_listed: get_slots("own_listed")?,
            cross_checked: get_slots("cross_checked")?,
            verified: get_slots("verified")?,
            ahead_of_stream: streaming_after.into_iter().map(|slot| slot.0.next()..=Slot::MAX).collect(),
        })
    }
}

impl Listing {
    fn explain(self, deferred: &[(SlotSet, String)], open: &OpenSlots) -> Coverage {
        let OpenSlots { hydrating: Sql(hydrating), dead: Sql(dead), conflicted: Sql(conflicted) } = open;
        let covered = &(&(&self.listed - hydrating) - dead) - conflicted;
        let unverified = &covered - &self.verified;
        let mut ranges = [
            split_ranges(&(&unverified - &self.cross_checked), Basis::SingleSource),
            split_ranges(&(&unverified & &self.cross_checked), Basis::CrossChecked),
            split_ranges(&(&covered & &self.verified), Basis::Verified),
        ]
        .concat();
        ranges.sort_by_key(|range| range.first);
        let (mut unexplained, mut gaps) = (&self.wanted - &covered, Vec::new());
        let mut blame = |slots: &SlotSet, reason, error: Option<&String>| {
            let blamed = &unexplained & slots;
            unexplained -= &blamed;
            let gap = |(first, last)| Gap { first, last, reason, error: error.cloned() };
            gaps.extend(blamed.ranges().map(|range| gap(range.into_inner())));
        };
        for (slots, error) in deferred {
            blame(&(slots - &self.listed), GapReason::Unavailable, Some(error));
        }
        blame(dead, GapReason::DeadLetter, None);
        blame(conflicted, GapReason::Conflict, None);
        blame(&self.listed, GapReason::AwaitingHydration, None);
        blame(&self.ahead_of_stream, GapReason::AwaitingStream, None);
        if let Some(live_from) = self.live_from {
            blame(&(live_from..=Slot::MAX).into(), GapReason::AwaitingRepair, None);
        }
        blame(&self.wanted, GapReason::AwaitingBackfill, None);
        gaps.sort_by_key(|gap| gap.first);
        let Self { address, votes, live_from, wanted, .. } = self;
        Coverage { address, votes, live_from, wanted, covered, ranges, gaps }
    }
}

impl Store {
    /// Every filter that should hold anything, those of all transactions first.
    pub async fn coverage(&self) -> Result<Vec<Coverage>> {
        let mut reading = self.begin_reading().await?;
        let listings: Vec<Listing> =
            sqlx::query_as(select_listings!("NOT isempty(wanted) ORDER BY address NULLS FIRST, votes"))
                .fetch_all(reading.connection())
                .await
                .coded()?;
        let open: OpenSlots =
            sqlx::query_as("SELECT ops.ranges(hydrating) AS hydrating, ops.ranges(dead) AS dead, ops.ranges(c.slots) AS conflicted
             FROM ops.unfinished_slots, ops.conflicted_slots c")
                .fetch_one(reading.connection())
                .await
                .coded()?;
        let deferrals: Vec<(FilterId, Sql<SlotSet>, String)> = sqlx::query_as(
            "SELECT filter_id, ops.ranges(range_agg(slots)), reason FROM ops.deferrals GROUP BY filter_id, reason",
        )
        .fetch_all(reading.connection())
        .await
        .coded()?;
        reading.finish().await?;

        let mut deferred = HashMap::<FilterId, Vec<_>>::new();
        for (filter, Sql(slots), reason) in deferrals {
            deferred.entry(filter).or_default().push((slots, reason));
        }
        let explain = |listing: Listing| {
            let deferred = deferred.remove(&listing.filter).unwrap_or_default();
            listing.explain(&deferred, &open)
        };
        Ok(listings.into_iter().map(explain).collect())
    }
}
