//! The retention of core rows and observations.

use super::*;

#[tokio::test]
async fn dropped_core_rows_leave_a_clean_store_and_a_true_address_index() {
    let blocks = [blocks(1023..1024), blocks(1024..1026)].concat();
    let bed = bed_with(&blocks).await;
    let lists = bed.count("core.address_index WHERE slot = 1024").await;
    retain(&bed, &["--drop-core-before", "1025"]).await;

    for relation in ["transactions", "instructions", "inner_instructions", "balance_changes", "logs"] {
        assert_eq!(bed.rows(&format!("SELECT DISTINCT slot FROM core.{relation}")).await, ["1025"]);
    }
    let removed = "ops.processing_ledger WHERE status = 'succeeded' AND output_removed_at IS NOT NULL";
    assert_eq!(bed.count(removed).await, 40);
    assert_eq!(bed.count("core.address_index WHERE slot = 0").await, 0);
    assert!(bed.count("core.address_index").await < lists);
    let misfound =
        "(SELECT account_key, count(DISTINCT signature) AS named FROM core.account_keys GROUP BY 1) k
                    WHERE named <> (SELECT count(*) FROM core.transactions_with(account_key))";
    assert_eq!(bed.count(misfound).await, 0);
    assert_verifies(&bed).await;

    let why = bed.slotkeep(&["why", &blocks[0].transactions[0].signature().to_string()]).await;
    assert!(why.ok().stdout.contains("retention has dropped its core rows"));

    bed.import_blocks(&blocks).await;
    assert_eq!(bed.count("core.transactions").await, 20);
}

#[tokio::test]
async fn observations_go_by_their_own_age_except_those_of_an_open_conflict() {
    let mut blocks = blocks(500..502);
    let bed = bed_with(&blocks[..1]).await;
    blocks[0].transactions.truncate(1);
    blocks[0].transactions[0].meta.as_mut().unwrap().fee += 1;
    import(&bed, &blocks[..1]).await.failed_with("content_conflict");
    bed.execute(
        "UPDATE raw.matched_observations SET persisted_at = now() - interval '2 days';
         UPDATE raw.unmatched_observations SET persisted_at = now() - interval '2 days';
         UPDATE ops.slot_marks SET marked_at = marked_at - interval '2 days'",
    )
    .await;
    bed.import_blocks(&blocks[1..]).await;
    let left = "SELECT slot, status, count(*) FROM raw.observations GROUP BY 1, 2 ORDER BY 1, 2";

    retain(&bed, &["--drop-observations-after", "1d"]).await;
    assert_eq!(bed.rows(left).await, ["500|conflict|1", "500|inserted|1", "501|inserted|20"]);
    bed.execute("UPDATE raw.conflicts SET resolution = 'rejected'").await;
    retain(&bed, &["--drop-observations-after", "1d"]).await;
    assert_eq!(bed.rows(left).await, ["501|inserted|20"]);
    assert_verifies(&bed).await;
}
