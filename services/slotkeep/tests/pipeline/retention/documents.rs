//! What each stage does to documents.

use serde_json::json;

use super::*;

/// Whether any document, pack or archive file holds the signature of the block's first transaction.
async fn holds_bytes_of(bed: &Bed, block: &Block) -> bool {
    let mut packs: Vec<Vec<u8>> = sqlx::query_scalar("SELECT body FROM raw.pack_bodies")
        .fetch_all(&mut bed.connect().await)
        .await
        .unwrap();
    packs.extend(archive_files(bed).iter().map(|path| std::fs::read(path).unwrap()));
    let signature = block.transactions[0].signature().0;
    let is_in =
        |pack: &Vec<u8>| zstd::decode_all(&pack[..]).unwrap().windows(64).any(|bytes| bytes == signature);
    packs.iter().any(is_in) || bed.count(&format!("raw.documents WHERE slot = {}", block.slot)).await > 0
}

#[tokio::test]
async fn compacted_and_archived_documents_read_as_they_did_before() {
    let blocks = blocks(500..503);
    let bed = bed_with(&blocks).await;
    let before = get(&bed, &blocks[0]).await.ok().json();

    let report = retain(&bed, &["--compact-before", "502"]).await;
    assert!(report["bytes_packed"].as_u64() < report["compacted"]["bytes"].as_u64(), "{report}");
    assert_eq!(states(&bed).await, ["compacted|40", "full|20"]);
    assert_eq!(get(&bed, &blocks[0]).await.ok().json(), before);
    assert_verifies(&bed).await;

    retain(&bed, &["--archive-before", "501", "--archive-to", "cold"]).await;
    assert_eq!(states(&bed).await, ["archived|20", "compacted|20", "full|20"]);
    assert_eq!(get(&bed, &blocks[0]).await.ok().json(), before);
    assert_verifies(&bed).await;
    assert_no_junk(&bed).await;
}

#[tokio::test]
async fn purged_bytes_are_gone_from_everywhere_and_stay_gone() {
    let blocks = blocks(500..506);
    let bed = bed_with(&blocks).await;
    let mut contradicting = blocks[0].clone();
    contradicting.transactions[0].meta.as_mut().unwrap().fee += 1;
    contradicting.transactions[1].meta.as_mut().unwrap().log_messages =
        Some(vec!["Program log: other".into()]);
    import(&bed, &[contradicting]).await.failed_with("content_conflict");
    assert_eq!((bed.count("raw.conflicts").await, bed.count("raw.disagreements").await), (1, 1));
    retain(&bed, &["--compact-before", "504", "--archive-before", "502", "--archive-to", "cold"]).await;

    let deferred = blocks[0].transactions[2].signature();
    bed.execute(&format!(
        "INSERT INTO ops.deferred_sightings (signature, payload) VALUES ('{deferred}', '')"
    ))
    .await;
    for rules in [&["--purge-before", "501", "--dry-run"][..], &["--purge-before", "501"]] {
        let report = retain(&bed, rules).await;
        assert_eq!([&report["purged"]["count"], &report["held_back"]], [18, 2]);
    }
    assert!(holds_bytes_of(&bed, &blocks[0]).await);
    assert_eq!((bed.count("raw.conflicts").await, bed.count("ops.deferred_sightings").await), (1, 1));
    bed.execute("UPDATE raw.conflicts SET resolution = 'rejected'; DELETE FROM ops.deferred_sightings").await;

    // Each purge ends inside something: an archive file, a pack, and the full documents.
    for first_kept in [1, 3, 5] {
        retain(&bed, &["--purge-before", &blocks[first_kept].slot.to_string()]).await;
        assert!(!holds_bytes_of(&bed, &blocks[first_kept - 1]).await);
        assert!(holds_bytes_of(&bed, &blocks[first_kept]).await);
        assert_no_junk(&bed).await;
        assert_verifies(&bed).await;
    }
    assert_eq!((bed.count("raw.conflicts").await, bed.count("raw.disagreements").await), (0, 0));
    get(&bed, &blocks[0]).await.failed_with("purged");

    assert_eq!(import(&bed, &blocks).await.ok().json()["purged"], 100);
    assert_eq!(states(&bed).await, ["full|20", "purged|100"]);
    assert_eq!((bed.count("raw.documents").await, bed.count("core.transactions").await), (20, 120));
}

#[tokio::test]
async fn a_dry_run_foretells_the_pass_and_writes_nothing() {
    let bed = bed_with(&blocks(500..506)).await;
    bed.write(
        "slotkeep.toml",
        "compact_before = 505\narchive_before = 503\narchive_to = 'cold'\npurge_before = 501\n\
         drop_core_before = 504\ndrop_observations_before = 502\n",
    );
    let before = bed.fingerprint().await;
    let foretold = retain(&bed, &["--dry-run"]).await;
    assert_eq!(bed.fingerprint().await, before);
    assert!(!bed.dir.path().join("cold").exists());

    let done = retain(&bed, &[]).await;
    let counts = [
        ("purged", 20),
        ("archived", 40),
        ("compacted", 40),
        ("core_dropped", 80),
        ("observations_dropped", 40),
    ];
    for (what, count) in counts {
        assert_eq!((&done[what]["count"], &done[what]), (&json!(count), &foretold[what]), "{what}");
        assert!(done[what]["bytes"].as_u64().unwrap() > 0);
    }
    let settled = bed.fingerprint().await;
    retain(&bed, &[]).await;
    assert_eq!(bed.fingerprint().await, settled);
}

#[tokio::test]
async fn age_counts_from_arrival_so_a_backfill_of_old_slots_is_spared() {
    let bed = bed_with(&blocks(500..502)).await;
    assert_eq!(retain(&bed, &["--purge-after", "1d"]).await["purged"]["count"], 0);
    bed.execute(
        "UPDATE raw.transactions SET created_at = created_at - interval '2 days';
         UPDATE ops.slot_marks SET marked_at = marked_at - interval '2 days'",
    )
    .await;
    bed.import_blocks(&[blocks(100..101), blocks(600..601)].concat()).await;

    retain(&bed, &["--purge-after", "1d"]).await;
    let purged = "SELECT DISTINCT slot FROM raw.transactions WHERE retention_state = 'purged' ORDER BY 1";
    assert_eq!(bed.rows(purged).await, ["500", "501"]);
}

#[tokio::test]
async fn the_first_pass_of_a_rule_by_age_reads_no_slot_that_came_later() {
    let bed = Bed::new().await;
    let service = bed.run(&["--role", "raw-persist"]).await;
    bed.wait_for_count("ops.slot_marks", 1).await;
    service.stop().await.ok();
    bed.import_blocks(&blocks(500..502)).await;
    // So that a pass that read them would find them due.
    bed.execute("UPDATE raw.transactions SET created_at = created_at - interval '2 days'").await;

    assert_eq!(retain(&bed, &["--purge-after", "1d"]).await["purged"]["count"], 0);
    bed.execute("UPDATE ops.slot_marks SET marked_at = marked_at - interval '2 days'").await;
    assert_eq!(retain(&bed, &["--purge-after", "1d"]).await["purged"]["count"], 40);
}

#[tokio::test]
async fn unextracted_work_is_never_touched() {
    let bed = bed_with(&blocks(500..503)).await;
    bed.execute(
        "UPDATE raw.transactions SET processing_state = CASE slot WHEN 500 THEN 'received' ELSE 'failed' END
         WHERE slot < 502",
    )
    .await;
    let rules = ["--purge-before", "600", "--drop-core-before", "600", "--drop-observations-before", "600"];
    assert_eq!(retain(&bed, &rules).await["held_back"], 40);
    for relation in ["raw.documents", "core.transactions", "raw.observations"] {
        let left = bed.rows(&format!("SELECT slot, count(*) FROM {relation} GROUP BY 1 ORDER BY 1")).await;
        assert_eq!(left, ["500|20", "501|20"], "{relation}");
    }
}

#[tokio::test]
async fn packed_documents_are_enriched_and_packed_again_with_late_arrivals() {
    let (whole, rules) =
        (blocks(499..502), ["--compact-before", "502", "--archive-before", "501", "--archive-to", "cold"]);
    let bed = bed_with(&without_metadata(whole[1..].to_vec())).await;
    retain(&bed, &rules).await;

    assert_eq!(import(&bed, &whole).await.ok().json()["enriched"], 40);
    assert_eq!(states(&bed).await, ["full|60"]);
    let enriched = get(&bed, &whole[1]).await.ok().json();
    assert!(enriched["meta"].is_object());

    retain(&bed, &rules).await;
    assert_eq!(states(&bed).await, ["archived|40", "compacted|20"]);
    assert_eq!(get(&bed, &whole[1]).await.ok().json(), enriched);
    assert_no_junk(&bed).await;
    assert_verifies(&bed).await;
}

#[tokio::test]
async fn a_configured_policy_runs_by_itself_and_joins_its_small_packs() {
    let bed = Bed::new().await;
    let running = bed.run(&["--compact-before", "9000", "--retain-every", "100ms"]).await;
    for slot in 500..508 {
        bed.import_blocks(&blocks(slot..slot + 1)).await;
        bed.wait_for_count("raw.documents", 0).await;
    }
    bed.wait_for_count("raw.packs WHERE is_small AND cardinality(transaction_ids) = 20", 0).await;
    running.stop().await.ok();
    assert_eq!(states(&bed).await, ["compacted|160"]);
    assert_no_junk(&bed).await;
    assert_verifies(&bed).await;
}

#[tokio::test]
async fn a_contradictory_policy_is_refused_before_anything_starts() {
    let dir = tempfile::TempDir::new().unwrap();
    let cases: [(&[&str], &str); 7] = [
        (&["retain"], "there is no retention policy"),
        (&["retain", "--archive-after", "7d"], "needs --archive-to"),
        (&["retain", "--compact-after", "1d", "--archive-to", "cold"], "--archive-to needs"),
        (&["retain", "--archive-after", "7d", "--archive-to", "ftp://cold"], "a folder or s3://"),
        (&["retain", "--purge-after", "6m"], "months in days"),
        (&["retain", "--purge-after", "soon"], "a time such as"),
        (
            &["run", "--compact-after", "30d", "--purge-after", "7d"],
            "takes everything that the compact rule would",
        ),
    ];
    for (args, cause) in cases {
        Finished::of(&mut crate::harness::slotkeep(dir.path(), args)).await.failed_with(cause);
    }
    assert!(!dir.path().join("data").exists());
}
