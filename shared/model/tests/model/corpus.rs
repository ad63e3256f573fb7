//! Real data, from the folder that `SLOTKEEP_CORPUS` names.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use prost::Message;
use serde_json::{Value, json, value::RawValue};
use slotkeep_model::{
    Code, Slot,
    document::Document,
    extract::{Version, extract},
    merge::merge,
    observation::Time,
    render::transaction_result,
    rpc_json::{Encoding, Parsed, parse_block, parse_transaction},
    signing::verify_signatures,
    yellowstone,
};
use yellowstone_grpc_proto::prelude::SubscribeUpdateTransaction;

use crate::sample::parse;

fn get_corpus_directory() -> PathBuf {
    std::env::var_os("SLOTKEEP_CORPUS").expect("SLOTKEEP_CORPUS is unset").into()
}

fn files(corpus: &Path, folders: &[&str]) -> Vec<PathBuf> {
    let entries = folders.iter().flat_map(|folder| fs::read_dir(corpus.join(folder)).unwrap());
    let files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    files
}

/// One transaction's JSON, with what its block says about it.
#[derive(Default)]
struct Record {
    json: String,
    slot: Option<Slot>,
    block_time: Option<i64>,
    tx_index: Option<u32>,
}

impl Record {
    fn parse(&self) -> Parsed {
        let parsed = parse_transaction(&self.json, self.slot).unwrap();
        Parsed {
            block_time: parsed.block_time.or(self.block_time),
            tx_index: parsed.tx_index.or(self.tx_index),
            ..parsed
        }
    }
}

fn records(file: &Path) -> Vec<Record> {
    let name = file.file_name().unwrap().to_str().unwrap();
    let text = String::from_utf8(zstd::decode_all(fs::File::open(file).unwrap()).unwrap()).unwrap();
    if name.contains(".jsonl") {
        return text.lines().map(|json| Record { json: json.into(), ..Record::default() }).collect();
    }
    let slot: Slot = name.split(['.', '-']).next().unwrap().parse().unwrap();
    let block = parse_block(&text, slot).unwrap();
    let block_time = block.facts.block_time.map(Time::seconds);
    let to_record = |(index, json): (u32, &RawValue)| Record {
        json: json.get().into(),
        slot: Some(slot),
        block_time,
        tx_index: Some(index),
    };
    (0..).zip(block.transactions.unwrap()).map(to_record).collect()
}

/// The records that nodes wrote; the old blocks were converted from archives.
fn node_answers(corpus: &Path) -> impl Iterator<Item = Record> {
    files(corpus, &["blocks", "transactions"]).into_iter().flat_map(|file| records(&file))
}

#[test]
#[ignore = "needs SLOTKEEP_CORPUS"]
fn every_transaction_is_stored_and_repeats_agree() {
    let corpus = get_corpus_directory();
    let mut seen = HashMap::new();
    let mut repeats = 0;
    for record in
        files(&corpus, &["blocks", "transactions", "old-blocks"]).iter().flat_map(|file| records(file))
    {
        let parsed = record.parse();
        let signature = parsed.document.signature();
        let packed = parsed.document.pack().unwrap();
        assert_eq!(Document::unpack(&packed.body, &packed.content_hash).unwrap(), parsed.document);
        assert!(!extract(&parsed.document).balance_changes.is_empty(), "{signature} paid no fee");
        if let Some(earlier) = seen.insert(signature, parsed.clone()) {
            repeats += 1;
            assert_eq!(merge(&earlier.document, &parsed.document).unwrap().disagreement, None, "{signature}");
            assert!(earlier.block_time.zip(parsed.block_time).is_none_or(|(a, b)| a == b), "{signature}");
            assert!(earlier.tx_index.zip(parsed.tx_index).is_none_or(|(a, b)| a == b), "{signature}");
        }
    }
    assert!(repeats > 0);
}

#[test]
#[ignore = "needs SLOTKEEP_CORPUS"]
fn the_signature_of_every_transaction_verifies() {
    let corpus = get_corpus_directory();
    let files = files(&corpus, &["blocks", "transactions", "old-blocks"]);
    let parsed: Vec<_> = files.iter().flat_map(|file| records(file)).map(|record| record.parse()).collect();
    let documents: Vec<_> = parsed.iter().map(|parsed| &parsed.document).collect();
    assert!(parsed.iter().any(|parsed| parsed.encoding == Encoding::Json));
    for (document, verified) in documents.iter().zip(verify_signatures(&documents)) {
        assert!(verified, "{}", document.signature());
    }
}

#[test]
#[ignore = "needs SLOTKEEP_CORPUS"]
fn both_encodings_of_a_block_give_the_same_hashes() {
    let corpus = get_corpus_directory();
    let [base64, json] = ["147078735.json.zst", "147078735-json.json.zst"].map(|name| {
        let records = records(&corpus.join("blocks").join(name));
        records.iter().map(|record| record.parse().document.content_hash()).collect::<Vec<_>>()
    });
    assert!(!base64.is_empty());
    assert_eq!(base64, json);
}

/// A few saved floats are off in their last bit, as after a pass through an inexact JSON parser.
fn is_same_float(ours: &Value, theirs: &Value) -> bool {
    match (ours.as_f64(), theirs.as_f64()) {
        (Some(ours), Some(theirs)) => ours.to_bits().abs_diff(theirs.to_bits()) <= 1,
        _ => ours == theirs,
    }
}

/// Asserts that `ours` holds all that `theirs` does. Older nodes leave some members out.
fn assert_holds(ours: &Value, theirs: &Value, place: &str) {
    match (ours, theirs) {
        (Value::Object(_), Value::Object(members)) => {
            for (name, member) in members {
                assert_holds(&ours[name], member, &format!("{place}.{name}"));
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            ours.iter().zip(theirs).for_each(|(ours, theirs)| assert_holds(ours, theirs, place));
        }
        (_, Value::Null) if place.ends_with("message.instructions.stackHeight") => {}
        _ if place.ends_with(".uiAmount") => assert!(is_same_float(ours, theirs), "{place}"),
        _ => assert_eq!(ours, theirs, "{place}"),
    }
}

#[test]
#[ignore = "needs SLOTKEEP_CORPUS"]
fn rendering_gives_back_what_the_node_said() {
    let corpus = get_corpus_directory();
    for record in node_answers(&corpus) {
        let Parsed { document, encoding, block_time, tx_index } = record.parse();
        let rendered = transaction_result(&document, block_time, tx_index, encoding);
        let mut answer: Value = serde_json::from_str(&record.json).unwrap();
        // Some legacy messages, which verify only as such, were saved with the label of version 0.
        if encoding == Encoding::Json && answer["transaction"]["message"]["addressTableLookups"].is_null() {
            answer["version"] = json!("legacy");
        }
        assert_holds(&rendered, &answer, &document.signature().to_string());
        assert_eq!(parse(&rendered).content_hash(), document.content_hash());
    }
}

#[test]
#[ignore = "needs SLOTKEEP_CORPUS"]
fn priority_fees_account_for_the_fee_and_attributed_lines_have_positions() {
    let corpus = get_corpus_directory();
    for record in node_answers(&corpus) {
        let document = record.parse().document;
        let (signature, facts) = (document.signature(), extract(&document));
        assert_eq!((facts.fee.unwrap() - facts.priority_fee.unwrap()) % 5000, 0, "{signature}");
        assert!(
            facts.logs.iter().all(|line| line.program.is_some() == line.outer_position.is_some()),
            "{signature}"
        );

        // Without the fee to fall back on, the instructions alone must give the same.
        let bare = json!({"slot": 1, "transaction": [base64_simd::STANDARD.encode_to_string(document.wire()), "base64"]});
        let offered = extract(&parse(&bare)).priority_fee;
        assert!(offered.is_none() || offered == facts.priority_fee, "{signature}");
    }
}

#[test]
#[ignore = "needs SLOTKEEP_CORPUS"]
fn json_parsed_is_refused() {
    let corpus = get_corpus_directory();
    for record in files(&corpus, &["json-parsed"]).iter().flat_map(|file| records(file)) {
        assert_eq!(parse_transaction(&record.json, record.slot).unwrap_err().code, Code::EncodingUnsupported);
    }
}

#[test]
#[ignore = "needs SLOTKEEP_CORPUS"]
fn version_1_signatures_are_found_and_verify() {
    let corpus = get_corpus_directory();
    for file in files(&corpus, &["v1-wire"]) {
        let data = fs::read_to_string(&file).unwrap();
        let document = parse(&json!({"slot": 1, "transaction": [data.trim(), "base64"]}));
        assert_eq!(document.signature().to_string(), file.file_stem().unwrap().to_str().unwrap());
        assert_eq!(extract(&document).version, Version::V1);
        assert_eq!(verify_signatures(&[&document]), [true]);
        assert_eq!(parse(&transaction_result(&document, None, None, Encoding::Json)), document);
    }
}

#[test]
#[ignore = "needs SLOTKEEP_CORPUS"]
fn a_real_yellowstone_update_verifies() {
    let corpus = get_corpus_directory();
    let bytes =
        fs::read(corpus.join("yellowstone/420181274-dP4Tfbyp.subscribe-update-transaction.pb")).unwrap();
    let update = SubscribeUpdateTransaction::decode(&bytes[..]).unwrap();
    let document =
        yellowstone::document(update.transaction.unwrap(), update.slot.try_into().unwrap()).unwrap();
    assert_eq!(verify_signatures(&[&document]), [true]);
    assert!(document.is_complete());
    assert_eq!(parse(&transaction_result(&document, None, None, Encoding::Base64)), document);
}
