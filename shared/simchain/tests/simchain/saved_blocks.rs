use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use slotkeep_simchain::{Chain, Cloner, Encoding, Node, Settings, Transaction, load_blocks};

use crate::clients::{Rpc, traffic};

#[test]
fn a_rendered_block_loads_back_equal_in_each_encoding() {
    let block = traffic().block(42).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("42-block.json");
    for encoding in [Encoding::Base64, Encoding::Base58, Encoding::Json] {
        fs::write(&file, block.to_json_text(encoding)).unwrap();
        assert_eq!(load_blocks([folder.path()]).unwrap(), std::slice::from_ref(&block));
    }
    fs::write(&file, block.to_json_text(Encoding::JsonParsed)).unwrap();
    let error = format!("{:#}", load_blocks([&file]).unwrap_err());
    assert!(error.contains("42-block.json") && error.contains("base64, base58 or json"), "{error}");
}

/// Removes what today's nodes send and older ones did not.
fn without_newer_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.remove("version");
            fields.retain(|name, field| name != "stackHeight" || field.as_u64() > Some(1));
            fields.values_mut().for_each(without_newer_fields);
        }
        Value::Array(items) => items.iter_mut().for_each(without_newer_fields),
        _ => {}
    }
}

fn get_corpus_directory() -> PathBuf {
    std::env::var_os("SLOTKEEP_CORPUS").expect("SLOTKEEP_CORPUS is unset").into()
}

#[tokio::test]
#[ignore = "needs SLOTKEEP_CORPUS"]
async fn corpus_blocks_come_back_through_get_block_as_they_were_saved() {
    let corpus = get_corpus_directory();
    let chain = Chain::new();
    let node = Node::start(&chain, Settings::default()).unwrap();
    let rpc = Rpc::new(node.rpc_url());
    for entry in
        ["blocks", "old-blocks"].into_iter().flat_map(|folder| fs::read_dir(corpus.join(folder)).unwrap())
    {
        let file = entry.unwrap().path();
        let text = zstd::decode_all(fs::File::open(&file).unwrap()).unwrap();
        let mut saved: Value = serde_json::from_slice(&text).unwrap();
        let block = load_blocks([&file]).unwrap().remove(0);
        let slot = block.slot;
        chain.publish(block);
        let encoding = if saved["transactions"][0]["transaction"].is_object() { "json" } else { "base64" };
        let options = json!({"encoding": encoding, "maxSupportedTransactionVersion": 1});
        let mut served = rpc.result("getBlock", json!([slot, options])).await;
        if saved != served {
            without_newer_fields(&mut saved);
            without_newer_fields(&mut served);
        }
        assert!(saved == served, "{} differs", file.display());
    }
}

#[test]
#[ignore = "needs SLOTKEEP_CORPUS"]
fn corpus_transactions_and_their_clones_verify() {
    let corpus = get_corpus_directory();
    let blocks = load_blocks([corpus.join("blocks")]).unwrap();
    assert!(blocks.iter().flat_map(|block| &block.transactions).all(Transaction::verifies));
    let clones = Cloner::new(blocks, 1_500, 1).unwrap().block(7).transactions;
    assert!(clones.iter().all(|clone| clone.verifies() && !clone.is_vote()));
}
