//! The metrics of the whole store. What cannot be read in time is left out, never shown as zero.

use std::time::Duration;

use slotkeep_model::{Result, Slot, SlotSet};
use slotkeep_runtime::Role;
use slotkeep_store::{Coverage, GapReason, Store};
use strum::IntoEnumIterator;
use tokio::time::timeout;

use super::{exposition::Exposition, recent::Recent};

/// With the pings before it, a scrape stays under five seconds.
const DEADLINE: Duration = Duration::from_millis(2500);

const GAP_REASONS: [GapReason; 7] = [
    GapReason::AwaitingRepair,
    GapReason::AwaitingStream,
    GapReason::AwaitingBackfill,
    GapReason::Unavailable,
    GapReason::AwaitingHydration,
    GapReason::DeadLetter,
    GapReason::Conflict,
];

/// Reads on connections of its own, so that it takes none from the services.
pub(super) struct StoreMetrics {
    store: Store,
    last: Recent<String>,
}

impl StoreMetrics {
    pub fn new(store: &Store) -> Self {
        // The second connection stands in while the first is still busy with a reading that ran out of time.
        Self { store: store.read_only(2, DEADLINE), last: Recent::default() }
    }

    pub async fn text(&self, postgres_is_up: bool) -> String {
        let read = async {
            let mut out = Exposition::default();
            let outcome = if postgres_is_up {
                timeout(DEADLINE, write(&mut out, &self.store)).await.ok()
            } else {
                None
            };
            if let Some(Err(error)) = &outcome {
                tracing::warn!(code = %error.code, "the store's metrics cannot be read: {}", error.message);
            }
            out.gauge("store_readable", "1 when all the metrics of the store were read in time.")
                .is(u8::from(outcome == Some(Ok(()))));
            out.finish()
        };
        self.last.get(read).await
    }
}

async fn write(out: &mut Exposition, store: &Store) -> Result<()> {
    write_work(out, store).await?;
    write_services(out, store).await?;
    // Last, as it alone takes longer with a longer backlog.
    let coverage = store.coverage().await?;
    write_gaps(out, &coverage);
    write_lag(out, &coverage);
    Ok(())
}

async fn write_work(out: &mut Exposition, store: &Store) -> Result<()> {
    let vitals = store.vitals().await?;
    out.gauge("pending", "Work that waits in PostgreSQL: tasks, batches, sightings and messages, in turn.")
        .by(
            "work",
            [
                ("hydration", vitals.hydration_tasks),
                ("extraction", vitals.extraction_batches),
                ("archive", vitals.deferred_sightings),
                ("feed", vitals.feed_messages),
            ],
        );
    out.gauge("oldest_pending_seconds", "How long the oldest piece of work has waited.").by(
        "work",
        [("hydration", vitals.oldest_hydration_seconds), ("extraction", vitals.oldest_extraction_seconds)],
    );
    out.gauge("open_dead_letters", "Dead letters that need a person.").is(vitals.dead_letters);
    out.gauge("open_conflicts", "Conflicts that need a person.").is(vitals.conflicts);
    out.gauge("open_failed_extractions", "Transactions whose last extraction failed.").is(vitals.failed);
    out.gauge("database_bytes", "The size of the database.").is(vitals.database_bytes);
    Ok(())
}

async fn write_services(out: &mut Exposition, store: &Store) -> Result<()> {
    let running = store.running_instances().await?;
    let replicas =
        |role: Role| running.iter().filter(|(_, snapshot)| snapshot["role"] == role.to_string()).count();
    out.gauge("replicas", "Processes that have just reported running the role.")
        .by("role", Role::iter().map(|role| (role, replicas(role))));
    let endpoints = store.endpoint_use().await?;
    out.gauge("rpc_calls_today", "Calls that all processes have booked since midnight UTC.")
        .by("endpoint", endpoints.iter().map(|used| (&used.endpoint_code, used.calls_today)));
    out.gauge("rpc_daily_cap", "The most calls in a day, for an endpoint that has a cap.")
        .by("endpoint", endpoints.iter().filter_map(|used| Some((&used.endpoint_code, used.daily_cap?))));
    Ok(())
}

fn write_gaps(out: &mut Exposition, coverage: &[Coverage]) {
    let slots = |reason| {
        let gaps = coverage.iter().flat_map(|filter| &filter.gaps).filter(|gap| gap.reason == reason);
        gaps.map(|gap| gap.first..=gap.last).collect::<SlotSet>().count()
    };
    out.gauge("gap_slots", "Slots that some filter should hold and does not.")
        .by("reason", GAP_REASONS.map(|reason| (reason, slots(reason))));
}

/// The newest slot that a live filter should hold, and the newest that it does.
fn front(filter: &Coverage) -> Option<(u64, u64)> {
    let live = filter.wanted.within(filter.live_from?..=Slot::MAX);
    let covered = (&live & &filter.covered).last().map_or(live.first()?.get().saturating_sub(1), Slot::get);
    Some((live.last()?.get(), covered))
}

fn write_lag(out: &mut Exposition, coverage: &[Coverage]) {
    let fronts = || coverage.iter().filter_map(front);
    let gauges = [
        (
            "wanted_slot",
            "The newest slot that a live filter should hold.",
            fronts().map(|(wanted, _)| wanted).max(),
        ),
        (
            "covered_slot",
            "The newest slot that a live filter has whole.",
            fronts().map(|(_, covered)| covered).max(),
        ),
        (
            "slot_lag",
            "The distance between those two, for the filter that is furthest behind.",
            fronts().map(|(wanted, covered)| wanted - covered).max(),
        ),
    ];
    for (name, help, value) in gauges {
        if let Some(value) = value {
            out.gauge(name, help).is(value);
        }
    }
}
