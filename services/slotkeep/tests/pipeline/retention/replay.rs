//! Replay of what retention has moved or removed.

use super::*;
use crate::harness::{Running, eventually};

const FORCE_ALL: [&str; 5] = ["replay", "--json", "--slots", "0..9000", "--force"];

async fn core_content(bed: &Bed) -> Vec<String> {
    let mut hashes = Vec::new();
    for relation in
        ["transactions", "account_keys", "instructions", "inner_instructions", "logs", "balance_changes"]
    {
        hashes.extend(
            bed.rows(&format!("SELECT count(*), sum(hashtext(r::text)) FROM core.{relation} r")).await,
        );
    }
    hashes
}

#[tokio::test]
async fn a_forced_replay_gives_the_same_core_from_every_stage_and_spares_the_purged() {
    let bed = bed_with(&blocks(500..504)).await;
    let before = core_content(&bed).await;
    let rules = [
        "--compact-before",
        "503",
        "--archive-before",
        "502",
        "--archive-to",
        "cold",
        "--purge-before",
        "501",
    ];
    retain(&bed, &rules).await;

    let report = bed.slotkeep(&FORCE_ALL).await.json();
    assert_eq!([&report["extracted"], &report["unavailable"]], [60, 20]);
    assert_eq!(bed.count("raw.transactions WHERE processing_state <> 'core_extracted'").await, 0);
    assert_eq!(core_content(&bed).await, before);
    assert_eq!(states(&bed).await, ["archived|20", "compacted|20", "full|20", "purged|20"]);

    bed.execute("UPDATE ops.ledger_entries SET processor_version = 0").await;
    let stale = bed.slotkeep(&["replay", "--json", "--stale"]).await.ok().json();
    assert_eq!([&stale["selected"], &stale["extracted"]], [60, 60]);
    assert_verifies(&bed).await;
}

#[tokio::test]
async fn dropped_core_rows_come_back_only_by_force() {
    let bed = bed_with(&blocks(500..502)).await;
    let before = core_content(&bed).await;
    retain(&bed, &["--compact-before", "9000", "--drop-core-before", "501"]).await;

    assert_eq!(bed.slotkeep(&["replay", "--json", "--slots", "0..9000"]).await.ok().json()["skipped"], 40);
    bed.execute("UPDATE ops.ledger_entries SET processor_version = 0").await;
    assert_eq!(bed.slotkeep(&["replay", "--json", "--stale"]).await.ok().json()["selected"], 20);
    assert_eq!(bed.count("core.transactions").await, 20);
    assert_verifies(&bed).await;

    assert_eq!(bed.slotkeep(&FORCE_ALL).await.ok().json()["extracted"], 40);
    assert_eq!(core_content(&bed).await, before);
    assert_eq!(bed.count("ops.processing_ledger WHERE output_removed_at IS NOT NULL").await, 0);
    assert_verifies(&bed).await;
}

#[tokio::test]
async fn a_replay_waits_for_its_archive_while_new_transactions_and_other_campaigns_go_on() {
    let bed = bed_with(&blocks(500..501)).await;
    retain(&bed, &ARCHIVE_ALL).await;
    let (cold, away) = (bed.dir.path().join("cold"), bed.dir.path().join("away"));
    std::fs::rename(&cold, &away).unwrap();
    let services = bed.run(&[]).await;
    let replay = Running::spawn(&mut bed.command(&FORCE_ALL));
    services.wait_for_log("archive_unavailable").await;

    bed.import_blocks(&blocks(9500..9501)).await;
    let other = bed.slotkeep(&["replay", "--json", "--slots", "9500..9500", "--force"]).await;
    assert_eq!(other.ok().json()["extracted"], 20);
    let faults = async || services.snapshot("core-extract").await["faults"].to_string();
    assert!(faults().await.contains("waits: the archive cannot be used"));

    std::fs::rename(&away, &cold).unwrap();
    let report = replay.wait().await.ok().json();
    assert_eq!([&report["extracted"], &report["failed"]], [20, 0]);
    eventually("the fault is gone", async || faults().await == "{}").await;
    assert_verifies(&bed).await;
}

#[tokio::test]
async fn passes_beside_enrichment_replay_and_verify_leave_the_store_clean() {
    let whole = blocks(500..512);
    let bed = bed_with(&without_metadata(whole[4..].to_vec())).await;
    let policy = [
        ["--compact-before", "9000"],
        ["--archive-before", "508"],
        ["--archive-to", "cold"],
        ["--drop-core-before", "506"],
        ["--retain-every", "100ms"],
    ];
    let services = bed.run(policy.as_flattened()).await;
    for some in whole.chunks(4).rev() {
        let (_, replayed, _) =
            tokio::join!(bed.import_blocks(some), bed.slotkeep(&FORCE_ALL), assert_verifies(&bed));
        replayed.ok();
    }
    bed.wait_for_count("raw.documents", 0).await;
    bed.wait_for_count("core.transactions", 120).await;
    services.stop().await.ok();

    bed.execute("UPDATE ops.leases SET expires_at = now()").await;
    retain(&bed, policy[..4].as_flattened()).await;
    assert_eq!(states(&bed).await, ["archived|160", "compacted|80"]);
    assert_eq!(bed.count("core.transactions WHERE fee IS NOT NULL").await, 120);
    assert_no_junk(&bed).await;
    assert_verifies(&bed).await;
}
