//! `slotkeep coverage`

use std::{collections::BTreeMap, ops::RangeInclusive};

use clap::Args;
use indicatif::HumanCount;
use serde::Serialize;
use slotkeep_model::{Address, Result, Slot, SlotSet, document::IncompleteDocuments};
use slotkeep_store::{Coverage, Gap, GapReason};

use crate::{
    instance::Instance,
    settings::values,
    terminal::{say, say_json, table},
};

#[derive(Args)]
#[command(
    after_help = "Exits with 0 when nothing that is shown has a gap, and all of --slots is covered; else with 1."
)]
pub struct Options {
    /// Only these slots
    #[arg(long, value_name = "A..B", value_parser = values::slot_range)]
    slots: Option<RangeInclusive<Slot>>,
    /// Only the transactions that name this address
    #[arg(long, value_parser = values::typed::<Address>)]
    address: Option<Address>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    complete: bool,
    /// The part of `--slots` that is not covered, whether or not a filter wants it.
    uncovered: SlotSet,
    filters: Vec<Coverage>,
    /// In the slots shown, whatever addresses they name.
    incomplete_documents: IncompleteDocuments,
}

pub async fn run(instance: &Instance, options: Options) -> Result<bool> {
    let store = instance.store().await?;
    let mut filters = store.coverage().await?;
    let asked = options.slots.map(SlotSet::from);
    let incomplete_documents = store.count_incomplete_documents(asked.as_ref()).await?;
    if let Some(slots) = &asked {
        filters = filters.into_iter().map(|filter| filter.within(slots)).collect();
        filters.retain(|filter| !filter.wanted.is_empty());
    }
    if options.address.is_some() {
        // An address with no filter of its own is answered for by those of all transactions.
        let shown =
            options.address.filter(|_| filters.iter().any(|filter| filter.address == options.address));
        filters.retain(|filter| filter.address == shown);
    }
    let uncovered = asked.map(|slots| uncovered(&filters, slots)).unwrap_or_default();
    let is_known = options.address.is_none() || !filters.is_empty();
    let complete = is_known && uncovered.is_empty() && filters.iter().all(|filter| filter.gaps.is_empty());
    let report = Report { complete, uncovered, filters, incomplete_documents };
    if options.json {
        say_json(&report);
    } else {
        report.print();
    }
    Ok(complete)
}

/// An address's filters with and without votes answer for it together.
fn uncovered(filters: &[Coverage], slots: SlotSet) -> SlotSet {
    let mut lacking = BTreeMap::new();
    for filter in filters {
        *lacking.entry(filter.address).or_insert_with(|| slots.clone()) -= &filter.covered;
    }
    if lacking.is_empty() { slots } else { lacking.values().flat_map(SlotSet::ranges).collect() }
}

impl Report {
    fn print(&self) {
        if self.filters.is_empty() {
            say(
                "No source has followed this for long, and no backfill has asked for it. Imports prove no slot.",
            );
        }
        self.filters.iter().for_each(|filter| say(format!("{}\n{}", heading(filter), intervals(filter))));
        if !self.uncovered.is_empty() {
            say(format!("Not covered: {}", self.uncovered));
        }
        if let Some(text) = describe_incomplete_documents(&self.incomplete_documents) {
            say(text);
        }
    }
}

fn heading(filter: &Coverage) -> String {
    let what = filter.address.map_or_else(|| "All transactions".to_owned(), |address| address.to_string());
    let votes = if filter.votes { "with votes" } else { "without votes" };
    let live = filter.live_from.filter(|slot| filter.wanted.last() >= Some(*slot));
    format!("{what}, {votes}{}", live.map(|slot| format!(", live from slot {slot}")).unwrap_or_default())
}

fn intervals(filter: &Coverage) -> String {
    let covered =
        filter.ranges.iter().map(|range| (range.first..=range.last, "covered", range.basis.to_string()));
    let gaps = filter.gaps.iter().map(|gap| (gap.first..=gap.last, "gap", describe_gap(gap)));
    let mut intervals: Vec<_> = covered.chain(gaps).collect();
    intervals.sort_by_key(|(range, ..)| *range.start());
    let row = |(range, state, why)| {
        let slots = SlotSet::from(range);
        vec![format!("  {state}"), slots.to_string(), count_slots(slots.count()), why]
    };
    table(&intervals.into_iter().map(row).collect::<Vec<_>>())
}

pub(super) fn count_slots(count: u64) -> String {
    format!("{} slot{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub(super) fn describe_incomplete_documents(documents: &IncompleteDocuments) -> Option<String> {
    let (first, last) = documents.first_slot.zip(documents.last_slot)?;
    Some(format!(
        "{}{} stored in slots {first}..{last} {} incomplete: no source had all of the metadata",
        if documents.is_truncated { "at least " } else { "" },
        if documents.count == 1 {
            "1 transaction".into()
        } else {
            format!("{} transactions", HumanCount(documents.count))
        },
        if documents.count == 1 { "is" } else { "are" },
    ))
}

pub(super) fn describe_gap(gap: &Gap) -> String {
    match gap.reason {
        GapReason::AwaitingRepair => {
            "waits for repair, which needs a hydration service with an RPC endpoint".into()
        }
        GapReason::AwaitingStream => "waits for a stream that is catching up".into(),
        GapReason::Conflict => "a conflict over it is open: see `slotkeep conflicts`".into(),
        GapReason::AwaitingBackfill => "waits for a backfill: see `slotkeep jobs`".into(),
        GapReason::AwaitingHydration => "transactions in it are still being fetched".into(),
        GapReason::DeadLetter => "a transaction in it was given up: see `slotkeep dead-letters`".into(),
        GapReason::Unavailable => format!("unavailable: {}", gap.error.as_deref().unwrap_or_default()),
    }
}
