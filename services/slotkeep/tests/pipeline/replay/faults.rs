//! Campaigns that are cancelled, killed, crowded or cut off from NATS.

use serde_json::json;
use sqlx::PgConnection;

use super::{CANCELLATIONS, REQUESTS, User, add_tombstones, blocks, counts, everything, seventy};
use crate::harness::{Bed, Running};

/// Until the connection is dropped, the chunks that reach `slots` stop at their first lock.
pub async fn hold(bed: &Bed, slots: &str) -> PgConnection {
    let mut connection = bed.connect().await;
    let lock = format!("BEGIN; SELECT FROM raw.transactions WHERE slot {slots} FOR UPDATE");
    sqlx::raw_sql(sqlx::AssertSqlSafe(lock)).execute(&mut connection).await.unwrap();
    connection
}

pub async fn wait_until_held(bed: &Bed, chunks: i64) {
    let waiting = "pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%FOR NO KEY UPDATE'";
    bed.wait_for_count(waiting, chunks).await;
}

/// 5,070 candidates, in six chunks.
pub async fn six_chunks() -> Bed {
    let bed = seventy().await;
    add_tombstones(&bed, 5000).await;
    bed
}

#[tokio::test]
async fn concurrency_holds_across_replicas_and_a_cancellation_admits_no_more() {
    let bed = six_chunks().await;
    let (_replicas, mut user) = ([bed.run(&[]).await, bed.run(&[]).await], User::of(&bed).await);
    let held = hold(&bed, ">= 0").await;
    let mut request = everything("wide", true);
    request["concurrency"] = json!(3);
    user.publish(REQUESTS, request.to_string()).await;
    // Each replica has two workers, so both have joined in.
    wait_until_held(&bed, 3).await;

    user.publish(CANCELLATIONS, r#"{"id": "wide"}"#).await;
    bed.wait_for_count("ops.campaigns WHERE cancelled AND state = 'running'", 1).await;
    drop(held);
    let end = user.next_end().await;
    assert_eq!((&end["state"], &end["cancelled"]), (&json!("cancelled"), &json!(true)));
    assert_eq!(counts(&end, ["selected", "started", "completed", "not_started"]), [5070, 3000, 3000, 2070]);
    assert_eq!(bed.count("ops.campaign_chunks").await, 0);
}

#[tokio::test]
async fn a_killed_workers_chunks_are_done_once_even_if_nats_is_lost_too() {
    let mut bed = six_chunks().await;
    let slotkeep = bed.run(&[]).await;
    let held = hold(&bed, "IN (16, 1004)").await;
    User::of(&bed).await.publish(REQUESTS, everything("sturdy", true).to_string()).await;
    wait_until_held(&bed, 2).await;
    slotkeep.kill().await;
    drop(held);
    assert_eq!(bed.rows("SELECT started, completed, extracted FROM ops.campaigns").await, ["3000|1000|0"]);

    bed.nats.wipe().await.unwrap();
    bed.nats.restart().await.unwrap();
    let mut user = User::of(&bed).await;
    let _slotkeep = bed.run(&[]).await;
    let end = user.next_end().await;
    assert_eq!(counts(&end, ["selected", "started", "completed", "extracted"]), [5070, 5070, 5070, 70]);
    assert_eq!(bed.count("ops.processing_ledger WHERE attempt_count = 2").await, 70);
}

#[tokio::test]
async fn chunks_that_never_commit_are_stopped_short_by_a_cancellation() {
    let bed = six_chunks().await;
    let mut user = User::of(&bed).await;
    let slotkeep =
        Running::ready(bed.command(&["run"]).env("FAILPOINTS", "replay.before_commit=return")).await;
    let mut request = everything("doomed", true);
    request["concurrency"] = json!(1);
    user.publish(REQUESTS, request.to_string()).await;
    slotkeep.wait_for_log("injected at replay.before_commit").await;
    user.publish(CANCELLATIONS, r#"{"id": "doomed"}"#).await;
    let end = user.next_end().await;
    assert_eq!(
        counts(&end, ["started", "completed", "cancelled_candidates", "not_started"]),
        [1000, 0, 1000, 4070]
    );
    assert_eq!(bed.count("ops.processing_ledger WHERE attempt_count > 1").await, 0);
}

#[tokio::test]
async fn a_request_and_its_cancellation_wait_for_a_worker() {
    let bed = six_chunks().await;
    let (mut user, held) = (User::of(&bed).await, hold(&bed, ">= 0").await);
    user.publish(REQUESTS, everything("early", true).to_string()).await;
    user.publish(CANCELLATIONS, r#"{"id": "early"}"#).await;
    let _slotkeep = bed.run(&[]).await;
    bed.wait_for_count("ops.campaigns WHERE cancelled", 1).await;
    drop(held);
    let end = user.next_end().await;
    assert_eq!((&end["state"], &end["selected"]), (&json!("cancelled"), &json!(5070)));
}

#[tokio::test]
async fn a_live_backlog_that_never_clears_does_not_starve_a_campaign() {
    let bed = seventy().await;
    // Not due for the sweeper, and with no hint, so it stays.
    bed.execute("INSERT INTO ops.extraction_queue (transaction_ids, created_at) VALUES ('{0}', 'infinity')")
        .await;
    let (_slotkeep, mut user) = (bed.run(&[]).await, User::of(&bed).await);
    assert_eq!(user.replay(everything("patient", true)).await["extracted"], 70);
    assert_eq!(bed.count("ops.campaigns WHERE ended_at >= created_at + interval '0.5 seconds'").await, 1);
}

#[tokio::test]
async fn overlapping_forced_campaigns_beside_enrichment_leave_the_store_clean() {
    let (bed, complete) = (Bed::new().await, blocks(30));
    let mut partial = complete.clone();
    for transaction in partial.iter_mut().flat_map(|block| &mut block.transactions) {
        let meta = transaction.meta.as_mut().unwrap();
        (meta.log_messages, meta.inner_instructions) = (None, None);
    }
    bed.import_blocks(&partial).await;
    let (_replicas, mut user) = ([bed.run(&[]).await, bed.run(&[]).await], User::of(&bed).await);

    // All three meet at one slot.
    let held = hold(&bed, "= 25").await;
    user.publish(REQUESTS, everything("first", true).to_string()).await;
    user.publish(REQUESTS, everything("second", true).to_string()).await;
    wait_until_held(&bed, 2).await;
    let release = async {
        wait_until_held(&bed, 3).await;
        drop(held);
    };
    tokio::join!(bed.import_blocks(&complete), release);
    for _ in 0..2 {
        assert_eq!(counts(&user.next_end().await, ["extracted", "failed"]), [300, 0]);
    }
    assert!(bed.count("core.logs").await > 0);
    bed.slotkeep(&["verify"]).await.ok();
}
