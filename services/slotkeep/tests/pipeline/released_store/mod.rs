//! A store written by release 0.1.0 reads back unchanged after `slotkeep migrate`.
//!
//! `generate.py` wrote the fixture from simulated traffic. It is never regenerated to make this test pass.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use crate::harness::Bed;

/// How many documents of each retention state are read with `slotkeep get`. `verify` hashes all of them.
const SAMPLE_SIZE: usize = 4;

#[derive(Deserialize)]
struct Expected {
    /// The sorted rows of each query.
    relations: BTreeMap<String, Vec<String>>,
    documents: Vec<ExpectedDocument>,
}

#[derive(Deserialize)]
struct ExpectedDocument {
    signature: String,
    retention_state: String,
    /// The output of `slotkeep get`; `None` for a purged transaction.
    result: Option<Value>,
}

fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/pipeline/released_store/0.1.0").join(name)
}

fn read_compressed_fixture(name: &str) -> String {
    String::from_utf8(zstd::decode_all(File::open(get_fixture_path(name)).unwrap()).unwrap()).unwrap()
}

/// Loads the released store, unmigrated, with its archive in the test's directory.
pub async fn load_released_store(bed: &Bed) {
    bed.execute(&read_compressed_fixture("store.sql.zst")).await;
    for entry in WalkDir::new(get_fixture_path("archive")).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(get_fixture_path("")).unwrap();
            bed.write(name.to_str().unwrap(), std::fs::read(entry.path()).unwrap());
        }
    }
    bed.execute(&format!("UPDATE raw.archives SET location = '{}' || location", bed.dir.path().display()))
        .await;
}

#[tokio::test]
async fn a_released_store_reads_back_unchanged_after_migration() {
    let bed = Bed::new().await;
    load_released_store(&bed).await;
    bed.slotkeep(&["migrate"]).await.ok();
    check_released_store(&bed).await;
}

/// Compares the migrated store of `bed` with what the release recorded.
pub async fn check_released_store(bed: &Bed) {
    let expected: Expected = serde_json::from_str(&read_compressed_fixture("expected.json.zst")).unwrap();
    // The archive has moved; reading the archived documents shows that its row is right.
    for (query, expected_rows) in
        expected.relations.iter().filter(|(query, _)| !query.contains("raw.archives"))
    {
        let mut rows = bed.rows(query).await;
        rows.sort();
        assert_eq!(rows.len(), expected_rows.len(), "{query}");
        for (row, expected_row) in rows.iter().zip(expected_rows) {
            assert_eq!(row, expected_row, "{query}");
        }
    }

    // The newest full documents are the conflicting, enriched and incomplete ones: all of those are read.
    let special_signatures = BTreeSet::from_iter(
        bed.rows("SELECT signature FROM raw.transactions WHERE slot >= 1040 AND tx_index = 0").await,
    );
    for state in ["full", "compacted", "archived", "purged"] {
        let documents: Vec<_> =
            expected.documents.iter().filter(|document| document.retention_state == state).collect();
        assert!(documents.len() >= SAMPLE_SIZE, "{state}");
        let sample = documents.iter().enumerate().filter(|(index, document)| {
            index % (documents.len() / SAMPLE_SIZE) == 0 || special_signatures.contains(&document.signature)
        });
        for (_, document) in sample {
            let output = bed.slotkeep(&["get", &document.signature]).await;
            match &document.result {
                Some(result) => assert_eq!(&output.ok().json(), result, "{}", document.signature),
                None => _ = output.failed_with("was purged"),
            }
        }
    }

    // The core processor's version has risen since, so the upgrade ends with a replay.
    let report = bed.slotkeep(&["verify", "--json"]).await.json();
    let anomalies = report["anomalies"].as_array().unwrap();
    assert!(anomalies.iter().all(|anomaly| anomaly["kind"] == "ledger_stale"), "{report}");
    bed.slotkeep(&["replay", "--stale"]).await.ok();
    let report = bed.slotkeep(&["verify", "--json"]).await.ok().json();
    assert_eq!(report["transactions"], expected.documents.len());
}
