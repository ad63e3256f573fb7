use serde_json::{Value, json};
use slotkeep_simchain::addresses::COMMON_PROGRAM;
use slotkeep_simchain::{
    Edit, Encoding, Fault, MAINNET_GENESIS_HASH, Method, Prepared, Scope, Settings, Spool, Tls,
};

use crate::clients::{Rpc, base64, node_with, request, stays_pending, traffic};

#[tokio::test]
async fn a_missing_block_gets_the_code_for_its_cause() {
    let settings = Settings { first_available_slot: 11, lag_slots: 1, ..Settings::default() };
    let (_chain, node) = node_with([10, 11, 13, 9_000_000, 9_000_001], settings);
    let rpc = Rpc::new(node.rpc_url());
    for (slot, code) in [(10, -32001), (12, -32007), (9_000_001, -32004)] {
        assert_eq!(rpc.error_code("getBlock", json!([slot, base64()])).await, code);
    }
    assert_eq!(rpc.error_code("getBlock", json!([11])).await, -32015);
    assert_eq!(rpc.error_code("getBlock", json!([11, {"commitment": "processed"}])).await, -32602);
    assert_eq!(rpc.error_code("getSlot", json!([{"minContextSlot": 9_000_001}])).await, -32016);
    assert_eq!(rpc.error_code("getBlocks", json!([0, 600_000])).await, -32602);
    assert_eq!(rpc.result("getBlocks", json!([0, 500])).await, json!([11, 13]));
    assert_eq!(rpc.result("getBlocksWithLimit", json!([12, 5])).await, json!([13, 9_000_000]));
    assert_eq!(rpc.result("getFirstAvailableBlock", json!([])).await, 11);
    assert_eq!(rpc.result("getSlot", json!([])).await, 9_000_000);
    let listed =
        rpc.result("getBlock", json!([11, {"transactionDetails": "signatures", "rewards": false}])).await;
    assert_eq!((listed["signatures"].as_array().unwrap().len(), listed.get("rewards")), (20, None));
}

#[tokio::test]
async fn pages_of_signatures_run_newest_first_between_their_cursors() {
    let (chain, node) = node_with(1..=4, Settings::default());
    let rpc = Rpc::new(node.rpc_url());
    let page = async |options: Value| -> Value {
        let entries = rpc.result("getSignaturesForAddress", json!([COMMON_PROGRAM, options])).await;
        entries.as_array().unwrap().iter().map(|entry| entry["signature"].clone()).collect()
    };
    let mut all = chain.signatures(.., |transaction| transaction.mentions(&COMMON_PROGRAM));
    all.reverse();
    assert_eq!(page(json!({})).await, json!(all));
    assert_eq!(page(json!({"before": all[2], "limit": 20})).await, json!(all[3..23]));
    assert_eq!(page(json!({"before": all[2], "until": all[25]})).await, json!(all[3..25]));
    let unknown = json!([COMMON_PROGRAM, {"until": all[0].phantom(0)}]);
    assert_eq!(rpc.error_code("getSignaturesForAddress", unknown).await, -32020);

    node.inject(Fault::IgnoreUntil, Scope::calls().times(1));
    assert_eq!(page(json!({"until": all[5]})).await, json!(all));
    node.inject(Fault::ReverseWithinSlot, Scope::calls());
    let first_of_last_slot = chain.signatures(4..=4, |transaction| transaction.mentions(&COMMON_PROGRAM))[0];
    assert_eq!(page(json!({"limit": 1})).await, json!([first_of_last_slot]));
}

#[tokio::test]
async fn a_fault_strikes_only_within_its_scope_and_each_call_is_logged() {
    let (chain, node) = node_with([5], Settings::default());
    let rpc = Rpc::new(node.rpc_url());
    let block = chain.block(5).unwrap();
    let signatures = chain.signatures(.., |_| true);
    let fetch = async |index: usize| rpc.result("getTransaction", json!([signatures[index], base64()])).await;
    let truth = |index| block.transaction_json(index, Encoding::Base64);

    node.inject(
        Fault::Null,
        Scope::call(Method::GetTransaction).signatures(signatures[..2].to_vec()).times_each(1),
    );
    for (index, expected) in [(0, Value::Null), (0, truth(0)), (2, truth(2)), (1, Value::Null), (1, truth(1))]
    {
        assert_eq!(fetch(index).await, expected);
    }
    assert_eq!(node.faults_struck(), 2);
    let asked: Vec<_> =
        node.calls_to(Method::GetTransaction).iter().flat_map(|call| call.signature).collect();
    assert_eq!(asked, [0, 0, 2, 1, 1].map(|index| signatures[index]));

    let lies = [
        (Fault::WrongSlot, "/slot"),
        (Fault::WrongIndex, "/transactionIndex"),
        (Fault::WrongEncoding, "/transaction/1"),
        (Fault::Edit(Edit::Substitute), "/transaction/0"),
        (Fault::Edit(Edit::RaiseFee), "/meta/fee"),
    ];
    for (lie, field) in lies {
        node.inject(lie, Scope::calls().slots(5..=5).times(1));
        assert_ne!(fetch(3).await.pointer(field), truth(3).pointer(field), "{field}");
    }
    node.inject(Fault::Never, Scope::calls());
    assert!(stays_pending(fetch(3)).await);
    node.heal();
    assert_eq!(fetch(3).await, truth(3));
}

#[tokio::test]
async fn batch_entries_fail_separately_and_each_counts_against_the_limit() {
    let (_chain, node) = node_with([5], Settings { calls_per_second: Some(2), ..Settings::default() });
    let rpc = Rpc::new(node.rpc_url());
    let slot = request("getSlot", json!([]));
    let refused = rpc.post(&json!([slot, slot, slot])).await.unwrap();
    assert_eq!((refused.status().as_u16(), refused.headers()["retry-after"].as_bytes()), (429, &b"1"[..]));
    assert!(node.calls().iter().all(|call| call.over_limit));

    node.inject(Fault::Error(-32009), Scope::call(Method::GetBlock));
    let batch = json!([request("getBlock", json!([5, base64()])), slot]);
    let replies: Value = rpc.post(&batch).await.unwrap().json().await.unwrap();
    assert_eq!((&replies[0]["error"]["code"], &replies[1]["result"]), (&json!(-32009), &json!(5)));
}

#[tokio::test]
async fn a_node_needs_its_token_over_tls_and_comes_back_after_being_down() {
    let tls = Tls::generate().unwrap();
    let authority = reqwest::Certificate::from_pem(tls.ca_pem().as_bytes()).unwrap();
    let settings = Settings {
        tls: Some(tls),
        token: Some("marker".into()),
        errors_echo_url: true,
        ..Settings::default()
    };
    let (_chain, node) = node_with([], settings);
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
    let stranger = Rpc { http: http.clone(), url: node.rpc_url().replace("marker", "other") };
    let rpc = Rpc { http, url: node.rpc_url() };
    let health = request("getHealth", json!([]));
    assert_eq!(stranger.post(&health).await.unwrap().status(), 401);

    node.inject(Fault::Http { status: 503, retry_after_seconds: None }, Scope::calls().times(1));
    let failed = rpc.post(&health).await.unwrap();
    assert_eq!(failed.status(), 503);
    assert!(failed.text().await.unwrap().contains("marker"));

    node.configure(|settings| settings.down = true);
    assert!(rpc.post(&health).await.is_err());
    node.configure(|settings| settings.down = false);
    assert_eq!(rpc.result("getGenesisHash", json!([])).await, MAINNET_GENESIS_HASH);
}

#[tokio::test]
async fn a_spilled_block_gives_its_prepared_answer_and_refuses_others() {
    let (chain, node) = node_with([], Settings::default());
    let block = traffic().block(8).unwrap();
    let spool = Spool::new_in(std::env::temp_dir()).unwrap();
    chain.publish(Prepared::from(block.clone()).with_get_block(true).spill(&spool).unwrap());
    let rpc = Rpc::new(node.rpc_url());
    assert_eq!(rpc.result("getBlock", json!([8, base64()])).await, block.to_json(Encoding::Base64));
    assert_eq!(rpc.error_code("getBlock", json!([8, {"transactionDetails": "signatures"}])).await, -32602);
}
