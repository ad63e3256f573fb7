//! What each mode selects, and what the ledger then skips.

use serde_json::json;
use slotkeep_simchain::addresses::INNER_PROGRAM;

use super::{User, add_tombstones, counts, everything, seventy};

const FIRST: &str = "SELECT signature FROM raw.transactions ORDER BY slot, signature LIMIT";

#[tokio::test]
async fn fourteen_of_seventy_are_skipped_then_forced_then_skipped() {
    let bed = seventy().await;
    let (_slotkeep, mut user) = (bed.run(&[]).await, User::of(&bed).await);
    let listed = bed.rows("SELECT signature FROM raw.transactions ORDER BY signature LIMIT 14").await;
    for (id, force, expected) in [("a", false, [0, 14]), ("b", true, [14, 0]), ("c", false, [0, 14])] {
        let end =
            user.replay(json!({"id": id, "mode": "signatures", "signatures": listed, "force": force})).await;
        assert_eq!((&end["state"], counts(&end, ["extracted", "skipped"])), (&json!("finished"), expected));
        assert_eq!(counts(&end, ["selected", "started", "completed"]), [14; 3]);
        assert_eq!(user.seen.iter().find(|event| event["id"] == id).unwrap()["state"], "running");
    }
    assert_eq!(bed.count("core.transactions").await, 70);
    let ledger = "SELECT count(*), sum(attempt_count) FROM ops.processing_ledger WHERE status = 'succeeded'";
    assert_eq!(bed.rows(ledger).await, ["70|84"]);
    assert_eq!(
        bed.rows("SELECT id, state, extracted, skipped FROM ops.campaigns ORDER BY id").await,
        ["a|finished|0|14", "b|finished|14|0", "c|finished|0|14"]
    );
    assert_eq!(bed.count("ops.campaign_chunks").await + bed.count("ops.campaign_lists").await, 0);
}

#[tokio::test]
async fn each_state_and_each_staleness_has_its_own_mode() {
    let bed = seventy().await;
    let (_slotkeep, mut user) = (bed.run(&[]).await, User::of(&bed).await);
    let in_slot =
        |slot: u8| format!("transaction_id IN (SELECT id FROM raw.transactions WHERE slot = {slot})");
    bed.execute(&format!(
        "UPDATE raw.transactions SET processing_state = 'received' WHERE slot IN (10, 11);
         DELETE FROM ops.ledger_entries WHERE {};
         UPDATE raw.transactions SET processing_state = 'failed' WHERE slot = 12;
         UPDATE ops.ledger_entries SET status = 'failed' WHERE {};
         UPDATE ops.ledger_entries SET processor_version = processor_version - 1 WHERE {};
         UPDATE ops.ledger_entries SET input_hash = sha256('') WHERE {}",
        in_slot(10),
        in_slot(12),
        in_slot(13),
        in_slot(14)
    ))
    .await;
    for (mode, expected, left_failed) in
        [("stale", [20, 20, 0], 10), ("pending", [20, 10, 10], 10), ("failed", [10, 10, 0], 0)]
    {
        let end = user.replay(json!({"id": mode, "mode": mode})).await;
        assert_eq!(counts(&end, ["selected", "extracted", "skipped"]), expected, "{mode}");
        assert_eq!(bed.count("raw.transactions WHERE processing_state = 'failed'").await, left_failed);
    }
    assert_eq!(bed.count("raw.transactions WHERE processing_state = 'core_extracted'").await, 70);
    bed.slotkeep(&["verify"]).await.ok();
}

#[tokio::test]
async fn a_program_that_is_only_invoked_by_others_is_not_found_as_outer() {
    let bed = seventy().await;
    let (_slotkeep, mut user) = (bed.run(&[]).await, User::of(&bed).await);
    let program = INNER_PROGRAM.to_string();
    let naming = async |relation| {
        let distinct =
            format!("(SELECT DISTINCT signature FROM core.{relation} WHERE program_id = '{program}') s");
        bed.count(&distinct).await
    };
    let (inner, logs) = (naming("inner_instructions").await, naming("logs").await);
    assert!(inner > 0 && logs > 0 && inner < 70);
    for (scope, expected) in [("any", inner), ("inner", inner), ("outer", 0), ("logs", logs)] {
        let request =
            json!({"id": scope, "mode": "program", "program": program, "scope": scope, "force": true});
        assert_eq!(user.replay(request).await["extracted"], expected, "{scope}");
    }
}

#[tokio::test]
async fn the_limit_takes_the_first_by_slot_then_signature() {
    let bed = seventy().await;
    let (_slotkeep, mut user) = (bed.run(&[]).await, User::of(&bed).await);
    let request =
        json!({"id": "cut", "mode": "slots", "min_slot": 10, "max_slot": 16, "force": true, "limit": 23});
    assert_eq!(counts(&user.replay(request).await, ["selected", "extracted"]), [23, 23]);
    let replayed =
        "SELECT signature FROM raw.transactions JOIN ops.processing_ledger ON input_key = signature
                    WHERE attempt_count = 2 ORDER BY slot, signature";
    assert_eq!(bed.rows(replayed).await, bed.rows(&format!("{FIRST} 23")).await);

    for (id, min_slot, max_slot, expected) in [("inside", 11, 12, 20), ("beyond", 17, 99, 0)] {
        let request = json!({"id": id, "mode": "slots", "min_slot": min_slot, "max_slot": max_slot});
        assert_eq!(counts(&user.replay(request).await, ["selected", "skipped"]), [expected; 2]);
    }
}

#[tokio::test]
async fn selection_crosses_pages_without_loss_or_repeat() {
    let bed = seventy().await;
    add_tombstones(&bed, 53_000).await;
    let (_slotkeep, mut user) = (bed.run(&[]).await, User::of(&bed).await);
    let end = user.replay(everything("all", false)).await;
    assert_eq!(counts(&end, ["selected", "skipped", "unavailable"]), [53_070, 53_070, 53_000]);

    let mut limited = everything("limited", true);
    limited["limit"] = json!(52_345);
    let end = user.replay(limited).await;
    assert_eq!(
        counts(&end, ["selected", "extracted", "failed", "unavailable"]),
        [52_345, 70, 52_275, 52_275]
    );
}

#[tokio::test]
async fn a_purged_document_keeps_its_rows_and_a_damaged_one_fails_alone() {
    let bed = seventy().await;
    let (_slotkeep, mut user) = (bed.run(&[]).await, User::of(&bed).await);
    bed.execute(
        "UPDATE raw.transactions SET retention_state = 'purged' WHERE slot = 10;
         DELETE FROM raw.documents WHERE slot = 10;
         UPDATE raw.documents SET body = 'damaged'
         WHERE transaction_id = (SELECT max(id) FROM raw.transactions WHERE slot = 12)",
    )
    .await;
    let end = user.replay(everything("forced", true)).await;
    assert_eq!(counts(&end, ["extracted", "failed", "unavailable"]), [59, 11, 10]);
    assert_eq!(bed.count("core.transactions WHERE slot = 10").await, 10);
    assert_eq!(bed.rows("SELECT slot FROM raw.transactions WHERE processing_state = 'failed'").await, ["12"]);
}
