//! Yellowstone updates at a set pace: how long from `received_at` until a query finds the core row?
//!
//! A commit's own timestamp precedes its flush to disk, so a reader watches for the rows instead.
//! Its pauses count against Slotkeep.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use slotkeep_simchain::{Chain, Prepared};
use tokio::time::{interval, sleep};

use crate::{
    bench::Bench,
    outcome::Outcome,
    rig::Rig,
    stopwatch::{STALLED_AFTER, Stopwatch},
    timeline::unix_seconds,
};

const PER_SECOND: u32 = 2000;
const MAX_SECONDS: u32 = 20;
const LOOK_EVERY: Duration = Duration::from_millis(2);

pub async fn run(bench: &Bench) -> Result<Outcome> {
    let (burst_ms, transactions) =
        (bench.options.burst_ms, bench.options.transactions.min(PER_SECOND * MAX_SECONDS));
    let workload = bench.source.workload_in_blocks_of(PER_SECOND * burst_ms / 1000, transactions)?;
    let (blocks, expected) = workload.spool(bench.folder(), Prepared::with_yellowstone)?;
    let (sizes, _) = workload.prepare(|block| Ok((i64::try_from(block.slot)?, block.transactions.len())))?;
    let (node, chain) = workload.node()?;
    let rig = bench.empty_store().await?;
    let processes = [rig.run("slotkeep", &["--grpc", &node.grpc_url()]).await?];
    node.wait_for_subscriptions(1).await?;

    let stopwatch = Stopwatch::start(&rig, &processes).await?;
    let offering = offer(&chain, blocks, Duration::from_millis(burst_ms.into()));
    let ((), seen) = tokio::join!(offering, watch_core(&rig, sizes.into_iter().collect()));
    processes[0].ensure_running()?;
    let seen = seen?;
    let outcome = stopwatch.stop(&processes)?.core_outcome(&expected).await?;

    let latencies = sorted_latencies_ms(&rig, &seen).await?;
    let percentile = |percent: usize| latencies[(latencies.len() * percent).div_ceil(100) - 1];
    Ok(outcome
        .with_figure("received to visible, p50", percentile(50), "ms")
        .with_figure("received to visible, p99", percentile(99), "ms")
        .with_figure("received to visible, worst", percentile(100), "ms"))
}

async fn offer(chain: &Chain, blocks: Vec<Prepared>, pause: Duration) {
    let mut slots = interval(pause);
    for block in blocks {
        slots.tick().await;
        chain.publish(block);
    }
}

/// When each transaction id was first seen. `awaited` says how many each slot is to have.
async fn watch_core(rig: &Rig, mut awaited: BTreeMap<i64, usize>) -> Result<HashMap<i64, SystemTime>> {
    let mut connection = rig.database.acquire().await?;
    let (mut seen, mut moved_at) = (HashMap::new(), Instant::now());
    while let Some(&first_unfinished) = awaited.keys().next() {
        let rows: Vec<(i64, i64)> =
            sqlx::query_as("SELECT slot, transaction_id FROM core.transaction_rows WHERE slot >= $1")
                .bind(first_unfinished)
                // A plan kept from when the table was empty would read all of it.
                .persistent(false)
                .fetch_all(&mut *connection)
                .await?;
        let now = SystemTime::now();
        for (slot, id) in rows {
            if *seen.entry(id).or_insert(now) == now {
                awaited.entry(slot).and_modify(|left| *left = left.saturating_sub(1));
                moved_at = Instant::now();
            }
        }
        awaited.retain(|_, left| *left > 0);
        ensure!(moved_at.elapsed() < STALLED_AFTER, "nothing reached core for {STALLED_AFTER:?}");
        sleep(LOOK_EVERY).await;
    }
    Ok(seen)
}

async fn sorted_latencies_ms(rig: &Rig, seen: &HashMap<i64, SystemTime>) -> Result<Vec<f64>> {
    let received: Vec<(i64, f64)> = sqlx::query_as(
        "SELECT raw_transaction_id, extract(epoch FROM received_at)::float8 FROM raw.observations",
    )
    .fetch_all(&rig.database)
    .await?;
    let mut latencies = Vec::new();
    for (id, received_at) in received {
        let seen_at = seen.get(&id).context("an observed transaction was never seen in core")?;
        latencies.push(1000.0 * (unix_seconds(*seen_at) - received_at));
    }
    latencies.sort_by(f64::total_cmp);
    Ok(latencies)
}
