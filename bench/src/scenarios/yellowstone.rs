//! Yellowstone transaction updates, sent as fast as Slotkeep takes them.

use anyhow::Result;
use slotkeep_simchain::Prepared;

use crate::{bench::Bench, outcome::Outcome, stopwatch::Stopwatch};

pub async fn run(bench: &Bench) -> Result<Outcome> {
    stream(bench, &[None]).await
}

pub async fn run_split(bench: &Bench) -> Result<Outcome> {
    stream(bench, &["signal", "hydration", "raw-persist", "core-extract"].map(Some)).await
}

/// Starts a process for each of `roles`; one with no role runs them all.
async fn stream(bench: &Bench, roles: &[Option<&str>]) -> Result<Outcome> {
    let workload = bench.workload()?;
    let (blocks, expected) = workload.spool(bench.folder(), Prepared::with_yellowstone)?;
    let (node, chain) = workload.node()?;
    let rig = bench.empty_store().await?;
    let url = node.grpc_url();
    let mut processes = Vec::new();
    for role in roles {
        let mut args = vec!["--grpc", &url];
        args.extend(role.iter().flat_map(|role| ["--role", role]));
        processes.push(rig.run(role.unwrap_or("slotkeep"), &args).await?);
    }
    node.wait_for_subscriptions(1).await?;

    let stopwatch = Stopwatch::start(&rig, &processes).await?;
    chain.publish_all(blocks);
    stopwatch.stop_when_stored(&workload, &processes).await?.core_outcome(&expected).await
}
