//! `slotkeep verify`

use std::pin::pin;

use clap::Args;
use futures::TryStreamExt;
use serde::Serialize;
use slotkeep_core_extract::verify::{Anomaly, verify};
use slotkeep_model::Result;

use crate::{
    instance::Instance,
    terminal::{progress_bar, say, say_json},
};

/// The JSON report counts every anomaly, and lists this many.
const MAX_LISTED_ANOMALIES: usize = 10_000;

#[derive(Args)]
pub struct Options {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    transactions: usize,
    awaiting_extraction: usize,
    anomaly_count: usize,
    anomalies: Vec<Anomaly>,
}

pub async fn run(instance: &Instance, options: Options) -> Result<bool> {
    let store = instance.store().await?;
    let total = store.totals().await?.transactions.unsigned_abs();
    let bar = progress_bar(Some(total), "[{bar:30}] {human_pos}/{human_len} transactions, {eta} left");
    let (mut checks, mut report) = (pin!(verify(&store).await?), Report::default());
    while let Some(checked) = checks.try_next().await? {
        bar.inc(checked.transactions as u64);
        report.transactions += checked.transactions;
        report.awaiting_extraction += checked.awaiting_extraction;
        report.anomaly_count += checked.anomalies.len();
        if options.json {
            report
                .anomalies
                .extend(checked.anomalies.into_iter().take(MAX_LISTED_ANOMALIES - report.anomalies.len()));
        } else {
            for Anomaly { signature, kind, detail } in checked.anomalies {
                say(format!(
                    "{}{kind}: {detail}",
                    signature.map(|signature| format!("{signature}: ")).unwrap_or_default()
                ));
            }
        }
    }
    drop(bar);
    let Report { transactions, awaiting_extraction, anomaly_count, .. } = report;
    if options.json {
        say_json(&report);
    } else {
        say(format!(
            "{transactions} transactions checked, {awaiting_extraction} awaiting extraction, {anomaly_count} anomalies"
        ));
    }
    Ok(anomaly_count == 0)
}
