//! `slotkeep replay`

use rustix::process::Signal;
use serde_json::json;

use super::{
    SIGNATURE_OF_N, add_tombstones, counts,
    faults::{hold, six_chunks, wait_until_held},
    seventy,
};
use crate::harness::Running;

#[tokio::test]
async fn an_untidy_list_is_a_clean_one_and_its_faults_are_named() {
    let bed = seventy().await;
    let listed = bed.rows("SELECT signature FROM raw.transactions LIMIT 2").await;
    bed.write("untidy", format!("\u{feff}{0}\r\n\r\n  {1} \r\n{0}", listed[0], listed[1]));
    let end = bed.slotkeep(&["replay", "--signatures", "untidy", "--force", "--json"]).await.ok().json();
    assert_eq!(counts(&end, ["selected", "extracted", "missing"]), [2, 2, 0]);

    let unknown = "1".repeat(64);
    bed.write("unknown", format!("{}\n{unknown}\n", listed[0]));
    let finished = bed.slotkeep(&["replay", "--signatures", "unknown", "--id", "mine"]).await;
    assert!(finished.failed_with(&format!("{unknown} is not stored")).stdout.contains("1 skipped"));

    bed.write("bad", format!("{}\n\nnonsense\n", listed[0]));
    bed.slotkeep(&["replay", "--signatures", "bad"]).await.failed_with("bad: line 3");
    bed.slotkeep(&["replay", "--stale", "--id", "mine"]).await.failed_with("used for another request");
    bed.slotkeep(&["replay", "--cancel", "nobody"]).await.failed_with("there is no campaign nobody");
    bed.slotkeep(&["replay", "--stale", "--failed"]).await.failed_with("cannot be used with");
    bed.slotkeep(&["replay", "--stale", "--scope", "inner"]).await.failed_with("cannot be used with");
}

#[tokio::test]
async fn a_list_may_be_longer_than_a_nats_message() {
    let bed = seventy().await;
    add_tombstones(&bed, 12_000).await;
    let listed = bed.rows(&format!("SELECT {SIGNATURE_OF_N} FROM generate_series(1, 13200) n")).await;
    bed.write("long", listed.join("\n"));
    let finished = bed.slotkeep(&["replay", "--signatures", "long", "--json"]).await;
    let end = finished.failed_with("is not stored").json();
    assert_eq!(counts(&end, ["selected", "skipped", "missing"]), [12_000, 12_000, 1200]);
    assert_eq!(end["missing_signatures"].as_array().unwrap().len(), 1200);
    assert_eq!(bed.count("ops.campaign_lists").await, 0);
}

#[tokio::test]
async fn ctrl_c_cancels_the_campaign() {
    let bed = six_chunks().await;
    let held = hold(&bed, ">= 0").await;
    let replay = Running::spawn(&mut bed.command(&["replay", "--slots", "0..2000", "--force", "--json"]));
    wait_until_held(&bed, 2).await;
    replay.signal(Signal::INT);
    bed.wait_for_count("ops.campaigns WHERE cancelled", 1).await;
    drop(held);
    let end = replay.wait().await.failed_with("was cancelled").json();
    assert_eq!(
        (&end["state"], counts(&end, ["completed", "not_started"])),
        (&json!("cancelled"), [2000, 3070])
    );
}

#[tokio::test]
async fn a_campaign_can_be_left_running_and_cancelled_by_its_id() {
    let bed = six_chunks().await;
    let (_slotkeep, held) = (bed.run(&[]).await, hold(&bed, ">= 0").await);
    bed.wait_for_count("ops.instances WHERE role = 'core-extract'", 1).await;
    let start = ["replay", "--slots", "0..2000", "--force", "--id", "long", "--no-wait", "--json"];
    assert_eq!(bed.slotkeep(&start).await.ok().json()["state"], "running");
    let cancel = Running::spawn(&mut bed.command(&["replay", "--cancel", "long", "--json"]));
    bed.wait_for_count("ops.campaigns WHERE cancelled", 1).await;
    drop(held);
    assert_eq!(cancel.wait().await.ok().json()["state"], "cancelled");
}

#[tokio::test]
async fn it_follows_its_campaign_to_the_end_without_nats() {
    let mut bed = seventy().await;
    let held = hold(&bed, "= 10").await;
    let replay = Running::spawn(&mut bed.command(&["replay", "--slots", "10..16", "--force", "--json"]));
    wait_until_held(&bed, 1).await;
    bed.nats.wipe().await.unwrap();
    drop(held);
    assert_eq!(replay.wait().await.ok().json()["extracted"], 70);
}
