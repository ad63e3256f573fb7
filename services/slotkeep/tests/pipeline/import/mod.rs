//! `slotkeep import`: every form of saved answer, and every way that one can be bad.

mod bounds;
mod corpus_forms;
mod forms;
mod serialisers;
mod slots;

use std::io::Write;

use serde_json::{Value, json};
use slotkeep_simchain::{Block, Encoding, Traffic};

use crate::harness::{Bed, Finished, transaction_count};

fn block(slot: u64) -> Block {
    Traffic::new(1).unbroken().block(slot).unwrap()
}

fn results(block: &Block, encoding: Encoding) -> Vec<Value> {
    (0..block.transactions.len()).map(|index| block.transaction_json(index, encoding)).collect()
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

#[tokio::test]
async fn every_form_of_one_block_gives_the_same_rows() {
    let (bed, block) = (Bed::new().await, block(500));
    let count = transaction_count(std::slice::from_ref(&block));
    let (text, records) = (block.to_json_text(Encoding::Base64), results(&block, Encoding::Base64));
    let envelope = |result: &Value| json!({"jsonrpc": "2.0", "id": 1, "result": result});
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    let pretty = serde_json::to_string_pretty(&records).unwrap().replace('\n', "\r\n");
    let forms = [
        ("500.json", text.clone().into_bytes()),
        ("500-copy.json.gz", gzip.finish().unwrap()),
        ("500.json.zst", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ("500 envelope.JSON", envelope(&block.to_json(Encoding::Json)).to_string().into()),
        ("base58.jsonl", lines(&results(&block, Encoding::Base58)).into()),
        ("json.ndjson", lines(&results(&block, Encoding::Json)).into()),
        ("envelopes.jsonl", lines(&records.iter().map(envelope).collect::<Vec<_>>()).into()),
        ("notepad.json", format!("\u{feff}{pretty}\r\n\r\n").into()),
        ("powershell.json", format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
    ];
    for (name, content) in &forms {
        bed.write(&format!("saved/nested/{name}"), content);
    }
    bed.write("saved/README.md", "not data");

    let report = bed.slotkeep(&["import", "saved", "--json"]).await.ok().json();
    assert_eq!((&report["files"], &report["inserted"]), (&json!(forms.len()), &json!(count)));
    assert_eq!((&report["already_present"], &report["enriched"]), (&json!(count * 8), &json!(0)));
    assert_eq!(bed.count("core.transactions WHERE slot = 500 AND block_time IS NOT NULL").await, count);
    assert_eq!(
        bed.count("ops.processing_ledger WHERE status = 'succeeded' AND attempt_count = 1").await,
        count
    );

    let piped = std::fs::File::open(bed.write("block", &text)).unwrap();
    let report =
        Finished::of(bed.command(&["import", "-", "--slot", "500", "--json"]).stdin(piped)).await.ok().json();
    assert_eq!(report["already_present"], count);
}

#[tokio::test]
async fn importing_again_writes_nothing() {
    let (bed, blocks) = (Bed::new().await, [block(500), block(9_000_000)]);
    bed.import_blocks(&blocks).await;
    let before = bed.fingerprint().await;
    bed.import_blocks(&blocks).await;
    assert_eq!(bed.fingerprint().await, before);
    assert_eq!(bed.count("raw.observations").await, transaction_count(&blocks));
}

#[tokio::test]
async fn each_bad_record_is_named_with_its_cause_and_its_neighbours_go_in() {
    let (bed, block) = (Bed::new().await, block(500));
    let (base64, fields) = (results(&block, Encoding::Base64), results(&block, Encoding::Json));
    let edited = |record: &Value, pointer: &str, value: Value| {
        let mut record = record.clone();
        *record.pointer_mut(pointer).unwrap() = value;
        record.to_string()
    };
    let bad = [
        (base64[0].to_string()[..300].to_owned(), "input.json_invalid: the JSON is truncated"),
        (block.transaction_json(0, Encoding::JsonParsed).to_string(), "fetch it with encoding \"base64\""),
        (edited(&base64[0], "/meta/preBalances", json!([1])), "meta.preBalances has 1 entries"),
        (
            edited(&fields[0], "/transaction/message/instructions/0/accounts", json!([250])),
            "names account 250",
        ),
        (
            edited(&fields[0], "/transaction/message/instructions/0/data", json!("abc")),
            "input.signature_unverified",
        ),
        (r#"{"jsonrpc":"2.0","id":1,"result":null}"#.to_owned(), "the node answered null"),
        (
            r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32009,"message":"x"}}"#.to_owned(),
            "JSON-RPC error -32009",
        ),
        ("Too many requests".to_owned(), "this is not a JSON object"),
    ];
    let good = &base64[1..=bad.len()];
    bed.write(
        "mixed.jsonl",
        bad.iter().zip(good).map(|((bad, _), good)| format!("{bad}\n{good}\n")).collect::<String>(),
    );

    let finished = bed.slotkeep(&["import", "mixed.jsonl"]).await;
    for (position, (_, cause)) in bad.iter().enumerate() {
        let place = format!("mixed.jsonl, line {0}, record {0}: ", position * 2 + 1);
        let line = finished.failed_with(&place).stderr.lines().find(|line| line.contains(&place)).unwrap();
        assert!(line.contains(cause), "{line}");
    }
    bed.wait_for_exactly(block.transactions[1..=bad.len()].iter().map(|transaction| transaction.signature()))
        .await;
}

#[tokio::test]
async fn a_transaction_changed_after_signing_is_stored_only_where_verification_is_off() {
    let (bed, mut block) = (Bed::new().await, block(500));
    block.transactions[2].message.instructions[0].data.push(1);
    let changed = block.transactions[2].signature();
    for encoding in [Encoding::Base64, Encoding::Base58, Encoding::Json] {
        bed.write("500.json", block.to_json_text(encoding));
        let finished = bed.slotkeep(&["import", "500.json", "--json"]).await;
        finished.failed_with("transaction 2: input.signature_unverified: the signature does not verify");
        assert_eq!(finished.json()["rejected"], 1);
    }
    bed.slotkeep(&["import", "500.json", "--verify-signatures", "false"])
        .await
        .failed_with("settings_invalid");
    assert_eq!(bed.count(&format!("raw.observations WHERE signature = '{changed}'")).await, 0);
    assert_eq!(bed.count("raw.transactions").await, transaction_count(std::slice::from_ref(&block)) - 1);

    let bed = Bed::new().await;
    bed.write("500.json", block.to_json_text(Encoding::Base64));
    let genesis_hash = block.blockhash.to_string();
    let own_network = ["import", "500.json", "--network", "lab", "--genesis-hash", &genesis_hash];
    bed.slotkeep(&own_network).await.failed_with("input.signature_unverified");
    bed.slotkeep(&[&own_network[..], &["--verify-signatures", "false"]].concat()).await.ok();
    assert_eq!(bed.count(&format!("raw.transactions WHERE signature = '{changed}'")).await, 1);
}

#[tokio::test]
async fn repeated_rejections_are_printed_a_few_times_and_counted() {
    let (bed, block) = (Bed::new().await, block(500));
    let count = block.transactions.len();
    bed.write("500.json", block.to_json_text(Encoding::JsonParsed));
    let finished = bed.slotkeep(&["import", "500.json", "--json"]).await;
    finished.failed_with(&format!("500.json: {} more like this", count - 3));
    assert_eq!(finished.stderr.lines().filter(|line| line.contains("jsonParsed")).count(), 4);
    let report = finished.json();
    assert_eq!((&report["rejected"], report["rejections"].as_array().unwrap().len()), (&json!(count), 3));
    assert_eq!(report["rejection_groups"][0]["count"], count);

    let finished = bed.slotkeep(&["import", "500.json", "--log-level", "debug"]).await;
    finished.failed_with(&format!("transaction {}: input.encoding_unsupported", count - 1));
}

#[tokio::test]
async fn a_bad_transaction_or_file_does_not_stop_the_others() {
    let (bed, mut saved) = (Bed::new().await, block(500).to_json(Encoding::Base64));
    saved["transactions"][3]["meta"]["postBalances"] = json!([]);
    bed.write("500.json", saved.to_string());
    bed.write("empty.json", "");
    let whole = zstd::encode_all(lines(&results(&block(501), Encoding::Base64)).as_bytes(), 1).unwrap();
    bed.write("cut.jsonl.zst", &whole[..20]);

    let finished =
        bed.slotkeep(&["import", "absent.json", "empty.json", "cut.jsonl.zst", "500.json", "--json"]).await;
    finished
        .failed_with("absent.json: input.unreadable")
        .failed_with("empty.json: input.unreadable: it is empty");
    finished
        .failed_with("cut.jsonl.zst: input.unreadable")
        .failed_with("500.json, line 1, record 1, transaction 3: ");
    assert_eq!(finished.json()["rejected"], 4);
    assert_eq!(bed.count("core.transactions").await, transaction_count(&[block(500)]) - 1);
    assert_eq!(bed.count("core.transactions WHERE tx_index = 3").await, 0);
}
