//! What `slotkeep backfill` prints.

use std::time::Duration;

use indicatif::{HumanCount, HumanDuration};
use slotkeep_history::backfill::{AddressGap, Estimate, Report};
use slotkeep_model::Code;
use slotkeep_store::{JobRequest, JobState};

use crate::{
    commands::coverage::{describe_gap, describe_incomplete_documents},
    terminal::{say, say_json, warn},
};

/// The JSON report has them all.
const MAX_PRINTED_SHORTFALLS: usize = 20;

pub(super) fn print_report(report: &Report, request: &JobRequest, json: bool) {
    if json {
        say_json(report);
    } else if matches!(report.state, JobState::Finished | JobState::Incomplete) {
        say(report);
        if request.is_forced {
            let (added, completed) = (report.tally.inserted, report.tally.enriched);
            say(format!("Fetching again added {added} transactions, and completed {completed}."));
        }
    }
    let describe = |AddressGap { address, gap }: &AddressGap| {
        let address = address.filter(|_| request.addresses.len() > 1).map(|address| format!("{address}, "));
        format!("{}slots {}..{}: {}", address.unwrap_or_default(), gap.first, gap.last, describe_gap(gap))
    };
    let missing = report.missing.iter().map(|signature| format!("{signature} could not be had"));
    for line in report.gaps.iter().map(describe).chain(missing).take(MAX_PRINTED_SHORTFALLS) {
        warn(format!("error: {line}"));
    }
    if let Some(text) = describe_incomplete_documents(&report.incomplete_documents) {
        warn(format!("warning: {text}"));
    }
    if report.tally.conflicts > 0 {
        warn(format!("error: {}: see `slotkeep conflicts`", Code::ContentConflict));
    }
    if report.tally.failed > 0 {
        warn("error: some transactions could not be stored or extracted: see `slotkeep status`");
    }
    let (job, state) = (report.job, report.state);
    match state {
        JobState::Finished => {}
        JobState::Incomplete if request.is_forced => warn(format!(
            "error: job {job} is {state}; the same command without --force fetches only the gaps"
        )),
        JobState::Cancelled => warn(format!("error: job {job} was cancelled")),
        _ => {
            warn(format!("error: job {job} is {state}; the same command again fetches only what is missing"))
        }
    }
}

pub(super) fn print_estimate(estimate: &Estimate, json: bool) {
    if json {
        return say_json(estimate);
    }
    let Estimate { slots, slots_to_fetch, transactions, calls, calls_per_second, latency_ms, seconds } =
        estimate;
    if !slots.is_empty() {
        say(format!("{} of the slots {slots} are to be fetched.", HumanCount(*slots_to_fetch)));
    }
    let transactions = transactions.map(|count| format!(" for {} transactions", HumanCount(count)));
    say(format!(
        "About {} calls{}: {} at {calls_per_second} calls a second, which the current rate limit and a latency of \
         {latency_ms} ms allow. Without --rpc-rate, the limit rises to what the endpoint serves.",
        HumanCount(*calls),
        transactions.unwrap_or_default(),
        HumanDuration(Duration::from_secs(*seconds)),
    ));
}
