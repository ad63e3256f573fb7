//! One transaction gives one document, whichever source delivered it.

use base64_simd::STANDARD as BASE64;
use serde_json::{Value, json};
use slotkeep_model::{
    document::Document,
    render::transaction_result,
    rpc_json::{Encoding, parse_saved_block, parse_saved_transaction, parse_transaction},
    signing::verify_signatures,
    yellowstone,
};
use yellowstone_grpc_proto::prelude as geyser;

use crate::sample::{FORMATS, Format, Sample, base58, edited, parse, slot, try_parse};

// Stored data depends on all of these. If one changes, the format version must too.
const GOLDEN_HASHES: [&str; 5] = [
    "56xmbcbEnBYGRTUoZzEPHYzDaEXaj3GzzX9VD3oDn93D",
    "7FdNNFzNapW79psqXemuXGKSi8G18mDL5QdJki2NxYTR",
    "GPCzqYiMAUZzh81j9z4LCh1S6jw2hUvSEkuw4Kw4H64M",
    "6auQeoebJkaYA1SVgeRkMmJLykt3uppwV5mqxjqhPQix",
    "DFAgtzzAq2FgJ7aLG9TeChG7zzFqF3vzc7sWEL1rxP4L",
];
const GOLDEN_V0_ENCODING: &str = "\
    CAEQgOnJ1gEalgIBiYGQrY1/il3PvRPP/74Dv0qOozekXdyWNQQew0Cnb7K095vKF2zt+lsef+xgbgA0UcBlCsqDYJ2FwS0dYgkXC4AB\
    AAIE6kpsY+KcUgq+9VB7Ey7F+ZVHdq6+vnuSQh7qaRRG0iwBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQICAgICAgICAgIC\
    AgICAgICAgICAgICAgICAgICAgICAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwNjY2NjY2NjY2NjY2NjY2NjY2NjY2NjY2Nj\
    Y2NjY2NjYwECAwABAwQAAAn/ATIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyAQQBCCLQBRjELCIIoI0GAQEBAQEqCNzgBQEB\
    AQEBMkQKIDMzMzMzMzMzMzMzMzMzMzMzMzMzMzMzMzMzMzMzMzMzEiA0NDQ0NDQ0NDQ0NDQ0NDQ0NDQ0NDQ0NDQ0NDQ0NDQ0NDoPCg0S\
    CwgDEgEBGgIAAyACQmwKaggBEiA8PDw8PDw8PDw8PDw8PDw8PDw8PDw8PDw8PDw8PDw8PBogPT09PT09PT09PT09PT09PT09PT09PT09\
    PT09PT09PT0iIAMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDKAZKcApuCAESIDw8PDw8PDw8PDw8PDw8PDw8PDw8PDw8PDw8\
    PDw8PDw8GiA9PT09PT09PT09PT09PT09PT09PT09PT09PT09PT09PSIgAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMoBjDg\
    xltSngIKPlByb2dyYW0gOHFiSGJ3MkJiYlRIQlcxc2JlcWFrWVhWS1JRTThOZTdwTEs3bTZDVmZlUiBpbnZva2UgWzFdCj5Qcm9ncmFt\
    IENrdFJ1UTJtdHRnUkdrWEp0eWtzZEtIalVkYzJDNFRnRHp5Qjk4b0V6eTggaW52b2tlIFsyXQoiUHJvZ3JhbSBsb2c6IEluc3RydWN0\
    aW9uOiBUcmFuc2Zlcgo7UHJvZ3JhbSBDa3RSdVEybXR0Z1JHa1hKdHlrc2RLSGpVZGMyQzRUZ0R6eUI5OG9Fenk4IHN1Y2Nlc3MKO1By\
    b2dyYW0gOHFiSGJ3MkJiYlRIQlcxc2JlcWFrWVhWS1JRTThOZTdwTEs3bTZDVmZlUiBzdWNjZXNzWjEKIAEBAQEBAQEBAQEBAQEBAQEB\
    AQEBAQEBAQEBAQEBAQEBEAUYASIEUmVudCgFMPQDYiYKIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgICEgIBAmiwCXDEEw==";
const GOLDEN_V0_BODY: &str = "\
    KLUv/WD0Aq0MALQUCAEQgOnJ1gEalgIBiYGQrY1/il3PvRPP/74Dv0qOozekXdyWNQQew0Cnb7K095vKF2zt+lsef+xgbgA0UcBlCsqD\
    YJ2FwS0dYgkXC4ABAAIE6kpsY+KcUgq+9VB7Ey7F+ZVHdq6+vnuSQh7qaRRG0iwBAgNjAQIDAAEDBAAACf8BMgEEAQgi0AUYxCwiCKCN\
    BgEqCNzgBQEyRAogMxIgNDoPCg0SCwgDEgEBGgIAAyACQmwKaggBEiA8GiA9IiADKAZKcApuMODGW1KeAjhxYkhidzJCYmJUSEJXMXNi\
    ZXFha1lYVktSUU04TmU3cExLN202Q1ZmZVI+Q2t0UnVRMm10dGdSR2tYSnR5a3NkS0hqVWRjMkM0VGdEenlCOThvRXp5Ml0KIjtaMQog\
    EAUYASIEUmVudCgFMPQDYiYKIAICEgIBAmiwCXDEEx0AdQoxcsGSEUFAZBDZGADv4I3OYMC6gKA6+AL2oAeAEAUC7gIIMcDLc7ntE+O0\
    gGaAZgiaARoH+oGAQACC5kHDQCOgObkBZw==";

fn through_yellowstone(edit: impl FnOnce(&mut geyser::TransactionStatusMeta)) -> Document {
    let mut info = Sample::new(Format::V0).yellowstone();
    edit(info.meta.as_mut().unwrap());
    yellowstone::document(info, slot()).unwrap()
}

#[test]
fn every_source_gives_the_same_pinned_document() {
    for (format, golden) in FORMATS.into_iter().zip(GOLDEN_HASHES) {
        let sample = Sample::new(format);
        let mut without_version = sample.json();
        without_version["version"] = Value::Null;
        let documents = [
            parse(&sample.base64()),
            parse(&sample.result(json!([base58(&sample.wire()), "base58"]))),
            parse(&sample.result(json!(base58(&sample.wire())))),
            parse(&sample.json()),
            parse(&without_version),
            yellowstone::document(sample.yellowstone(), slot()).unwrap(),
        ];
        for document in &documents {
            assert_eq!(document.wire(), sample.wire(), "{format:?}");
            assert_eq!(document.signature().0, sample.signature(), "{format:?}");
            assert_eq!(base58(&document.content_hash()), golden, "{format:?}");
        }
        assert_eq!(verify_signatures(&documents.each_ref()), [true; 6], "{format:?}");
    }
}

#[test]
fn stored_bytes_stay_readable() {
    let document = parse(&edited(&[]));
    assert_eq!(BASE64.encode_to_string(document.encode()), GOLDEN_V0_ENCODING);
    let body = BASE64.decode_to_vec(GOLDEN_V0_BODY).unwrap();
    assert_eq!(Document::unpack(&body, &document.content_hash()).unwrap(), document);
}

#[test]
fn a_packed_document_renders_as_the_node_gave_it() {
    for sample in FORMATS.map(Sample::new) {
        let base58 = sample.result(json!([base58(&sample.wire()), "base58"]));
        for result in [sample.base64(), sample.json(), base58] {
            let parsed = try_parse(&result).unwrap();
            let packed = parsed.document.pack().unwrap();
            let document = Document::unpack(&packed.body, &packed.content_hash).unwrap();
            assert_eq!(
                transaction_result(&document, parsed.block_time, parsed.tx_index, parsed.encoding),
                result
            );
        }
    }
}

#[test]
fn a_bad_signature_fails_alone_in_its_batch() {
    let good = parse(&edited(&[]));
    // A relay that predates version 1 drops the config, which makes the message look like version 0.
    let mut info = Sample::new(FORMATS[3]).yellowstone();
    info.transaction.as_mut().unwrap().message.as_mut().unwrap().config = None;
    let bad = yellowstone::document(info, slot()).unwrap();

    let expected: Vec<bool> = (0..140).map(|position| position != 131).collect();
    let documents: Vec<_> = expected.iter().map(|&valid| if valid { &good } else { &bad }).collect();
    assert_eq!(verify_signatures(&documents), expected);
}

#[test]
fn the_signature_settles_a_version_that_the_json_leaves_in_doubt() {
    for format in [Format::Legacy, Format::V0WithoutLookups] {
        let sample = Sample::new(format);
        for (version, lookups) in [(json!(0), Value::Null), (Value::Null, json!([]))] {
            let mut result = sample.json();
            result["version"] = version;
            result["transaction"]["message"]["addressTableLookups"] = lookups;
            assert_eq!(parse(&result).wire(), sample.wire(), "{format:?}");
        }
    }
}

#[test]
fn errors_have_one_form() {
    let old_borsh = [&[8, 0, 0, 0, 1, 44, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0], &b"no"[..]].concat();
    let cases = [
        (json!("AccountInUse"), vec![0, 0, 0, 0]),
        (json!({"InstructionError": [1, {"Custom": 7}]}), vec![8, 0, 0, 0, 1, 25, 0, 0, 0, 7, 0, 0, 0]),
        (json!({"InsufficientFundsForRent": {"account_index": 2}}), vec![31, 0, 0, 0, 2]),
        (json!({"InstructionError": [1, {"BorshIoError": "Unknown"}]}), vec![8, 0, 0, 0, 1, 44, 0, 0, 0]),
        (json!({"InstructionError": [1, "BorshIoError"]}), old_borsh),
    ];
    for (error, bytes) in cases {
        let streamed = through_yellowstone(|meta| meta.err = Some(geyser::TransactionError { err: bytes }));
        assert_eq!(parse(&edited(&[("/meta/err", error)])), streamed);
    }
}

#[test]
fn unknown_errors_survive_export_and_import() {
    let opaque =
        through_yellowstone(|meta| meta.err = Some(geyser::TransactionError { err: vec![200, 0, 0, 0] }));
    assert_eq!(parse(&transaction_result(&opaque, None, None, Encoding::Base64)), opaque);

    let sorted = edited(&[("/meta/err", json!({"Novel": {"a": 1, "b": 2}}))]);
    let reordered = sorted.to_string().replace(r#""a":1,"b":2"#, r#""b": 2, "a": 1"#);
    assert_eq!(parse_transaction(&reordered, None).unwrap().document, parse(&sorted));
}

#[test]
fn unknown_differs_from_empty() {
    for field in ["logMessages", "innerInstructions", "preTokenBalances", "postTokenBalances"] {
        let pointer = format!("/meta/{field}");
        let [unknown, empty] = [Value::Null, json!([])].map(|value| parse(&edited(&[(&pointer, value)])));
        assert_ne!(unknown.content_hash(), empty.content_hash(), "{field}");
        assert_eq!(transaction_result(&unknown, None, None, Encoding::Base64)["meta"][field], Value::Null);
    }
    let flagged =
        through_yellowstone(|meta| (meta.log_messages_none, meta.inner_instructions_none) = (true, true));
    let nulls = [("/meta/logMessages", Value::Null), ("/meta/innerInstructions", Value::Null)];
    assert_eq!(flagged, parse(&edited(&nulls)));
}

#[test]
fn differences_of_spelling_leave_no_trace() {
    let cases = [
        ("/meta/rewards", Value::Null, json!([])),
        ("/meta/returnData", Value::Null, json!({"programId": base58(&[1; 32]), "data": ["", "base64"]})),
        ("/meta/innerInstructions", json!([]), json!([{"index": 0, "instructions": []}])),
        ("/meta/preTokenBalances/0/owner", Value::Null, json!("")),
        ("/meta/preTokenBalances/0/uiTokenAmount/uiAmount", Value::Null, json!(0.0)),
        ("/blockTime", Value::Null, json!(5)),
        ("/transactionIndex", Value::Null, json!(5)),
    ];
    for (pointer, one, other) in cases {
        assert_eq!(parse(&edited(&[(pointer, one)])), parse(&edited(&[(pointer, other)])), "{pointer}");
    }
}

#[test]
fn the_oldest_answers_are_read() {
    let sample = Sample::new(Format::Legacy);
    let mut old = sample.json();
    old["meta"] = json!({
        "status": {"Err": "AccountInUse"}, "fee": 1, "preBalances": [1, 1, 1, 1], "postBalances": [0, 1, 1, 1],
        "aFieldOfSomeProvider": {"nested": []},
    });
    let text = old.to_string().replace("numReadonly", "numCreditOnly");
    let document = parse_transaction(&text, None).unwrap().document;
    assert_eq!(document.wire(), sample.wire());
    assert_eq!(transaction_result(&document, None, None, Encoding::Json)["meta"]["err"], "AccountInUse");
}

#[test]
fn a_document_is_complete_when_no_fetch_could_add_to_it() {
    let is_complete = |edits: &[(&str, Value)]| parse(&edited(edits)).is_complete();
    assert!(is_complete(&[]));
    assert!(is_complete(&[("/meta/logMessages", json!(["Log truncated"]))]));
    for pointer in ["/meta", "/meta/loadedAddresses", "/meta/logMessages", "/meta/innerInstructions"] {
        assert!(!is_complete(&[(pointer, Value::Null)]), "{pointer}");
    }
    let failed_without_logs =
        |error| is_complete(&[("/meta/logMessages", Value::Null), ("/meta/err", error)]);
    assert!(failed_without_logs(json!("ProgramAccountNotFound")));
    assert!(!failed_without_logs(json!({"InstructionError": [0, "CallDepth"]})));
}

#[test]
fn saved_answers_are_read_bare_or_enveloped() {
    let transaction = edited(&[]).to_string();
    let block = r#"{"blockTime":9,"rewards":[],"parentSlot":450000000,"transactions":[]}"#;
    let wrap = |result: &str| format!(r#"{{"jsonrpc":"2.0","error":null,"result": {result},"id":1}}"#);
    let bare = parse_saved_transaction(&transaction, None).unwrap().unwrap();
    assert_eq!(bare.0.document, parse(&edited(&[])));
    assert_eq!(parse_saved_transaction(&wrap(&transaction), None).unwrap(), Some(bare));
    for json in [block, &wrap(block)] {
        let header = parse_saved_block(json, 2).unwrap().unwrap().header;
        assert_eq!((header.parent_slot, header.transaction_count), (Some(slot()), Some(2)));
    }
    for json in ["null", &wrap("null")] {
        assert_eq!(parse_saved_transaction(json, None).unwrap_err().code, slotkeep_model::Code::NotFound);
    }
}

#[test]
fn a_slot_in_the_json_wins_over_the_given_one() {
    let given = "7".parse().unwrap();
    let slot_of =
        |result: Value| parse_transaction(&result.to_string(), Some(given)).unwrap().document.slot();
    assert_eq!(slot_of(edited(&[])), slot());
    assert_eq!(slot_of(edited(&[("/slot", Value::Null)])), given);
}
