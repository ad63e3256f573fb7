//! Kills, races, outages and damage.

use super::*;
use crate::harness::Running;

async fn die_at(bed: &Bed, step: &str, rules: &[&str]) {
    let mut command = bed.command(&["retain"]);
    let died = Finished::of(command.args(rules).env("FAILPOINTS", format!("retention.{step}=panic"))).await;
    assert_eq!(died.code, Some(101), "{step}: {died:#?}");
    bed.execute("UPDATE ops.leases SET expires_at = now()").await;
    assert_verifies(bed).await;
}

/// Starts a pass that has read its documents, and waits to write them until the connection is dropped.
async fn held_pass(bed: &Bed) -> (Running, sqlx::PgConnection) {
    let mut gate = bed.connect().await;
    sqlx::raw_sql("BEGIN; LOCK ops.loose_files").execute(&mut gate).await.unwrap();
    let pass = Running::spawn(bed.command(&["retain", "--json"]).args(ARCHIVE_ALL));
    bed.wait_for_count("pg_locks WHERE NOT granted", 1).await;
    (pass, gate)
}

#[tokio::test]
async fn dying_at_any_step_loses_nothing_and_the_next_pass_leaves_no_junk() {
    let bed = bed_with(&blocks(500..504)).await;
    for step in ["before_commit", "after_commit"] {
        die_at(&bed, step, &["--compact-before", "503"]).await;
    }
    for step in ["before_write", "after_write", "before_commit", "after_commit"] {
        die_at(&bed, step, &ARCHIVE_ALL).await;
    }
    let half_written = "SELECT location || '/' || file_name || '#1' FROM ops.loose_files, raw.archives";
    std::fs::write(&bed.rows(half_written).await[0], "half").unwrap();
    for step in ["after_purge", "after_write", "after_delete"] {
        die_at(&bed, step, &["--purge-before", "501"]).await;
    }
    die_at(&bed, "after_core", &["--drop-core-before", "9000"]).await;

    retain(&bed, &ARCHIVE_ALL).await;
    assert_eq!(states(&bed).await, ["archived|60", "purged|20"]);
    assert_eq!(bed.count("core.address_index").await, 0);
    assert_no_junk(&bed).await;
    assert_verifies(&bed).await;
}

#[tokio::test]
async fn an_enrichment_in_the_middle_of_a_pass_wins() {
    let whole = blocks(500..502);
    let bed = bed_with(&without_metadata(whole.clone())).await;
    let (pass, gate) = held_pass(&bed).await;
    bed.import_blocks(&whole[..1]).await;
    drop(gate);

    assert_eq!(pass.wait().await.ok().json()["archived"]["count"], 20);
    assert_eq!(states(&bed).await, ["archived|20", "full|20"]);
    assert!(get(&bed, &whole[0]).await.ok().json()["meta"].is_object());
    assert_no_junk(&bed).await;
    assert_verifies(&bed).await;
}

#[tokio::test]
async fn a_pass_that_lost_its_lease_changes_nothing() {
    let bed = bed_with(&blocks(500..501)).await;
    let (pass, gate) = held_pass(&bed).await;
    bed.execute("UPDATE ops.leases SET fence = fence + 1, expires_at = now()").await;
    drop(gate);

    pass.wait().await.failed_with("lease_lost");
    assert_eq!(states(&bed).await, ["full|20"]);
    retain(&bed, &ARCHIVE_ALL).await;
    assert_no_junk(&bed).await;
}

#[tokio::test]
async fn an_archive_that_is_away_holds_up_only_what_needs_it() {
    let whole = blocks(500..503);
    let bed = bed_with(&without_metadata(whole[..1].to_vec())).await;
    retain(&bed, &ARCHIVE_ALL).await;
    let (cold, away) = (bed.dir.path().join("cold"), bed.dir.path().join("away"));
    std::fs::rename(&cold, &away).unwrap();
    let _running = bed.run(&[]).await;

    get(&bed, &whole[0]).await.failed_with("archive_unavailable");
    let imported = import(&bed, &whole).await;
    let report = imported.json();
    assert_eq!(imported.code, Some(1));
    assert_eq!([&report["inserted"], &report["deferred"], &report["failed"]], [40, 20, 0]);
    assert!(bed.slotkeep(&["status"]).await.ok().stdout.contains("20 sightings wait for an archive"));
    let rules = ["--archive-before", "502", "--archive-to", "cold", "--compact-before", "503"];
    try_retain(&bed, &rules).await.failed_with("archive_unavailable");
    assert_eq!(states(&bed).await, ["archived|20", "compacted|20", "full|20"]);
    assert!(!cold.exists());

    std::fs::rename(&away, &cold).unwrap();
    bed.wait_for_count("core.transactions WHERE fee IS NOT NULL", 60).await;
    assert_eq!(bed.count("ops.dead_letters").await + bed.count("ops.deferred_sightings").await, 0);
    assert_verifies(&bed).await;
}

#[tokio::test]
async fn verify_goes_on_past_a_lost_archive_file() {
    let bed = bed_with(&blocks(500..502)).await;
    retain(&bed, &["--archive-before", "501", "--archive-to", "cold"]).await;
    std::fs::remove_file(&archive_files(&bed)[0]).unwrap();

    let verified = bed.slotkeep(&["verify", "--json"]).await;
    let report = verified.json();
    assert_eq!(verified.code, Some(1));
    assert_eq!([&report["transactions"], &report["anomaly_count"]], [40, 20]);
    assert_eq!(report["anomalies"][0]["kind"], "archive_unavailable");
}

#[tokio::test]
async fn damage_is_reported_and_never_packed() {
    let bed = bed_with(&blocks(500..501)).await;
    bed.execute(
        "UPDATE raw.documents SET body = 'x' WHERE transaction_id = (SELECT min(id) FROM raw.transactions)",
    )
    .await;
    try_retain(&bed, &ARCHIVE_ALL).await.failed_with("1 damaged documents");
    assert_eq!(states(&bed).await, ["archived|19", "full|1"]);

    std::fs::write(&archive_files(&bed)[0], "overwritten").unwrap();
    assert_eq!(bed.slotkeep(&["verify", "--json"]).await.json()["anomaly_count"], 20);
}
