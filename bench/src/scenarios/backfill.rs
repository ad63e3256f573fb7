//! `slotkeep backfill --slots` from a node with no rate limit, timed from the start of the process.

use anyhow::Result;

use crate::{bench::Bench, outcome::Outcome, stopwatch::Stopwatch};

pub async fn run(bench: &Bench) -> Result<Outcome> {
    let workload = bench.workload()?;
    let (blocks, expected) = workload.spool(bench.folder(), |block| block.with_get_block(true))?;
    let (node, chain) = workload.node()?;
    chain.publish_all(blocks);
    let rig = bench.empty_store().await?;
    let slots = format!("{}..{}", workload.slots().start, workload.slots().end - 1);

    let stopwatch = Stopwatch::start(&rig, &[]).await?;
    let args = ["backfill", "--slots", &slots, "--rpc", &node.rpc_url(), "--rpc-rate", "100000"];
    stopwatch.time_command(&args).await?.core_outcome(&expected).await
}
