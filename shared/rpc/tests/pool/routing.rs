use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use slotkeep_model::{Address, Code, Network};
use slotkeep_rpc::{Ask, Detail, Endpoint, EndpointSummary};

use crate::mock::*;

#[tokio::test]
async fn an_endpoint_on_another_network_is_named_and_never_used() {
    let mocks = [Mock::start("dev").await, Mock::start("odd").await, Mock::start("good").await];
    mocks[0].on("getGenesisHash", [result(Network::new("devnet", None).unwrap().genesis_hash())]);
    mocks[1].on("getGenesisHash", [result(Address([7; 32]).to_string())]);
    let pool = pool(mocks.each_ref());
    let ask = live();
    assert_eq!(join_all((0..8).map(|_| served_by(&pool, &ask))).await, ["good"; 8]);

    let mismatch = |code: &str, theirs| {
        let advice = "check the URL, or give --network with a new --data-dir or database";
        let message =
            format!("endpoint {code} serves {theirs}, but this store belongs to simulated: {advice}");
        (code.to_string(), Err(Code::NetworkMismatch.error(message)))
    };
    let expected = [mismatch("dev", "devnet"), mismatch("odd", "another network"), ("good".into(), Ok(()))];
    assert_eq!(pool.check_endpoints().await, expected);
    let only_dev = Ask { only: Some("dev".into()), ..live() };
    assert_eq!(pool.get_slot(&only_dev).await.unwrap_err().code, Code::NetworkMismatch);
    assert_eq!(mocks.each_ref().map(|mock| mock.calls("getSlot")), [0, 0, 8]);
    assert_eq!(
        pool.list_endpoints_on_network(),
        [EndpointSummary { code: "good".into(), is_archive: false }]
    );
}

#[tokio::test]
async fn the_genesis_hash_is_checked_again_only_after_a_failure() {
    let (flaky, spare) = (Mock::start("flaky").await, Mock::start("spare").await);
    let pool = pool([&flaky, &spare]);
    for _ in 0..5 {
        assert_eq!(served_by(&pool, &live()).await, "flaky");
    }
    assert_eq!(flaky.calls("getGenesisHash"), 1);
    assert!(pool.get_latency("getSlot").is_some() && pool.get_latency("getBlock").is_none());

    // A proxy keeps the connection open while its backend changes.
    flaky.on("getSlot", [Reply::Http(502), result(8)]);
    flaky.on("getGenesisHash", [result(Network::new("devnet", None).unwrap().genesis_hash())]);
    for _ in 0..5 {
        assert_eq!(served_by(&pool, &live()).await, "spare");
    }
    let error = pool.only("flaky").get_slot(&live()).await.unwrap_err();
    assert!(error.code == Code::SourceFailed && error.message.contains("serves devnet"), "{error}");
    assert_eq!(flaky.calls("getSlot"), 6);
}

#[tokio::test]
async fn the_first_endpoint_serves_unless_the_caller_says_otherwise() {
    let (first, second) = (Mock::start("first").await, Mock::start("second").await);
    let pool = pool([&first, &second]);
    let avoiding = |codes: &[&str]| Ask { avoid: codes.iter().map(ToString::to_string).collect(), ..live() };
    let only = |code: &str| Ask { only: Some(code.into()), ..live() };
    assert_eq!(served_by(&pool, &live()).await, "first");
    assert_eq!(served_by(&pool, &avoiding(&["first"])).await, "second");
    assert_eq!(served_by(&pool, &avoiding(&["first", "second"])).await, "first");
    assert_eq!(served_by(&pool, &only("second")).await, "second");
    assert_eq!(
        pool.get_slot(&only("third")).await.unwrap_err().message,
        "getSlot: no RPC endpoint has the code third"
    );
}

#[tokio::test]
async fn calls_spill_over_at_the_rate_limit_but_not_to_the_archive() {
    let mut mocks = [Mock::start_archive().await, Mock::start("slow").await, Mock::start("next").await];
    mocks[1].endpoint.max_rate = Some(10);
    mocks[2].endpoint.max_rate = Some(100);
    let (pool, ask) = (pool(mocks.each_ref()), live());
    join_all((0..40).map(|_| served_by(&pool, &ask))).await;
    let [archive, slow, next] = mocks.each_ref().map(|mock| mock.calls("getSlot"));
    assert!(archive == 0 && slow > 0 && next > slow, "{archive}, {slow}, {next}");
}

#[tokio::test]
async fn a_spent_daily_cap_moves_calls_on_and_then_refuses_them() {
    let (mut capped, spare) = (Mock::start("capped").await, Mock::start("spare").await);
    capped.endpoint.daily_cap = Some(5);
    let pool = pool([&capped, &spare]);
    for (ask, codes) in [
        (background(), ["capped", "capped", "capped", "spare"]),
        (live(), ["capped", "spare", "spare", "spare"]),
    ] {
        for code in codes {
            assert_eq!(served_by(&pool, &ask).await, code);
        }
    }
    let error = pool.get_slot(&Ask { only: Some("capped".into()), ..live() }).await.unwrap_err();
    assert!(error.message.contains("daily cap is spent"), "{error}");
}

#[tokio::test]
async fn only_slots_that_the_others_have_pruned_go_to_the_archive() {
    let (archive, node) = (Mock::start_archive().await, Mock::start("node").await);
    archive.on("getBlock", [result(json!({}))]);
    node.on("getFirstAvailableBlock", [result(100)]);
    node.on("getBlock", [result(json!({})), Reply::Error(-32001)]);
    let pool = pool([&archive, &node]);
    for (number, code) in [(99, "archive"), (100, "node"), (150, "archive"), (140, "archive")] {
        assert_eq!(pool.get_block(slot(number), Detail::Full, &live()).await.unwrap().endpoint.code, code);
    }
    assert_eq!((node.calls("getBlock"), node.calls("getFirstAvailableBlock")), (2, 1));
}

#[tokio::test]
async fn an_archive_alone_serves_everything() {
    let archive = Mock::start_archive().await;
    assert_eq!(served_by(&pool([&archive]), &live()).await, "archive");
}

#[tokio::test]
async fn a_reload_checks_only_what_changed_and_a_bad_one_changes_nothing() {
    let (kept, old, new) =
        (Mock::start("kept").await, Mock::start("moved").await, Mock::start("moved").await);
    let pool = pool([&kept, &old]);
    pool.check_endpoints().await;
    pool.clone().replace_endpoints(vec![new.endpoint.clone(), kept.endpoint.clone()]).unwrap();
    pool.check_endpoints().await;
    assert_eq!([&kept, &old, &new].map(|mock| mock.calls("getGenesisHash")), [1, 1, 1]);

    let good = || kept.endpoint.clone();
    for bad in [
        vec![good(), good()],
        vec![Endpoint { max_rate: Some(0), ..good() }],
        vec![Endpoint { url: SECRET.into(), ..good() }],
        vec![Endpoint { token: Some(format!("{SECRET}\n").into()), ..good() }],
    ] {
        let error = pool.replace_endpoints(bad).unwrap_err();
        assert_eq!(error.code, Code::SettingsInvalid);
        assert!(error.message.starts_with("endpoint kept: ") && !error.message.contains(SECRET));
    }
    assert_eq!(pool.endpoint_codes(), ["moved", "kept"]);
    assert_eq!(pool.total_calls_per_second(), 20_000);
}

#[tokio::test]
async fn a_call_that_its_caller_stops_polling_holds_nobody_up() {
    let node = Mock::start("node").await;
    let (pool, ask) = (pool([&node]), live());
    let mut neglected = Box::pin(served_by(&pool, &ask));
    assert!(futures::poll!(&mut neglected).is_pending());
    let other = tokio::time::timeout(Duration::from_secs(60), served_by(&pool, &ask)).await;
    assert_eq!(other.unwrap(), neglected.await);
}

#[tokio::test]
async fn an_address_is_inactive_only_if_every_endpoint_repeatedly_lists_nothing() {
    const METHOD: &str = "getSignaturesForAddress";
    let (first, second) = (Mock::start("first").await, Mock::start("second").await);
    let (pool, address) = (pool([&first, &second]), Address([7; 32]));
    let (empty, listed) = (result(json!([])), result(json!([{}])));
    for (first_replies, second_reply, is_inactive) in [
        (vec![empty.clone()], empty.clone(), true),
        (vec![empty.clone(), listed.clone()], empty.clone(), false),
        (vec![empty.clone()], listed, false),
        (vec![empty.clone()], Reply::Error(-32601), false),
    ] {
        first.on(METHOD, first_replies);
        second.on(METHOD, [second_reply]);
        let inactive = pool.list_addresses_without_transactions([address]).await;
        assert_eq!(inactive, Vec::from_iter(is_inactive.then_some(address)));
    }
    second.on(METHOD, [empty]);
    assert_eq!(pool.list_addresses_without_transactions([Address([0; 32])]).await, []);
}
