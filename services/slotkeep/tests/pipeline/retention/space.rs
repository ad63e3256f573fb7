//! Disk space really comes back, and at nobody's expense.

use super::*;

async fn bytes_of(bed: &Bed, table: &str) -> i64 {
    let sum = format!("SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('{table}')");
    bed.rows(&sum).await[0].parse().unwrap()
}

#[tokio::test]
async fn a_mostly_emptied_partition_shrinks_and_an_emptied_one_is_truncated() {
    let bed = bed_with(&blocks(500..540)).await;
    let tables = ["raw.documents", "core.transaction_rows", "core.instruction_rows"];
    let mut before = Vec::new();
    for table in tables {
        before.push(bytes_of(&bed, table).await);
    }
    let report = retain(&bed, &["--compact-before", "536", "--drop-core-before", "536"]).await;
    assert!(report["bytes_returned"].as_i64().unwrap() > before[0], "{report}");
    for (table, before) in tables.into_iter().zip(before) {
        let after = bytes_of(&bed, table).await;
        assert!(after < before / 3, "{table}: {before} to {after}");
    }
    assert_verifies(&bed).await;

    let packed = bytes_of(&bed, "raw.pack_bodies").await;
    retain(&bed, &ARCHIVE_ALL).await;
    assert!(bytes_of(&bed, "raw.pack_bodies").await < packed / 5);
    assert_verifies(&bed).await;
}

#[tokio::test]
async fn an_older_snapshot_keeps_its_rows_and_files_until_it_ends() {
    let bed = bed_with(&blocks(500..520)).await;
    retain(&bed, &["--archive-before", "501", "--archive-to", "cold"]).await;
    let mut reader = bed.connect().await;
    sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").execute(&mut reader).await.unwrap();

    assert_eq!(retain(&bed, &["--purge-before", "9000"]).await["cleanup_postponed"], true);
    assert_eq!(sqlx::query("SELECT FROM raw.documents").fetch_all(&mut reader).await.unwrap().len(), 380);
    assert_eq!(archive_files(&bed).len(), 1);

    drop(reader);
    assert!(retain(&bed, &["--purge-before", "9000"]).await["bytes_returned"].as_u64() > Some(0));
    assert_no_junk(&bed).await;
}

#[tokio::test]
async fn a_long_rewrite_gives_way_to_ingestion() {
    let bed = bed_with(&blocks(500..520)).await;
    // Building this index stands in for the time that a large partition takes.
    bed.execute(
        "CREATE FUNCTION slow(bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$
         BEGIN
             IF current_query() LIKE 'CLUSTER%' THEN PERFORM pg_sleep(600); END IF;
             RETURN $1;
         END $$;
         CREATE INDEX ON raw.documents (slow(slot))",
    )
    .await;
    let pass =
        crate::harness::Running::spawn(&mut bed.command(&["retain", "--json", "--purge-before", "519"]));
    bed.wait_for_count("pg_stat_activity WHERE wait_event = 'PgSleep'", 1).await;

    bed.import_blocks(&blocks(520..521)).await;
    assert_eq!(pass.wait().await.ok().json()["cleanup_postponed"], true);
    assert_verifies(&bed).await;
}
