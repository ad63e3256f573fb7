//! SIGTERM for each role, while it has work in hand that a lock holds up.

use std::time::Duration;

use rustix::process::Signal;
use slotkeep_simchain::{Settings, Traffic};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::harness::{Bed, Live, Running, START};

const ROLES: [&str; 4] = ["signal", "hydration", "raw-persist", "core-extract"];

/// Publishes a slot, and sends SIGTERM once its transaction waits to be written to `table`.
/// It waits until the connection is closed.
async fn stop_with_work(bed: &Bed, live: &Live, running: &Running, table: &str, slot: u64) -> PgConnection {
    let mut gate = bed.connect().await;
    sqlx::raw_sql(AssertSqlSafe(format!("BEGIN; LOCK {table} IN SHARE MODE")))
        .execute(&mut gate)
        .await
        .unwrap();
    live.publish(slot..=slot);
    let waiting = format!(
        "(SELECT FROM pg_locks WHERE NOT granted AND relation = '{table}'::regclass LIMIT 1) waiting"
    );
    bed.wait_for_count(&waiting, 1).await;
    running.signal(Signal::TERM);
    running.wait_for_log("draining").await;
    gate
}

/// `role` cannot finish while `table` is locked. Once it has, `done` has a row.
async fn drains_or_says_that_it_could_not(role: &str, table: &str, done: &str) {
    let bed = Bed::new().await;
    let live =
        Live::with(Traffic { transactions_per_block: 1, ..Traffic::new(5).unbroken() }, Settings::default());
    let (grpc, rpc) = (live.node.grpc_url(), live.node.rpc_url());
    let payload = if role == "hydration" { "hydrate" } else { "direct" };
    let run = async |roles: &str, drain: &str| {
        let sources = ["--grpc", &grpc, "--rpc", &rpc, "--payload", payload];
        bed.run(&[&sources[..], &["--role", roles, "--shutdown-drain-timeout", drain]].concat()).await
    };
    let others: Vec<_> = ROLES.into_iter().filter(|other| *other != role).collect();
    let _others = run(&others.join(","), "1s").await;

    let mut patient = run(role, "100s").await;
    live.subscribed().await;
    let gate = stop_with_work(&bed, &live, &patient, table, START + 1).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(patient.ended(), None);
    gate.close().await.unwrap();
    patient.wait().await.ok();
    assert_eq!(bed.count(done).await, 1);
    bed.wait_for_exactly(live.signatures()).await;
    bed.wait_for_count("ops.feed_outbox", 0).await;

    let hasty = run(role, "300ms").await;
    live.subscribed().await;
    let gate = stop_with_work(&bed, &live, &hasty, table, START + 2).await;
    hasty.wait().await.failed_with("drain_timeout");
    assert_eq!(bed.count(done).await, 1);
    gate.close().await.unwrap();

    let _next = run(role, "1s").await;
    bed.wait_for_exactly(live.signatures()).await;
    bed.wait_for_count(&format!("ops.coverage WHERE covered @> int8range({START}, {START} + 2, '(]')"), 1)
        .await;
    bed.slotkeep(&["verify"]).await.ok();
}

#[tokio::test]
async fn signal_waits_for_its_receipts() {
    drains_or_says_that_it_could_not("signal", "raw.transactions", "raw.transactions").await;
}

#[tokio::test]
async fn hydration_waits_for_what_it_has_fetched() {
    drains_or_says_that_it_could_not("hydration", "raw.transactions", "raw.transactions").await;
}

#[tokio::test]
async fn raw_persist_finishes_its_commit() {
    drains_or_says_that_it_could_not("raw-persist", "raw.transactions", "raw.transactions").await;
}

#[tokio::test]
async fn core_extract_finishes_its_commit() {
    drains_or_says_that_it_could_not("core-extract", "ops.feed_outbox", "core.transactions").await;
}

#[tokio::test]
async fn the_console_does_not_wait_for_an_idle_client() {
    let bed = Bed::new().await;
    let console = bed.run(&["--role", "console"]).await;
    let _idle = tokio::net::TcpStream::connect(console.url("").trim_start_matches("http://")).await.unwrap();
    console.stop().await.ok();
}
