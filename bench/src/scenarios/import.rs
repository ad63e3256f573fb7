//! `slotkeep import` of base64 `getBlock` files, timed from the start of the process.

use anyhow::Result;

use crate::{bench::Bench, outcome::Outcome, stopwatch::Stopwatch};

pub async fn run(bench: &Bench) -> Result<Outcome> {
    let (files, expected) = bench.workload()?.write_blocks(bench.folder())?;
    let rig = bench.empty_store().await?;

    let stopwatch = Stopwatch::start(&rig, &[]).await?;
    let lap = stopwatch.time_command(&["import", &files.path().to_string_lossy()]).await?;
    lap.core_outcome(&expected).await
}
