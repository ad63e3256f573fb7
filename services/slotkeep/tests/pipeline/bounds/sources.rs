//! Transactions of 600 kB, through each way of acquiring them from a node.

use std::time::Duration;

use slotkeep_simchain::{Edit, Fault, Scope, Settings, Traffic, addresses::SYSTEM_PROGRAM};

use crate::harness::{Bed, Live, START, run_with_limits};

const TRANSACTIONS_PER_BLOCK: u64 = 10;

/// The node pads each transaction as it serves it, so that the test itself holds none.
fn start_node() -> Live {
    let transactions_per_block = TRANSACTIONS_PER_BLOCK.try_into().unwrap();
    let traffic = Traffic { transactions_per_block, fee_only_percent: 0, ..Traffic::new(3).unbroken() };
    let live = Live::with(traffic, Settings::default());
    live.node.inject(Fault::Edit(Edit::PadLogs(600_000)), Scope::calls());
    live.node.inject(Fault::Edit(Edit::PadLogs(600_000)), Scope::updates());
    live
}

/// Only the acquiring roles share the measured process; the stages behind them have tests of their own.
async fn stream_transactions(count: u64, flags: &[&str]) {
    let (bed, live) = (Bed::new().await, start_node());
    let url = if flags[0] == "--ws" { live.node.ws_url() } else { live.node.grpc_url() };
    let args = [
        flags[0],
        &url,
        "--rpc",
        &live.node.rpc_url(),
        "--rpc-rate=5000",
        "--interval=1h",
        "--role=signal,hydration",
    ];
    let running = bed.run(&[&args[..], &flags[1..]].concat()).await;
    let _storing = bed.run(&["--role=raw-persist"]).await;
    live.subscribed().await;
    live.publish(START + 1..=START + count / TRANSACTIONS_PER_BLOCK);
    // In steps, since each wait has a timeout.
    for stored_count in (0..=count).step_by(100).skip(1) {
        let enough = format!("(SELECT FROM raw.transactions HAVING count(*) >= {stored_count}) t");
        bed.wait_for_count(&enough, 1).await;
    }
    running.check_peak_memory();
}

async fn backfill_blocks(count: u64) {
    let (bed, live) = (Bed::new().await, start_node());
    let last = START + count / TRANSACTIONS_PER_BLOCK;
    live.publish(START + 1..=last);
    let _storing = bed.run(&["--role=raw-persist,core-extract"]).await;
    let slots = format!("--slots={}..{last}", START + 1);
    let args = [
        "backfill",
        "--rpc",
        &live.node.rpc_url(),
        "--rpc-rate=5000",
        &slots,
        "--address",
        &SYSTEM_PROGRAM.to_string(),
    ];
    run_with_limits(&mut bed.command(&args), Duration::from_secs(120 + count / 3)).await.finished.ok();
    bed.wait_for_exactly(live.chain.signatures(START + 1.., |it| it.mentions(&SYSTEM_PROGRAM))).await;
}

async fn acquire_by_each_source(count: u64) {
    stream_transactions(count, &["--grpc"]).await;
    stream_transactions(count, &["--ws", "--ws-method=transaction"]).await;
    stream_transactions(count, &["--grpc", "--grpc-updates=status", "--block-threshold=1000"]).await;
    backfill_blocks(count).await;
}

/// Enough to fill one chunk of the largest count.
#[tokio::test]
async fn a_stream_of_large_transactions_stays_within_the_limit() {
    stream_transactions(500, &["--grpc"]).await;
}

#[tokio::test]
#[ignore = "slow: run ./dev bounds"]
async fn usual_size_from_each_source() {
    acquire_by_each_source(1000).await;
}

#[tokio::test]
#[ignore = "slow: run ./dev bounds"]
async fn tenfold_size_from_each_source() {
    acquire_by_each_source(10_000).await;
}
