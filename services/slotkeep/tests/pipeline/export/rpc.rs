//! `/rpc` answers as a node does.

use serde_json::{Value, json};
use slotkeep_simchain::{
    Address, Block, Draft, Encoding, Invocation, Keypair, MAINNET_GENESIS_HASH, Signature, Version,
    addresses::{COMMON_PROGRAM, LOADED_ADDRESS},
};

use super::{blocks, loaded_bed, run_python};
use crate::harness::{Bed, Running, get_corpus_directory, transaction_count};

async fn post(console: &Running, body: String) -> reqwest::Response {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    client.post(console.url("/rpc")).body(body).send().await.unwrap()
}

fn request(method: &str, params: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
}

async fn call(console: &Running, method: &str, params: Value) -> Value {
    post(console, request(method, &params).to_string()).await.json().await.unwrap()
}

#[tokio::test]
async fn solders_reads_simulated_transactions_equal_to_the_nodes_answers() {
    let (bed, blocks) = (Bed::new().await, blocks());
    bed.write_blocks("base64", &blocks, Encoding::Base64);
    bed.write_blocks("json", &blocks, Encoding::Json);
    bed.slotkeep(&["import", "base64"]).await.ok();
    let console = bed.run(&["--role", "console"]).await;
    let read = run_python(&bed, "read_rpc.py", &[&console.url("/rpc"), "base64", "json"]).await;
    assert_eq!(read, format!("{} transactions equal the node's answers", transaction_count(&blocks)));
}

#[tokio::test]
#[ignore = "needs SLOTKEEP_CORPUS"]
async fn solders_reads_every_corpus_transaction_equal_to_the_nodes_answer() {
    let corpus = get_corpus_directory();
    let bed = Bed::new().await;
    let [blocks, transactions] =
        ["blocks", "transactions"].map(|name| corpus.join(name).display().to_string());
    bed.slotkeep(&["import", &blocks, &transactions]).await.ok();
    let console = bed.run(&["--role", "console"]).await;
    let read = run_python(&bed, "read_rpc.py", &[&console.url("/rpc"), &blocks, &transactions]).await;
    assert_eq!(
        read,
        format!("{} transactions equal the node's answers", bed.count("raw.transactions").await)
    );
}

#[tokio::test]
async fn the_version_ceiling_and_the_encoding_are_treated_as_a_node_treats_them() {
    let (bed, blocks) = loaded_bed().await;
    let console = bed.run(&["--role", "console"]).await;
    let get = async |version: Option<u8>, config: Value| {
        let mut all = blocks.iter().flat_map(|block| &block.transactions);
        let signature = all.find(|one| one.message.version.number() == version).unwrap().signature();
        call(&console, "getTransaction", json!([signature, config])).await
    };
    let ceiling = |version: u8| json!({"maxSupportedTransactionVersion": version});

    let unversioned = get(None, Value::Null).await["result"].clone();
    assert!(unversioned["transaction"]["message"].is_object() && unversioned.get("version").is_none());
    assert_eq!(get(None, ceiling(0)).await["result"]["version"], "legacy");
    assert_eq!(get(Some(0), ceiling(0)).await["result"]["version"], 0);
    assert_eq!(get(Some(1), ceiling(2)).await["result"]["version"], 1);
    assert_eq!(get(Some(0), json!({})).await["error"]["code"], -32015);
    assert_eq!(get(Some(1), ceiling(0)).await["error"]["code"], -32015);
    assert_eq!(get(None, json!("base58")).await["result"]["transaction"][1], "base58");

    let refusals = [
        (json!({"encoding": "jsonParsed"}), "no jsonParsed"),
        (json!({"encoding": "base58", "maxSupportedTransactionVersion": 1}), "ask for base64"),
        (json!({"commitment": "processed"}), "confirmed or finalized"),
        (json!(5), "configuration object"),
    ];
    for (config, cause) in refusals {
        let error = get(None, config).await["error"].clone();
        assert!(error["code"] == -32602 && error["message"].as_str().unwrap().contains(cause), "{error}");
    }
    assert_eq!(
        get(None, json!({"minContextSlot": 9_000_002})).await["error"]["data"]["contextSlot"],
        9_000_001
    );

    let null = json!({"jsonrpc": "2.0", "id": 7, "result": null});
    assert_eq!(call(&console, "getTransaction", json!([Signature([1; 64])])).await, null);
    bed.execute("UPDATE raw.transactions SET retention_state = 'purged'").await;
    assert_eq!(get(None, Value::Null).await, null);
}

/// Newest first.
fn history(blocks: &[Block], address: &Address) -> Vec<Value> {
    let all = blocks.iter().flat_map(|block| block.transactions.iter().map(move |one| (block, one)));
    let entries = all.filter(|(_, one)| one.mentions(address)).map(|(block, one)| {
        json!({
            "signature": one.signature(), "slot": block.slot, "err": one.failure(), "memo": null,
            "blockTime": block.block_time, "confirmationStatus": "finalized",
        })
    });
    entries.rev().collect()
}

#[tokio::test]
async fn an_addresses_history_is_newest_first_and_pages_inside_a_slot() {
    let (bed, blocks) = loaded_bed().await;
    let memo_program = "MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr".parse().unwrap();
    let memo = |data: &[u8]| Invocation::new(memo_program, data.to_vec());
    let noted =
        Draft::new(Keypair::numbered(2), Version::Legacy).invoke(memo("é".as_bytes())).invoke(memo(&[0xff]));
    bed.import_blocks(&[Block::new(7, 6, vec![noted.build()])]).await;
    let console = bed.run(&["--role", "console"]).await;
    let list = async |address: Address, config: Value| {
        call(&console, "getSignaturesForAddress", json!([address, config])).await
    };

    assert_eq!(list(LOADED_ADDRESS, Value::Null).await["result"], json!(history(&blocks, &LOADED_ADDRESS)));
    let all = history(&blocks, &COMMON_PROGRAM);
    assert!(all.len() > 12 && all.iter().any(|entry| !entry["err"].is_null()));
    let mut before = Value::Null;
    for page in all.chunks(4).chain([&[][..]]) {
        assert_eq!(list(COMMON_PROGRAM, json!({"limit": 4, "before": before})).await["result"], json!(page));
        before = page.last().map(|entry| entry["signature"].clone()).unwrap_or_default();
    }
    let between = json!({"before": all[1]["signature"], "until": all[12]["signature"]});
    assert_eq!(list(COMMON_PROGRAM, between).await["result"], json!(all[2..12]));
    assert_eq!(list(memo_program, Value::Null).await["result"][0]["memo"], "[2] é; [1] (unparseable)");

    assert_eq!(list(COMMON_PROGRAM, json!({"until": Signature([1; 64])})).await["error"]["code"], -32020);
    for limit in [0, 1001] {
        assert_eq!(list(COMMON_PROGRAM, json!({"limit": limit})).await["error"]["code"], -32602);
    }
}

#[tokio::test]
async fn calls_in_a_batch_fail_separately_and_bad_requests_get_the_standard_codes() {
    let bed = Bed::new().await;
    let console = bed.run(&["--role", "console"]).await;
    let answer = async |body: String| post(&console, body).await.json::<Value>().await.unwrap();
    let (health, notification) =
        (request("getHealth", &json!([])), json!({"jsonrpc": "2.0", "method": "getHealth"}));
    let batch = json!([
        health,
        notification,
        request("getGenesisHash", &Value::Null),
        request("sendTransaction", &json!([])),
        request("getTransaction", &json!(["0"])),
        1,
    ]);
    let answers = answer(batch.to_string()).await;
    let outcome = |answer: &Value| answer.get("result").unwrap_or(&answer["error"]["code"]).clone();
    let outcomes: Value = answers.as_array().unwrap().iter().map(outcome).collect();
    assert_eq!(outcomes, json!(["ok", MAINNET_GENESIS_HASH, -32601, -32602, -32600]));

    assert_eq!(answer("{".into()).await["error"]["code"], -32700);
    assert_eq!(answer("[]".into()).await["error"]["code"], -32600);
    assert_eq!(answer(json!(vec![health; 101]).to_string()).await["error"]["code"], -32600);
    assert_eq!(post(&console, notification.to_string()).await.status(), 204);
    assert_eq!(post(&console, " ".repeat(70_000)).await.status(), 413);
}

#[tokio::test]
async fn an_archive_that_is_away_is_an_outage_that_names_no_path() {
    let (bed, blocks) = loaded_bed().await;
    bed.slotkeep(&["retain", "--archive-before", "501", "--archive-to", "cold"]).await.ok();
    std::fs::remove_dir_all(bed.dir.path().join("cold")).unwrap();
    let console = bed.run(&["--role", "console"]).await;
    let signature = blocks[0].transactions[0].signature().to_string();
    let answer = call(&console, "getTransaction", json!([signature])).await;
    assert_eq!(answer["error"]["code"], -32005);
    let message = answer["error"]["message"].as_str().unwrap();
    assert!(message.starts_with("archive_unavailable") && !message.contains('/'), "{message}");
}
