//! Import's memory and time, on input that expands and on large valid input.

use std::{fs::File, io::Write, time::Duration};

use slotkeep_simchain::{Block, Encoding, Traffic};

use super::block;
use crate::harness::{Bed, Finished, run_with_limits};

const TIMEOUT: Duration = Duration::from_secs(110);
const SLOW_TIMEOUT: Duration = Duration::from_secs(1800);
/// The peak for a record past a limit, the idle pipeline included.
const REFUSAL_MEMORY_BYTES: u64 = 160_000_000;

fn create_zstd_file(bed: &Bed, name: &str) -> impl Write + use<> {
    zstd::Encoder::new(File::create(bed.dir.path().join(name)).unwrap(), 1).unwrap().auto_finish()
}

async fn import_with_limits(bed: &Bed, name: &str, timeout: Duration) -> (Finished, u64) {
    let measured = run_with_limits(&mut bed.command(&["import", name, "--json"]), timeout).await;
    (measured.finished, measured.peak_memory_bytes)
}

/// Each case is a line of `start`, then `million_count` million times `item`, then `end`. A valid line follows it.
async fn check_expanding_records(million_count: usize) {
    let (bed, valid) = (Bed::new().await, block(500).transaction_json(0, Encoding::Base64));
    let block_start = r#"{"parentSlot":499,"transactions":["#;
    let cases = [
        (block_start, "0,", "0]}", "has an item that is not an object"),
        (block_start, "{},", "{}]}", "more than 250000 transactions"),
        (r#"{"transaction":""#, "A", r#""}"#, "JSON is larger than 16 MiB"),
        (r#"{"meta":"#, "[", "}", "JSON is larger than 16 MiB"),
    ];
    for (start, item, end, expected) in cases {
        let (mut file, items) = (create_zstd_file(&bed, "500.json.zst"), item.repeat(1_000_000));
        file.write_all(start.as_bytes()).unwrap();
        (0..million_count).for_each(|_| file.write_all(items.as_bytes()).unwrap());
        write!(file, "{end}\n{valid}\n").unwrap();
        drop(file);

        let (finished, peak_memory_bytes) = import_with_limits(&bed, "500.json.zst", TIMEOUT).await;
        assert_eq!(finished.failed_with(expected).json()["rejected"], 1);
        assert!(peak_memory_bytes < REFUSAL_MEMORY_BYTES, "{expected}: {peak_memory_bytes} bytes");
        assert_eq!(bed.count("core.transactions").await, 1);
    }
}

#[tokio::test]
async fn a_record_of_20_million_items_is_refused_once() {
    check_expanding_records(20).await;
}

#[tokio::test]
#[ignore = "slow: run ./dev bounds"]
async fn a_record_of_200_million_items_is_refused_once() {
    check_expanding_records(200).await;
}

#[tokio::test]
async fn huge_arrays_within_the_size_of_a_transaction_are_refused() {
    let bed = Bed::new().await;
    let yellowstone = r#"{"signature":[],"transaction":{"signatures":[],"message":{"instructions":["#;
    let cases = [
        (r#"{"meta":{"preBalances":["#, "0,", "0]}}", "meta.preBalances must be an array of at most 256"),
        (
            r#"{"meta":{"logMessages":["#,
            r#""","#,
            r#"""]}}"#,
            "meta.logMessages must be an array of at most 100000",
        ),
        (yellowstone, "{},", "{}]}}}", "instructions must be an array of at most 16384"),
    ];
    let mut file = create_zstd_file(&bed, "arrays.jsonl.zst");
    for (start, item, end, _) in cases {
        writeln!(file, "{start}{}{end}", item.repeat(4_000_000)).unwrap();
    }
    file.write_all("{}\n".repeat(1_000_000).as_bytes()).unwrap();
    drop(file);
    let (finished, _) = import_with_limits(&bed, "arrays.jsonl.zst", TIMEOUT).await;
    cases.iter().for_each(|(.., expected)| _ = finished.failed_with(expected));
    finished.failed_with("100000 consecutive records hold no transaction");
    assert!(finished.stderr.lines().count() < 20, "{finished:?}");
}

/// Transactions with 600 kB of logs, in blocks of `block_size` that each state their slot.
async fn check_large_transactions(transaction_count: u64, block_size: u64, timeout: Duration) {
    let (bed, traffic) = (Bed::new().await, Traffic::new(1));
    let mut file = create_zstd_file(&bed, "large.jsonl.zst");
    for index in 0..transaction_count {
        let (slot, position) = (500 + index / block_size, index % block_size);
        let mut transaction = traffic.transaction(slot, position.try_into().unwrap());
        let lines =
            (0..60).map(|line| format!("Program log: {}", format!("{index:05}{line:05}").repeat(1000)));
        transaction.meta.as_mut().unwrap().log_messages = Some(lines.collect());
        let entry =
            Block::new(slot, slot - 1, vec![transaction]).to_json(Encoding::Base64)["transactions"][0].take();
        let start = format!(r#"{{"slot":{slot},"parentSlot":{},"transactions":["#, slot - 1);
        let end = if position + 1 == block_size { "]}\n" } else { "" };
        write!(file, "{}{entry}{end}", if position == 0 { &start } else { "," }).unwrap();
    }
    drop(file);
    let (finished, _) = import_with_limits(&bed, "large.jsonl.zst", timeout).await;
    assert_eq!(finished.ok().json()["inserted"], transaction_count);
    assert_eq!(
        bed.count("core.transactions WHERE tx_index IS NOT NULL").await.cast_unsigned(),
        transaction_count
    );
}

#[tokio::test]
async fn blocks_larger_than_the_buffer_are_imported_whole() {
    check_large_transactions(80, 40, TIMEOUT).await;
}

#[tokio::test]
#[ignore = "slow: run ./dev bounds"]
async fn one_block_of_1000_transactions_of_600_kb_stays_within_the_limit() {
    check_large_transactions(1000, 1000, SLOW_TIMEOUT).await;
}

#[tokio::test]
#[ignore = "slow: run ./dev bounds"]
async fn ten_thousand_transactions_of_600_kb_stay_within_the_limit() {
    check_large_transactions(10_000, 25, SLOW_TIMEOUT).await;
}
