//! Names, manifests, and what a failed or partial export leaves.

use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{loaded_bed, read};
use crate::harness::{Bed, Finished, Running, eventually, transaction_count};

fn names_in(bed: &Bed, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(bed.dir.path().join(folder)).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[tokio::test]
async fn a_taken_name_gets_a_number_and_the_manifest_describes_the_file() {
    let (bed, blocks) = loaded_bed().await;
    bed.write("data/exports_csv/transactions.csv", "mine");
    bed.write("data/exports_csv/transactions_1.csv.manifest", "mine too");
    let printed = bed.slotkeep(&["export", "--json"]).await.ok().json();
    assert_eq!(printed["file"], "data/exports_csv/transactions_2.csv");
    assert_eq!(read(&bed, "data/exports_csv/transactions.csv"), "mine");
    assert_eq!(names_in(&bed, "data/exports_csv").len(), 4);

    let content = read(&bed, "data/exports_csv/transactions_2.csv");
    let manifest: Value = read(&bed, "data/exports_csv/transactions_2.csv.manifest").parse().unwrap();
    let hash: String = Sha256::digest(&content).iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(manifest, printed);
    assert_eq!((&manifest["sha256"], &manifest["bytes"]), (&json!(hash), &json!(content.len())));
    assert_eq!(manifest["rows"], transaction_count(&blocks));
    assert_eq!(bed.slotkeep(&["export", "-o", "-"]).await.ok().stdout, content);
    assert_eq!(bed.slotkeep(&["export", "-o", "/dev/null"]).await.ok().stdout, "");
}

#[tokio::test]
async fn what_is_left_out_is_counted_and_named() {
    let (bed, blocks) = loaded_bed().await;
    let signature = |index: usize| blocks[0].transactions[index].signature().to_string();
    let row = |index| format!("(SELECT id FROM raw.transactions WHERE signature = '{}')", signature(index));
    let one = |index| json!({"count": 1, "signatures": [signature(index)]});
    bed.execute(&format!(
        "UPDATE raw.transactions SET retention_state = 'purged' WHERE id = {0};
         DELETE FROM raw.documents WHERE transaction_id = {0};
         DELETE FROM core.transaction_rows WHERE transaction_id = {1}",
        row(0),
        row(1)
    ))
    .await;
    let documents = bed.slotkeep(&["export", "--format", "jsonl", "--json"]).await;
    assert_eq!(documents.ok().json()["purged"], one(0));
    assert!(documents.stderr.contains("purged"));
    let logs = bed.slotkeep(&["export", "--relation", "core.logs", "--json"]).await;
    assert_eq!(logs.ok().json()["not_in_core"], one(1));

    bed.execute(&format!("UPDATE raw.documents SET body = 'damaged' WHERE transaction_id = {}", row(2)))
        .await;
    let damaged = bed.slotkeep(&["export", "--format", "jsonl", "--json"]).await;
    assert_eq!(damaged.failed_with("cannot be read").json()["unreadable"], one(2));
    assert_eq!(damaged.json()["rows"], transaction_count(&blocks) - 2);
}

#[tokio::test]
async fn a_failed_or_interrupted_export_leaves_no_file() {
    let (bed, _) = loaded_bed().await;
    let export = || bed.command(&["export", "-o", "out/all.csv"]);
    Finished::of(export().env("FAILPOINTS", "export.after_page=return")).await.failed_with("injected");
    assert_eq!(names_in(&bed, "out"), [""; 0]);

    let mut blocker = bed.connect().await;
    sqlx::raw_sql("BEGIN; LOCK ops.ledger_entries").execute(&mut blocker).await.unwrap();
    let blocked = Running::spawn(&mut export());
    eventually("the export has begun", async || !names_in(&bed, "out").is_empty()).await;
    assert!(names_in(&bed, "out")[0].ends_with(".partial"));
    blocked.signal(Signal::INT);
    blocked.wait().await.failed_with("Interrupted");
    assert_eq!(names_in(&bed, "out"), [""; 0]);
}

#[tokio::test]
async fn a_bad_destination_or_filter_is_refused_with_its_cause() {
    let bed = Bed::new().await;
    bed.write("plain", "");
    let refusals: [(&[&str], &str); 6] = [
        (&["-o", "plain/all.csv"], "output.unwritable: plain/all.csv"),
        (&["-o", "/dev/full"], "No space left"),
        (&["-o", "all.jsonl.gz"], "does not end in .csv"),
        (&["-o", "all.csv", "--format", "parquet"], "named as csv"),
        (&["--since", "2026-02-01", "--until", "2026-01-01"], "--since is after --until"),
        (&["--scope", "inner"], "--program"),
    ];
    for (args, cause) in refusals {
        bed.slotkeep(&[&["export"], args].concat()).await.failed_with(cause);
    }
}
