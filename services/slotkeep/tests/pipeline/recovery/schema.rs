//! `slotkeep doctor` compares the schema with the one that the migrations create.

use super::get_check;
use crate::{
    harness::{Bed, Finished},
    released_store::load_released_store,
};

const LIST_CATALOG: &str = "SELECT oid, oid::regclass AS name FROM pg_class ORDER BY oid";

async fn check_schema(bed: &Bed) -> String {
    get_check(&bed.slotkeep(&["doctor", "--json"]).await, "postgres", "schema")
}

#[tokio::test]
async fn doctor_names_each_missing_or_changed_object() {
    let bed = Bed::new().await;
    load_released_store(&bed).await;
    bed.slotkeep(&["migrate"]).await.ok();
    bed.execute("CREATE INDEX ON raw.transactions (created_at); CREATE TABLE core.notes (note text)").await;
    let catalog = bed.rows(LIST_CATALOG).await;
    let intact = check_schema(&bed).await;
    assert!(intact.starts_with("ok"), "{intact}");
    assert_eq!(bed.rows(LIST_CATALOG).await, catalog);

    bed.execute(
        "DROP INDEX core.balance_rows_mint_slot_idx;
         CREATE INDEX ON ONLY core.balance_rows (mint, slot) WHERE mint IS NOT NULL;
         CREATE INDEX ON parts.core_balance_rows_0 (mint, slot) WHERE mint IS NOT NULL;
         ALTER TABLE raw.documents DETACH PARTITION parts.raw_documents_1024;
         ALTER TABLE raw.transactions DROP CONSTRAINT transactions_signature_key,
                                      DROP CONSTRAINT transactions_retention_state_check;
         ALTER TABLE ops.leases DROP COLUMN fence, ALTER COLUMN expires_at DROP NOT NULL;
         ALTER TABLE ops.summary_counts DISABLE TRIGGER added;
         DROP TABLE ops.loose_files;
         DROP VIEW core.logs;
         CREATE OR REPLACE VIEW ops.core_processor AS SELECT id FROM ops.processors;
         DROP FUNCTION ops.stored_size_expression",
    )
    .await;
    let damaged = check_schema(&bed).await;
    let (missing, changed) = damaged.strip_prefix("failed").unwrap().split_once("changed").unwrap();
    for name in [
        "index USING btree (mint, slot) WHERE mint IS NOT NULL on parts.core_balance_rows_1024",
        "index USING btree (mint, slot) WHERE mint IS NOT NULL on core.balance_rows",
        "unique index USING btree (signature) on raw.transactions",
        "constraint transactions_retention_state_check on raw.transactions",
        "column fence on ops.leases",
        "ops.loose_files",
        "core.logs",
        "function ops.stored_size_expression(regclass)",
    ] {
        assert!(missing.contains(name), "{name}: {damaged}");
    }
    for name in ["parts.raw_documents_1024", "column expires_at", "trigger added", "ops.core_processor"] {
        assert!(changed.contains(name), "{name}: {damaged}");
    }
    assert!(!damaged.contains("core_balance_rows_0"), "{damaged}");
}

#[tokio::test]
async fn the_comparison_waits_for_no_writer_and_warns_without_privileges() {
    let bed = Bed::new().await;
    bed.execute("CREATE USER service PASSWORD 'secret'").await;
    bed.execute("CREATE DATABASE owned OWNER service").await;
    let mut url = url::Url::parse(&bed.postgres.url()).unwrap();
    url.set_query(Some("user=service&password=secret&dbname=owned"));
    let run_as_owner =
        async |args: &[&str]| Finished::of(bed.command(args).env("DATABASE_URL", url.as_str())).await;
    run_as_owner(&["migrate"]).await.ok();
    let mut writer = <sqlx::PgConnection as sqlx::Connection>::connect(url.as_str()).await.unwrap();
    sqlx::raw_sql("BEGIN; LOCK raw.transactions, raw.documents IN EXCLUSIVE MODE")
        .execute(&mut writer)
        .await
        .unwrap();
    assert!(
        get_check(run_as_owner(&["doctor", "--json"]).await.ok(), "postgres", "schema").starts_with("ok")
    );

    bed.execute("REVOKE CREATE ON DATABASE owned FROM service").await;
    let finding = get_check(run_as_owner(&["doctor", "--json"]).await.ok(), "postgres", "schema");
    assert!(finding.starts_with("warning: it was not compared"), "{finding}");
}
