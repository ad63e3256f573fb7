//! `slotkeep retain` compacting a whole store, timed until the disk space is returned.

use anyhow::{Result, ensure};

use crate::{bench::Bench, disk::Disk, outcome::Outcome, stopwatch::Stopwatch};

/// The tables that hold documents, and their indexes.
const DOCUMENTS: [&str; 2] = ["raw.documents", "raw.pack"];
const ALL_OF_RAW: [&str; 1] = ["raw."];

pub async fn run(bench: &mut Bench) -> Result<Outcome> {
    let (rig, _) = bench.loaded_store().await?;
    let (before, end_slot) = (Disk::measure(&rig).await?, bench.workload()?.slots().end.to_string());

    let stopwatch = Stopwatch::start(&rig, &[]).await?;
    let lap = stopwatch.time_command(&["retain", "--compact-before", &end_slot]).await?;
    let left = rig.count("raw.transactions WHERE retention_state <> 'compacted'").await?;
    ensure!(left == 0, "{left} transactions were not compacted");
    let after = Disk::measure(&rig).await?;
    rig.slotkeep(&["verify"]).await?;

    let outcome = lap
        .outcome(rig.count("raw.transactions").await?.try_into()?)
        .with_figure("documents before", bytes_of(&before, &DOCUMENTS), "B/tx")
        .with_figure("documents compacted", bytes_of(&after, &DOCUMENTS), "B/tx")
        .with_figure("all of raw before", bytes_of(&before, &ALL_OF_RAW), "B/tx")
        .with_figure("all of raw compacted", bytes_of(&after, &ALL_OF_RAW), "B/tx");
    Ok(Outcome { disk: Some(after), ..outcome })
}

fn bytes_of(disk: &Disk, name_prefixes: &[&str]) -> f64 {
    let is_named = |name: &str| name_prefixes.iter().any(|prefix| name.starts_with(prefix));
    let relations = disk.relations.iter().filter(|relation| is_named(&relation.name));
    relations.map(|relation| relation.bytes_per_transaction).sum()
}
