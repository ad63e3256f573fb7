//! Failures of our own side: commits, poison, and the loss of PostgreSQL, NATS or a process.

use slotkeep_simchain::{Block, Encoding, Settings, Traffic};

use crate::harness::{Bed, Live, Running, START, eventually, transaction_count};

const CORE_TABLES: [&str; 6] = [
    "core.transaction_rows",
    "core.instruction_rows",
    "core.inner_instruction_rows",
    "core.balance_rows",
    "core.address_index",
    "ops.ledger_entries",
];

fn blocks() -> Vec<Block> {
    Traffic::new(2).unbroken().blocks(10..=14).collect()
}

async fn run_failing(bed: &Bed, failpoints: &str, args: &[&str]) -> Running {
    Running::ready(bed.command(&["run"]).args(args).env("FAILPOINTS", failpoints)).await
}

#[tokio::test]
async fn an_error_between_the_core_inserts_and_the_commit_leaves_no_trace() {
    for failpoint in ["core.after_inserts", "stored.before_commit"] {
        let (bed, live) = (Bed::new().await, Live::new());
        let failing =
            run_failing(&bed, &format!("{failpoint}=return"), &["--grpc", &live.node.grpc_url()]).await;
        live.subscribed().await;
        live.publish(START + 1..=START + 3);
        bed.wait_for_count("raw.transactions", 24).await;
        eventually("extraction has failed twice", async || {
            failing.total("core-extract", "store_failures").await > 1
        })
        .await;
        failing.kill().await;
        for table in CORE_TABLES {
            assert_eq!(bed.count(table).await, 0, "{table}");
        }
        assert_eq!(bed.count("raw.transactions WHERE processing_state = 'received'").await, 24);

        let _healthy = bed.run(&[]).await;
        bed.wait_for_count("ops.processing_ledger WHERE status = 'succeeded' AND attempt_count = 1", 24)
            .await;
    }
}

#[tokio::test]
async fn errors_on_either_side_of_each_commit_neither_lose_nor_repeat_anything() {
    let (bed, blocks) = (Bed::new().await, blocks());
    let places = ["before_commit", "after_commit", "before_acknowledge"];
    let failpoints = ["ingress", "stored"]
        .map(|lane| places.map(|place| format!("{lane}.{place}=1*return")).join(";"))
        .join(";");
    let running = run_failing(&bed, &failpoints, &[]).await;
    // In parts, since the first loses its hint and so meets no acknowledgement in core-extract.
    for part in blocks.chunks(2) {
        bed.import_blocks(part).await;
    }
    eventually("every failpoint has struck", async || {
        running.total("raw-persist", "store_failures").await
            + running.total("core-extract", "store_failures").await
            == 6
    })
    .await;
    for relation in ["raw.observations", "core.transactions", "ops.processing_ledger WHERE attempt_count = 1"]
    {
        assert_eq!(bed.count(relation).await, transaction_count(&blocks), "{relation}");
    }
    bed.slotkeep(&["verify"]).await.ok();
}

#[tokio::test]
async fn a_poisoned_transaction_fails_alone_at_either_stage() {
    let (bed, blocks) = (Bed::new().await, blocks());
    let (unstorable, unextractable) =
        (blocks[1].transactions[4].signature(), blocks[3].transactions[7].signature());
    bed.slotkeep(&["migrate"]).await.ok();
    bed.execute(&format!(
        "ALTER TABLE raw.transactions ADD CONSTRAINT poison CHECK (signature <> '{unstorable}');
         CREATE FUNCTION is_healthy(bigint) RETURNS boolean LANGUAGE sql
             RETURN (SELECT signature <> '{unextractable}' FROM raw.transactions WHERE id = $1);
         ALTER TABLE core.balance_rows ADD CONSTRAINT poison CHECK (is_healthy(transaction_id))"
    ))
    .await;
    bed.write_blocks("blocks", &blocks, Encoding::Base64);
    let finished = bed.slotkeep(&["import", "blocks", "--json"]).await;
    assert_eq!(finished.failed_with("could not be extracted").json()["failed"], 2);

    assert_eq!(bed.count("core.transactions").await, transaction_count(&blocks) - 2);
    assert_eq!(
        bed.rows("SELECT signature, error_code FROM ops.dead_letters").await,
        [format!("{unstorable}|store_rejected")]
    );
    let failed =
        "SELECT signature, lifecycle_reason LIKE '%at poison', status, attempt_count FROM raw.transactions
                  JOIN ops.processing_ledger ON input_key = signature WHERE processing_state = 'failed'";
    assert_eq!(bed.rows(failed).await, [format!("{unextractable}|t|failed|1")]);
    assert_eq!(bed.count(&format!("core.instructions WHERE signature = '{unextractable}'")).await, 0);
}

#[tokio::test]
async fn a_worker_that_hangs_in_the_middle_of_a_copy_loses_its_locks() {
    let bed = Bed::new().await;
    let _running = bed.run(&[]).await;
    let (mut worker, mut stranger) = (bed.connect().await, bed.connect().await);
    let mut copies = Vec::new();
    for (connection, name) in [(&mut stranger, "another program"), (&mut worker, "slotkeep")] {
        let begin = format!("SET application_name = '{name}'; BEGIN; SELECT pg_current_xact_id()");
        sqlx::raw_sql(sqlx::AssertSqlSafe(begin)).execute(&mut *connection).await.unwrap();
        copies.push(connection.copy_in_raw("COPY raw.slots FROM STDIN").await.unwrap());
    }
    let copying = "pg_stat_activity WHERE query = 'COPY raw.slots FROM STDIN'";
    bed.wait_for_count(copying, 2).await;
    bed.wait_for_count(copying, 1).await;
    assert_eq!(bed.rows(&format!("SELECT application_name FROM {copying}")).await, ["another program"]);
}

fn resident_bytes(running: &Running) -> u64 {
    let pages = std::fs::read_to_string(format!("/proc/{}/statm", running.pid())).unwrap();
    pages.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * rustix::param::page_size() as u64
}

#[tokio::test]
async fn without_postgres_the_stream_fills_the_source_waits_and_then_all_arrives() {
    let mut bed = Bed::new().await;
    let traffic = Traffic { transactions_per_block: 40, ..Traffic::new(4).unbroken() };
    let live = Live::with(traffic, Settings { max_reader_lag_slots: None, ..Settings::default() });
    let running = bed.run(&["--grpc", &live.node.grpc_url(), "--stream-size", "4MiB"]).await;
    live.subscribed().await;
    live.publish_bulky(START + 1..=START + 1);
    bed.wait_for_count("core.transactions", 40).await;

    bed.postgres.stop().await.unwrap();
    live.publish_bulky(START + 2..=START + 60);
    let gauge = async |role, name: &str| running.snapshot(role).await[name].as_u64().unwrap();
    eventually("the stream and the window are full", async || {
        gauge("raw-persist", "queue_depth_bytes").await > 3 << 20
            && gauge("signal", "window_depth_bytes").await > 15 << 20
    })
    .await;
    assert_eq!(running.get("/healthz").await.status(), 200);
    assert_eq!(running.get("/readyz").await.status(), 503);
    let (memory, failures) = (resident_bytes(&running), running.total("raw-persist", "store_failures").await);
    live.publish_bulky(START + 61..=START + 120);
    eventually("the outage has gone on", async || {
        running.total("raw-persist", "store_failures").await >= failures + 3
    })
    .await;
    assert!(running.total("signal", "admitted").await < 40 * 40);
    assert!(running.total("signal", "backpressure_waits").await > 0);
    assert!(resident_bytes(&running) < memory + (48 << 20), "{memory} grew to {}", resident_bytes(&running));

    bed.postgres.restart().await.unwrap();
    bed.wait_for_exactly(live.signatures()).await;
    assert_eq!(bed.count("raw.observations").await, 40 * 120);
    running.stop().await.ok();
}

#[tokio::test]
async fn losing_all_nats_storage_loses_no_transaction() {
    let (mut bed, live) = (Bed::new().await, Live::new());
    let signal = bed.run(&["--role", "signal", "--grpc", &live.node.grpc_url()]).await;
    let persist = bed.run(&["--role", "raw-persist"]).await;
    live.subscribed().await;
    // These leave hints that nobody reads, and the next ones batches that nobody reads.
    live.publish(START + 1..=START + 2);
    bed.wait_for_count("raw.transactions", 16).await;
    persist.stop().await.ok();
    live.publish(START + 3..=START + 4);
    eventually("all are admitted", async || signal.total("signal", "admitted").await == 32).await;
    assert_eq!(bed.count(&format!("ops.coverage WHERE covered @> {}::bigint", START + 3)).await, 0);

    bed.nats.wipe().await.unwrap();
    bed.nats.restart().await.unwrap();
    let _storing = bed.run(&["--role", "raw-persist,core-extract"]).await;
    bed.wait_for_exactly(live.signatures()).await;
    assert_eq!(bed.count("raw.observations").await, 32);
}

#[tokio::test]
async fn running_services_find_their_streams_again_after_nats_is_replaced() {
    let (mut bed, live) = (Bed::new().await, Live::new());
    let _running = bed.run(&["--grpc", &live.node.grpc_url()]).await;
    live.subscribed().await;
    bed.nats.wipe().await.unwrap();
    live.publish(START + 1..=START + 2);
    bed.nats.restart().await.unwrap();
    bed.wait_for_exactly(live.signatures()).await;
}

#[tokio::test]
async fn four_roles_with_two_replicas_each_outlive_the_death_of_one_of_each() {
    let (bed, live) = (Bed::new().await, Live::new());
    let (grpc, rpc) = (live.node.grpc_url(), live.node.rpc_url());
    let replicas = async || {
        let args = ["--grpc", &grpc, "--rpc", &rpc, "--payload", "hydrate", "--rpc-rate", "1000", "--role"];
        let roles = ["signal", "hydration", "raw-persist", "core-extract"];
        futures::future::join_all(roles.map(async |role| bed.run(&[&args[..], &[role]].concat()).await)).await
    };
    let doomed = replicas().await;
    live.subscribed().await;
    let survivors = replicas().await;
    live.publish(START + 1..=START + 5);
    bed.wait_for_exactly(live.signatures()).await;
    assert_eq!(live.node.subscribe_requests().len(), 1);

    for (process, slot) in doomed.into_iter().zip((START + 6..).step_by(3)) {
        live.publish(slot..=slot + 2);
        process.kill().await;
    }
    bed.wait_for_exactly(live.signatures()).await;
    for process in survivors {
        process.stop().await.ok();
    }
    bed.slotkeep(&["verify"]).await.ok();
}

#[tokio::test]
async fn an_actor_that_keeps_failing_ends_the_process() {
    let (bed, live) = (Bed::new().await, Live::new());
    let running = bed.run(&["--grpc", &live.node.grpc_url(), "--shutdown-drain-timeout", "300ms"]).await;
    live.subscribed().await;
    bed.execute("ALTER TABLE raw.documents RENAME TO elsewhere").await;
    live.publish(START + 1..=START + 1);
    running.wait().await.failed_with("keeps failing");
    assert_eq!(bed.count("ops.dead_letters").await, 0);
}
