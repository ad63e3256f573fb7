//! `slotkeep export` of a whole store to a file, timed from the start of the process to its end.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{bench::Bench, outcome::Outcome, stopwatch::Stopwatch};

/// Relation and format. The first is the scenario's throughput; logs are the largest core relation.
const EXPORTS: [(&str, &str); 4] = [
    ("transactions", "jsonl"),
    ("transactions", "csv"),
    ("transactions", "parquet"),
    ("core.logs", "parquet"),
];

pub async fn run(bench: &mut Bench) -> Result<Outcome> {
    let transactions = bench.workload()?.transactions;
    let (rig, _) = bench.loaded_store().await?;
    let mut outcome = Outcome::default();
    for (relation, format) in EXPORTS {
        let name = format!("{relation}.{format}");
        let file = bench.folder().join(&name);
        let stopwatch = Stopwatch::start(&rig, &[]).await?;
        let process = rig.spawn(&name, &["export", "--relation", relation, "--output", &name, "--json"])?;
        process.succeeded().await?;
        let manifest: Value = process.output()?.parse()?;
        let timed = stopwatch.stop(&[process])?.outcome(transactions);

        let rows = rig.count(if relation == "transactions" { "raw.transactions" } else { relation }).await?;
        ensure!(manifest["rows"] == rows, "{name} has {} rows, and should have {rows}", manifest["rows"]);
        let bytes_each = fs::metadata(&file)?.len() as f64 / f64::from(transactions);
        fs::remove_file(file)?;

        let throughput = timed.throughput.context("a lap has a throughput")?;
        outcome = outcome
            .with_figure(format!("{name} rate"), throughput.per_second, "transactions/s")
            .with_figure(format!("{name} size"), bytes_each, "bytes/transaction");
        outcome.throughput.get_or_insert(throughput);
        outcome.peak_memory.extend(timed.peak_memory);
    }
    Ok(outcome)
}
