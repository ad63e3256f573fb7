//! `slotkeep replay` over everything that an import stored, timed from the start of the process to its end.

use anyhow::{Result, ensure};

use crate::{bench::Bench, outcome::Outcome, stopwatch::Stopwatch};

pub async fn run_forced(bench: &Bench) -> Result<Outcome> {
    replay(bench, &["--force"], "extracted").await
}

pub async fn run_skipped(bench: &Bench) -> Result<Outcome> {
    replay(bench, &[], "skipped").await
}

/// Every transaction must end up in the campaign's `counter`.
async fn replay(bench: &Bench, flags: &[&str], counter: &str) -> Result<Outcome> {
    let workload = bench.workload()?;
    let (files, expected) = workload.write_blocks(bench.folder())?;
    let rig = bench.empty_store().await?;
    rig.slotkeep(&["import", &files.path().to_string_lossy()]).await?;

    let (slots, transactions) = (workload.slots(), workload.transactions);
    let slots = format!("{}..{}", slots.start, slots.end);
    let stopwatch = Stopwatch::start(&rig, &[]).await?;
    let lap = stopwatch.time_command(&[&["replay", "--slots", &slots], flags].concat()).await?;

    let whole = rig.count(&format!("ops.campaigns WHERE {counter} = {transactions}")).await?;
    ensure!(whole == 1, "the campaign has not {counter} all {transactions} transactions");
    expected.check(&rig).await?;
    let seconds: f64 =
        sqlx::query_scalar("SELECT date_part('epoch', ended_at - created_at) FROM ops.campaigns")
            .fetch_one(&rig.database)
            .await?;
    let rate = f64::from(transactions) / seconds;
    Ok(lap.outcome(transactions).with_figure("from acceptance to the end", rate, "tx/s"))
}
