//! Real transactions from `SLOTKEEP_CORPUS`.

use std::path::{Path, PathBuf};

use slotkeep_simchain::{Chain, Node, Settings, load_blocks};

use crate::harness::{Bed, Finished, get_corpus_directory, python};

fn files(folders: &[PathBuf]) -> Vec<PathBuf> {
    folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path()).collect()
}

async fn import(bed: &Bed, folders: &[PathBuf]) -> serde_json::Value {
    Finished::of(bed.command(&["import", "--json"]).args(folders)).await.ok().json()
}

fn folders(corpus: &Path, names: &[&str]) -> Vec<PathBuf> {
    names.iter().map(|name| corpus.join(name)).collect()
}

#[tokio::test]
#[ignore = "needs SLOTKEEP_CORPUS"]
async fn everything_is_imported_and_a_second_import_changes_nothing() {
    let corpus = get_corpus_directory();
    let (bed, folders) = (Bed::new().await, folders(&corpus, &["blocks", "transactions", "old-blocks"]));
    let report = import(&bed, &folders).await;
    assert_eq!(report["inserted"], bed.count("core.transactions").await);
    assert_eq!(bed.count("raw.conflicts").await, 0);
    bed.slotkeep(&["verify"]).await.ok();

    let before = bed.fingerprint().await;
    assert_eq!(import(&bed, &folders).await["inserted"], 0);
    assert_eq!(bed.fingerprint().await, before);
}

#[tokio::test]
#[ignore = "needs SLOTKEEP_CORPUS and SLOTKEEP_CHECKER"]
async fn core_equals_the_checkers_independent_reading() {
    let checker = std::env::var_os("SLOTKEEP_CHECKER").expect("SLOTKEEP_CHECKER is unset");
    let directories = folders(&get_corpus_directory(), &["blocks", "transactions", "old-blocks"]);
    let bed = Bed::new().await;
    import(&bed, &directories).await;
    let check = async |files| Finished::of(python().arg(&checker).arg(bed.postgres.url()).args(files)).await;

    let has_2020_logs = |file: &PathBuf| file.ends_with("43200000.json.zst");
    let (block_of_2020, others): (Vec<_>, Vec<_>) = files(&directories).into_iter().partition(has_2020_logs);
    let checked = check(others).await;
    assert!(checked.ok().stdout.ends_with(", 0 differences\n"), "{checked:?}");

    // A checker that does not know the log format of 2020 expects no program for these lines, and counts each
    // as one missing and one unexpected row.
    let line_count = bed.count("core.logs WHERE slot = 43200000 AND program_id IS NOT NULL").await;
    assert_eq!(line_count, bed.count("core.logs WHERE slot = 43200000").await);
    let checked = check(block_of_2020).await;
    let (differences, summary) = checked.stdout.trim_end().rsplit_once('\n').unwrap_or(("", &checked.stdout));
    let has_count = |count| summary.trim_end().ends_with(&format!(", {count} differences"));
    assert!(has_count(0) || has_count(2 * line_count), "{checked:?}");
    assert!(differences.lines().all(|line| line.starts_with("core.logs: ")), "{checked:?}");
}

#[tokio::test]
#[ignore = "needs SLOTKEEP_CORPUS"]
async fn the_same_blocks_through_yellowstone_give_the_same_hashes() {
    let corpus = get_corpus_directory();
    let mut files = files(&folders(&corpus, &["blocks", "old-blocks"]));
    // One block is there in two encodings.
    files.retain(|file| !file.to_string_lossy().contains("-json."));
    let (bed, chain) = (Bed::new().await, Chain::new());
    import(&bed, &files).await;
    let hashes = "SELECT signature, content_hash, tx_index, updated_at FROM raw.transactions ORDER BY id";
    let imported = bed.rows(hashes).await;

    let node = Node::start(&chain, Settings { max_reader_lag_slots: None, ..Settings::default() }).unwrap();
    let running = bed.run(&["--grpc", &node.grpc_url(), "--votes"]).await;
    node.wait_for_subscriptions(1).await.unwrap();
    chain.publish_all(load_blocks(&files).unwrap());
    let count = i64::try_from(imported.len()).unwrap();
    bed.wait_for_count(
        "raw.observations WHERE protocol = 'yellowstone' AND status = 'already_present'",
        count,
    )
    .await;
    running.stop().await.ok();

    assert_eq!(bed.count("raw.observations").await, 2 * count);
    assert_eq!(bed.count("raw.conflicts").await + bed.count("raw.disagreements").await, 0);
    assert!(bed.rows(hashes).await == imported);
}

#[tokio::test]
#[ignore = "needs SLOTKEEP_CORPUS"]
async fn json_parsed_files_are_refused_with_the_way_to_fetch_them() {
    let corpus = get_corpus_directory();
    let bed = Bed::new().await;
    let finished = Finished::of(bed.command(&["import"]).arg(corpus.join("json-parsed"))).await;
    finished.failed_with(
        "the jsonParsed encoding cannot be turned back into signed bytes; fetch it with encoding \"base64\"",
    );
    assert_eq!(bed.count("raw.transactions").await, 0);
}
