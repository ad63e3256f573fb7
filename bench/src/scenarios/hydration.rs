//! Yellowstone status updates, each fetched with `getTransaction` from a slow node with a rate limit.

use std::time::Duration;

use anyhow::{Result, ensure};
use slotkeep_simchain::{Fault, Method, Scope};

use crate::{bench::Bench, outcome::Outcome, stopwatch::Stopwatch};

const CALLS_PER_SECOND: u32 = 1000;
const LATENCY: Duration = Duration::from_millis(50);
const MAX_SECONDS: u32 = 20;

pub async fn run(bench: &Bench) -> Result<Outcome> {
    let workload = bench.workload_up_to(CALLS_PER_SECOND * MAX_SECONDS)?;
    let (blocks, expected) = workload.prepare(Ok)?;
    let (node, chain) = workload.node()?;
    node.configure(|settings| {
        settings.calls_per_second = Some(CALLS_PER_SECOND as usize);
        settings.record_calls = true;
    });
    node.inject(Fault::Delay(LATENCY), Scope::calls());
    let rig = bench.empty_store().await?;
    let args = [
        ["--grpc", &node.grpc_url()],
        ["--grpc-updates", "status"],
        ["--rpc", &node.rpc_url()],
        ["--rpc-rate", &CALLS_PER_SECOND.to_string()],
        ["--block-threshold", "1000000"],
    ];
    let processes = [rig.run("slotkeep", args.as_flattened()).await?];
    node.wait_for_subscriptions(1).await?;

    let stopwatch = Stopwatch::start(&rig, &processes).await?;
    chain.publish_all(blocks);
    let outcome = stopwatch.stop_when_stored(&workload, &processes).await?.core_outcome(&expected).await?;

    let calls = node.calls_to(Method::GetTransaction);
    let refused = calls.iter().filter(|call| call.over_limit).count();
    ensure!(calls.len() - refused >= workload.transactions as usize, "not all came through getTransaction");
    let steady = outcome.throughput.as_ref().and_then(|throughput| throughput.middle).unwrap_or_default();
    Ok(outcome
        .with_figure("share of the allowance", 100.0 * steady / f64::from(CALLS_PER_SECOND), "%")
        .with_figure("refused as over the limit", 100.0 * refused as f64 / calls.len() as f64, "% of calls"))
}
