//! Bad input gets an error that names its cause without quoting it, and never a panic.

use base64_simd::STANDARD as BASE64;
use proptest::{collection::vec, prelude::*, sample::Index};
use prost::Message;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use slotkeep_model::{
    Code, Error,
    document::Document,
    extract::extract,
    merge::merge,
    proto,
    render::transaction_result,
    rpc_json::{Encoding, parse_saved_transaction, parse_transaction},
    signing::verify_signatures,
    yellowstone,
};
use yellowstone_grpc_proto::prelude as geyser;

use crate::sample::{FORMATS, Format, Sample, edited, key, parse, seeded, slot, try_parse};

const SECRET: &str = "secret, expected secret at line 1";

#[track_caller]
fn assert_error(error: Error, code: Code, part: &str) {
    assert!(error.code == code && error.message.contains(part), "{error} lacks {code} or {part:?}");
    assert!(!error.message.contains("secret"), "{error} quotes its input");
}

fn with_wire(wire: &[u8]) -> Error {
    try_parse(&edited(&[("/transaction/0", BASE64.encode_to_string(wire).into())])).unwrap_err()
}

#[test]
fn a_bad_field_is_named() {
    let group = edited(&[])["meta"]["innerInstructions"][0].clone();
    let cases = [
        ("/meta/preBalances", json!([1, 2, 3]), "meta.preBalances has 3 entries for 6 account keys"),
        ("/meta/postBalances", json!([]), "meta.postBalances has 0 entries"),
        ("/meta/loadedAddresses/writable", json!([]), "writable has 0 entries, but the message looks up 1"),
        ("/meta/innerInstructions/0/index", json!(1), "names instruction 1, but there are 1"),
        ("/meta/innerInstructions", json!([group, group]), "names instruction 0 twice"),
        ("/meta/innerInstructions/0/instructions/0/accounts", json!([6]), "account 6, but there are 6 keys"),
        (
            "/meta/innerInstructions/0/instructions/0/data",
            json!(SECRET),
            "instructions[0].data must be at most",
        ),
        ("/meta/preTokenBalances/0/accountIndex", json!(9), "meta.preTokenBalances names account 9"),
        ("/meta/preTokenBalances/0/mint", json!(SECRET), "meta.preTokenBalances[0].mint must be 32 bytes"),
        ("/meta/preTokenBalances/0/uiTokenAmount/decimals", json!(256), "256 decimals"),
        ("/meta/preTokenBalances/0/uiTokenAmount/amount", json!("18446744073709551616"), "below 2^64"),
        ("/meta/fee", json!(SECRET), "meta.fee must be a whole number"),
        ("/meta/fee", json!(0.5), "meta.fee must be a whole number"),
        ("/meta/preBalances/1", json!(9_007_199_254_740_992.0), "meta.preBalances[1] must be below 2^53"),
        ("/meta/preBalances", json!(vec![0; 257]), "meta.preBalances must be an array of at most 256"),
        ("/meta/err", json!({"InstructionError": [0, "@{Custom=6}"]}), "meta.err has a string"),
        ("/meta/innerInstructions/0/instructions/0/data", json!({"0": 1, "2": 1}), "a Uint8Array"),
        ("/meta", json!({}), "meta has a missing field `fee`"),
        ("/transaction/0", json!(SECRET), "transaction must be base64"),
        ("/version", json!(2), "version must be \"legacy\", 0 or 1"),
        ("/blockTime", json!(-1), "blockTime"),
        ("/blockTime", json!(253_402_300_800_u64), "blockTime"),
        ("/transactionIndex", json!(1_u32 << 31), "transactionIndex"),
        ("/slot", json!(u64::MAX), "a slot is a whole number"),
    ];
    for (pointer, value, part) in cases {
        assert_error(try_parse(&edited(&[(pointer, value)])).unwrap_err(), Code::TransactionInvalid, part);
    }
    assert_error(try_parse(&edited(&[("/slot", Value::Null)])).unwrap_err(), Code::SlotMissing, "no slot");
}

#[test]
fn bad_wire_bytes_are_refused() {
    let invalid = Code::TransactionInvalid;
    for format in FORMATS {
        let mut sample = Sample::new(format);
        let wire = sample.wire();
        assert_error(with_wire(&[&wire[..], &[0]].concat()), invalid, "bytes follow the end");
        assert_error(with_wire(&wire[..wire.len() - 1]), invalid, "end early");
        sample.instructions.push((2, vec![9], vec![]));
        assert_error(with_wire(&sample.wire()), invalid, "instruction 1 names account 9, but there are");
    }
    let unsigned = [&[0], &Sample::new(Format::Legacy).wire()[65..]].concat();
    assert_error(with_wire(&unsigned), invalid, "0 signatures");
    assert_error(with_wire(&[0x82; 200]), invalid, "not a legacy, version 0 or version 1");
    assert_error(with_wire(&[1; 20_000]), Code::TooLarge, "20000 bytes");
}

#[test]
fn broken_json_is_located() {
    let text = edited(&[]).to_string();
    assert_error(
        parse_transaction(&text[..100], None).unwrap_err(),
        Code::JsonInvalid,
        "ends early at column 100",
    );
    let cases = [
        (r#"{"result":{"transactions":[{"#, "ends early"),
        ("{\n secret}", "malformed at line 2, column 2"),
        (r#"{"secret":1}"#, "neither"),
        (r#"{"result":"secret"}"#, "neither"),
        (r#""secret""#, "must be an object"),
        (r#"{"error":{"code":-32009,"message":"secret"}}"#, "-32009"),
        (r#"{"result":null,"error":{"code":-32009,"message":"secret"}}"#, "-32009"),
    ];
    for (json, part) in cases {
        assert_error(parse_saved_transaction(json, None).unwrap_err(), Code::JsonInvalid, part);
    }
}

#[test]
fn forms_without_the_signed_bytes_say_how_to_fetch_instead() {
    let keys = json!([{"pubkey": key(1), "signer": true, "writable": true}]);
    let errors = [
        try_parse(&edited(&[("/transaction", json!({"signatures": [], "message": {"accountKeys": keys}}))]))
            .err(),
        try_parse(&edited(&[("/transaction", json!({"signatures": [], "accountKeys": keys}))])).err(),
        try_parse(&edited(&[("/transaction/1", json!(SECRET))])).err(),
        parse_saved_transaction(r#"{"previousBlockhash":"","signatures":[]}"#, None).err(),
    ];
    for error in errors {
        assert_error(error.unwrap(), Code::EncodingUnsupported, "maxSupportedTransactionVersion 1");
    }
}

#[test]
fn yellowstone_fields_are_range_checked() {
    type Edit = fn(&mut geyser::Message);
    let cases: [(Edit, &str); 5] = [
        (|message| message.instructions[0].program_id_index = 258, "program_id_index is 258"),
        (|message| message.header.as_mut().unwrap().num_required_signatures = 257, "num_required_signatures"),
        (|message| message.account_keys[1].truncate(31), "account_keys: an address has 32 bytes, not 31"),
        (|message| message.header = None, "no header"),
        (|message| message.address_table_lookups.push(lookup()), "only version 0 has address table lookups"),
    ];
    fn lookup() -> geyser::MessageAddressTableLookup {
        geyser::MessageAddressTableLookup { account_key: vec![1; 32], ..Default::default() }
    }
    for (edit, part) in cases {
        let mut info = Sample::new(FORMATS[2]).yellowstone();
        edit(info.transaction.as_mut().unwrap().message.as_mut().unwrap());
        assert_error(yellowstone::document(info, slot()).unwrap_err(), Code::TransactionInvalid, part);
    }
    let mut info = Sample::new(Format::Legacy).yellowstone();
    info.signature[0] ^= 1;
    assert_error(yellowstone::document(info, slot()).unwrap_err(), Code::TransactionInvalid, "signature");
}

#[test]
fn oversized_documents_are_refused() {
    let with_log = |line: String| {
        let mut info = Sample::new(Format::Legacy).yellowstone();
        info.meta.as_mut().unwrap().log_messages = vec![line];
        yellowstone::document(info, slot()).unwrap()
    };
    let huge = with_log("a".repeat(4 << 20));
    assert_error(huge.pack().unwrap_err(), Code::TooLarge, "encoded");
    let body = zstd::bulk::compress(&huge.encode(), 1).unwrap();
    assert_error(
        Document::unpack(&body, &huge.content_hash()).unwrap_err(),
        Code::DocumentCorrupt,
        "decompress",
    );

    let noise: Vec<u8> = (0..30_000_u32).flat_map(|seed| Sha256::digest(seed.to_le_bytes())).collect();
    assert_error(with_log(BASE64.encode_to_string(noise)).pack().unwrap_err(), Code::TooLarge, "compressed");
    assert_error(parse_transaction(&" ".repeat(17 << 20), None).unwrap_err(), Code::TooLarge, "JSON");
}

#[test]
fn damaged_documents_are_refused() {
    let document = parse(&edited(&[]));
    let packed = document.pack().unwrap();
    assert_error(Document::unpack(&packed.body, &[0; 32]).unwrap_err(), Code::DocumentCorrupt, "hash");
    let cut = Document::unpack(&packed.body[..50], &packed.content_hash);
    assert_error(cut.unwrap_err(), Code::DocumentCorrupt, "decompress");

    let newer = proto::Document { format_version: 2, ..Message::decode(&document.encode()[..]).unwrap() };
    let error = Document::decode(newer.encode_to_vec().into()).unwrap_err();
    assert_error(error, Code::DocumentCorrupt, "format version 2");
}

/// Whatever was accepted must go through everything that follows.
fn assert_usable(document: &Document, original: &Document) {
    let packed = document.pack().unwrap();
    assert_eq!(&Document::unpack(&packed.body, &packed.content_hash).unwrap(), document);
    assert!(!extract(document).keys.is_empty());
    assert_eq!(parse(&transaction_result(document, None, None, Encoding::Json)).wire(), document.wire());
    assert_eq!(merge(document, original), merge(original, document));
    if document.wire() != original.wire() {
        assert_eq!(verify_signatures(&[document]), [false]);
    }
}

fn mutate(mut bytes: Vec<u8>, edits: &[(Index, u8)]) -> Vec<u8> {
    for (position, byte) in edits {
        *position.get_mut(&mut bytes) = *byte;
    }
    bytes
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn mutated_input_never_panics(
        format in prop::sample::select(&FORMATS),
        edits in vec((any::<Index>(), prop_oneof![any::<u8>(), 0..8_u8, b'0'..=b'9']), 1..3),
    ) {
        let sample = Sample::new(format);
        let result = sample.json().to_string();
        let original = parse_transaction(&result, None).unwrap().document;
        let text = String::from_utf8_lossy_owned(mutate(result.into(), &edits));
        let update = Message::decode(&mutate(sample.yellowstone().encode_to_vec(), &edits)[..]);
        let accepted = [
            parse_saved_transaction(&text, None).ok().flatten().map(|(parsed, _)| parsed.document),
            update.ok().and_then(|info| yellowstone::document(info, slot()).ok()),
            Document::decode(mutate(original.encode(), &edits).into()).ok(),
        ];
        for document in accepted.iter().flatten() {
            assert_usable(document, &original);
        }
    }

    #[test]
    fn text_that_resembles_an_address_never_panics(text in "[1z]{0,50}|[1-9A-Za-z]{30,46}|.{0,46}") {
        let expected = bs58::decode(&text).into_vec().is_ok_and(|bytes| bytes.len() == 32);
        prop_assert_eq!(text.parse::<slotkeep_model::Address>().is_ok(), expected);
    }
}
