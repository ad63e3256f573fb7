//! The document within a batch, whose hash would keep a fuzzer of batches from reaching it.
//! One that decodes can be extracted, and comes back the same from each form that it is written in.

use bytes::Bytes;
use slotkeep_model::{
    Code,
    document::Document,
    extract::extract,
    render::TransactionResult,
    rpc_json::{Encoding, parse_transaction},
};

pub(crate) fn check(input: &[u8]) {
    match Document::decode(Bytes::copy_from_slice(input)) {
        Ok(document) => drop(check_stored(&document)),
        Err(error) => {
            assert_eq!(error.code, Code::DocumentCorrupt);
            crate::check_message(&error.message);
        }
    }
}

/// Only the fields of a node's JSON are sure to have a JSON form, so other documents need just not panic.
fn check_stored(document: &Document) -> [String; 3] {
    let packed = document.pack().unwrap();
    assert_eq!(&Document::unpack(&packed.body, &packed.content_hash).unwrap(), document);
    if let Some(error) = extract(document).error {
        assert!(!has_nul(&serde_json::from_str(&error).unwrap()), "jsonb would refuse {error}");
    }
    [Encoding::Base64, Encoding::Base58, Encoding::Json].map(|encoding| {
        serde_json::to_string(&TransactionResult::new(document, None, None, encoding)).unwrap()
    })
}

pub(crate) fn check_imported(document: &Document) {
    for json in check_stored(document) {
        assert_eq!(&parse_transaction(&json, None).unwrap().document, document, "{json}");
    }
}

fn has_nul(value: &serde_json::Value) -> bool {
    use serde_json::Value;
    match value {
        Value::String(text) => text.contains('\0'),
        Value::Array(items) => items.iter().any(has_nul),
        Value::Object(fields) => fields.iter().any(|(key, value)| key.contains('\0') || has_nul(value)),
        _ => false,
    }
}
