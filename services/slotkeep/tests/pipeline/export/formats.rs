//! What each format holds.

use serde_json::{Value, json};
use slotkeep_simchain::{Address, Encoding, Traffic, Version, addresses::COMMON_PROGRAM};

use super::{FORMULA, blocks, loaded_bed, read, run_python};
use crate::harness::{Bed, get_corpus_directory};

const IDENTITIES: &str = "SELECT signature, slot, tx_index, content_hash, block_time
                          FROM raw.transactions LEFT JOIN raw.slots USING (slot) ORDER BY signature";

async fn check_round_trip(bed: &Bed) {
    let empty = Bed::new().await;
    let folder = format!("{}/exported/", empty.dir.path().display());
    bed.slotkeep(&["export", "--format", "jsonl", "--output", &folder]).await.ok();
    assert_eq!(empty.slotkeep(&["import", "exported", "--json"]).await.ok().json()["files"], 1);
    let identities = bed.rows(IDENTITIES).await;
    assert!(!identities.is_empty());
    assert_eq!(empty.rows(IDENTITIES).await, identities);
}

#[tokio::test]
async fn json_lines_are_the_nodes_answers_in_execution_order_and_import_to_the_same_hashes() {
    let (bed, blocks) = (Bed::new().await, blocks());
    // Neither the order of arrival nor that of the ids is the order of execution.
    bed.import_blocks(&blocks[2..]).await;
    bed.import_blocks(&blocks[..2]).await;
    let exported = bed.slotkeep(&["export", "--format", "jsonl", "-o", "-"]).await;
    let lines: Vec<Value> = exported.ok().stdout.lines().map(|line| line.parse().unwrap()).collect();
    let answers = blocks.iter().flat_map(|block| {
        (0..block.transactions.len()).map(|index| block.transaction_json(index, Encoding::Base64))
    });
    assert_eq!(lines, answers.collect::<Vec<_>>());
    check_round_trip(&bed).await;
}

#[tokio::test]
#[ignore = "needs SLOTKEEP_CORPUS"]
async fn the_corpus_survives_export_and_import() {
    let corpus = get_corpus_directory();
    let bed = Bed::new().await;
    let folders =
        ["blocks", "transactions", "old-blocks"].map(|name| corpus.join(name).display().to_string());
    bed.slotkeep(&["import", &folders[0], &folders[1], &folders[2]]).await.ok();
    check_round_trip(&bed).await;
}

#[tokio::test]
async fn every_relation_in_every_format_equals_sql_as_python_reads_it() {
    let (bed, _) = loaded_bed().await;
    // Without its loaded addresses, a transaction's instructions name accounts that are unknown.
    let mut block = Traffic::new(6).unbroken().block(600).unwrap();
    block.transactions.retain(|transaction| transaction.message.version == Version::V0);
    block.transactions.iter_mut().for_each(|transaction| transaction.meta = None);
    bed.import_blocks(&[block]).await;
    assert!(bed.count("core.instructions WHERE array_position(accounts, NULL) > 0").await > 0);

    let core =
        ["transactions", "account_keys", "instructions", "inner_instructions", "logs", "balance_changes"];
    for relation in core.map(|name| format!("core.{name}")) {
        for format in ["csv", "jsonl", "parquet"] {
            bed.slotkeep(&["export", "--relation", &relation, "--format", format, "-o", "out/"]).await.ok();
        }
    }
    for name in ["out/transactions.csv", "out/transactions.parquet"] {
        bed.slotkeep(&["export", "-o", name]).await.ok();
    }
    let compared = run_python(&bed, "read_exports.py", &[&bed.postgres.url().to_string(), "out"]).await;
    assert_eq!(compared, "20 files equal SQL");

    let balances = read(&bed, "out/core.balance_changes.csv");
    assert!(balances.starts_with("\u{feff}signature;slot;account_key;"));
    assert!(balances.contains(";18446744073709551615;0;-18446744073709551615\r\n"));
    assert!(read(&bed, "out/core.balance_changes.jsonl").contains(r#""delta":"-18446744073709551615""#));
    let quoted = format!(";\"'{}\"\r\n", FORMULA.replace('"', "\"\""));
    assert!(read(&bed, "out/core.logs.csv").contains(&quoted));
}

#[tokio::test]
async fn filters_narrow_the_export_and_are_named_in_the_manifest() {
    let (bed, blocks) = loaded_bed().await;
    let program = COMMON_PROGRAM.to_string();
    let filters = ["--slots", "501..9000000", "--program", &program, "--scope", "outer", "--success", "true"];
    let states = ["--state", "core_extracted", "--ledger-status", "succeeded", "--since", "1970-01-01"];
    let manifest = bed.slotkeep(&[&["export", "--json"], &filters[..], &states].concat()).await.ok().json();
    let expected = blocks[1..3].iter().flat_map(|block| &block.transactions);
    let expected = expected.filter(|one| one.mentions(&COMMON_PROGRAM) && one.failure().is_none());
    let csv = read(&bed, "data/exports_csv/transactions.csv");
    let exported: Vec<_> = csv.lines().skip(1).map(|line| line.split(';').next().unwrap()).collect();
    assert_eq!(exported, expected.map(|one| one.signature().to_string()).collect::<Vec<_>>());
    assert!(!exported.is_empty());
    let named = json!({
        "min_slot": 501, "max_slot": 9_000_000, "program": program, "scope": "outer", "success": true,
        "state": "core_extracted", "ledger_status": "succeeded", "since": "1970-01-01T00:00:00Z",
    });
    assert_eq!(manifest["filters"], named);

    let mint = Address::numbered(9).to_string();
    assert_eq!(bed.slotkeep(&["export", "--mint", &mint, "--json"]).await.ok().json()["rows"], 1);
    let nothing =
        bed.slotkeep(&["export", "--owner", &mint, "-o", "none/transactions.parquet", "--json"]).await;
    assert_eq!(nothing.ok().json()["rows"], 0);
    assert!(std::fs::read(bed.dir.path().join("none/transactions.parquet")).unwrap().ends_with(b"PAR1"));
}
