//! `slotkeep why`, for what import can bring about. The dead letters' tests have the rest.

use serde_json::json;

use super::{import, refuse_rows, report, signature, small_block, with_higher_fee};
use crate::harness::{Bed, Running};

#[tokio::test]
async fn why_follows_a_signature_from_never_seen_to_purged() {
    let (bed, block) = (Bed::new().await, small_block(500));
    let why = ["why", &signature(&block, 1)];
    assert_eq!(report(&bed, &why).await["verdict"], "never_seen");
    assert!(bed.slotkeep(&why).await.ok().stdout.contains("backfill --signatures"));

    import(&bed, &block).await.ok();
    let story = report(&bed, &why).await;
    assert_eq!((&story["verdict"], &story["next_step"]), (&json!("stored"), &json!(null)));
    assert_eq!((&story["transaction"]["slot"], &story["transaction"]["tx_index"]), (&json!(500), &json!(1)));
    assert_eq!(story["ledger"][0]["status"], "succeeded");
    assert_eq!(story["observations"].as_array().unwrap().len(), 1);
    assert_eq!(story["observations"][0]["status"], "inserted");

    let mut costlier = block.clone();
    costlier.transactions[1].meta.as_mut().unwrap().compute_units_consumed = Some(1_399_999);
    import(&bed, &costlier).await.ok();
    let story = report(&bed, &why).await;
    assert_eq!(story["verdict"], "stored");
    assert_eq!(story["disagreements"][0]["field"], "computeUnitsConsumed");

    import(&bed, &with_higher_fee(&block, 1, 1)).await;
    assert_eq!(report(&bed, &why).await["verdict"], "in_conflict");
    let text = bed.slotkeep(&why).await.stdout;
    assert!(text.contains("1 over fee: open") && text.contains("conflicts show 1"), "{text}");

    bed.execute("UPDATE raw.transactions SET retention_state = 'purged'").await;
    assert_eq!(report(&bed, &why).await["verdict"], "purged");
    bed.slotkeep(&["why", "nonsense"]).await.failed_with("signature");
}

#[tokio::test]
async fn why_tells_waiting_for_extraction_from_failing_it() {
    let (bed, block) = (Bed::new().await, small_block(500));
    let why = ["why", &signature(&block, 0)];
    refuse_rows(&bed, "core.transaction_rows").await;
    // Holds extraction back, and lets readers by.
    let mut holder = bed.connect().await;
    sqlx::raw_sql("BEGIN; LOCK ops.ledger_entries IN EXCLUSIVE MODE").execute(&mut holder).await.unwrap();
    bed.write_blocks("blocks", std::slice::from_ref(&block), slotkeep_simchain::Encoding::Base64);
    let importing = Running::spawn(&mut bed.command(&["import", "blocks"]));
    bed.wait_for_count("raw.transactions", 3).await;
    assert_eq!(report(&bed, &why).await["verdict"], "awaiting_extraction");

    drop(holder);
    importing.wait().await.failed_with("could not be stored or extracted");
    let story = report(&bed, &why).await;
    assert_eq!(
        (&story["verdict"], &story["ledger"][0]["status"]),
        (&json!("extraction_failed"), &json!("failed"))
    );
    assert!(story["transaction"]["lifecycle_reason"].as_str().unwrap().contains("store_rejected"));
    assert!(story["next_step"].as_str().unwrap().contains("replay --failed"));
}
