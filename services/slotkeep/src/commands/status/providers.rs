//! `slotkeep status --providers`

use indicatif::HumanCount;
use slotkeep_model::Result;
use slotkeep_store::{EndpointMisses, ProviderComparison, SourceStanding, Store};

use crate::terminal::{say, say_json, table};

pub(super) async fn show(store: &Store, json: bool) -> Result<()> {
    let comparison = store.compare_providers().await?;
    if json {
        say_json(&comparison);
    } else {
        say(describe(&comparison));
    }
    Ok(())
}

fn describe(comparison: &ProviderComparison) -> String {
    let Some((min_slot, max_slot)) = comparison.min_slot.zip(comparison.max_slot) else {
        return "No live source has delivered any of the newest stored transactions.".into();
    };
    let mut parts = vec![
        format!(
            "{} transactions seen live in slots {min_slot}..{max_slot}",
            HumanCount(comparison.transactions)
        ),
        sources(&comparison.sources, comparison.transactions),
    ];
    if !comparison.endpoints.is_empty() {
        parts.push(endpoints(&comparison.endpoints));
    }
    parts.join("\n\n")
}

fn sources(sources: &[SourceStanding], transactions: u64) -> String {
    let header = ["SOURCE", "PROVIDER", "SEEN", "FIRST", "DELAY P50", "P90", "P99", "MISSED"];
    let mut rows = vec![header.map(String::from).to_vec()];
    rows.extend(sources.iter().map(|source| {
        vec![
            source.source.clone(),
            source.provider.clone(),
            HumanCount(source.seen).to_string(),
            format!("{:.1}%", 100.0 * source.seen_first as f64 / transactions as f64),
            format!("{:.1} ms", source.delay_p50_ms),
            format!("{:.1} ms", source.delay_p90_ms),
            format!("{:.1} ms", source.delay_p99_ms),
            HumanCount(source.missed).to_string(),
        ]
    }));
    table(&rows)
}

fn endpoints(endpoints: &[EndpointMisses]) -> String {
    let mut rows = vec![["ENDPOINT", "NULL ANSWERS", "ERRORS"].map(String::from).to_vec()];
    rows.extend(endpoints.iter().map(|misses| {
        let [not_found, errors] =
            [misses.not_found, misses.errors].map(|count| HumanCount(count).to_string());
        vec![misses.endpoint.clone(), not_found, errors]
    }));
    table(&rows)
}
