//! WebSocket subscriptions on providers' plans.

use slotkeep_simchain::{Address, Fault, Method, Provider, Scope, Transaction, addresses::COMMON_PROGRAM};

use super::*;
use crate::operator::doctor::assert_check;

#[tokio::test]
async fn an_idle_socket_is_billed_nothing_and_passes_doctor() {
    let (bed, (chain, rpc_node)) = (Bed::new().await, start_node(Settings::default()));
    let node = Node::start(&chain, Provider::Chainstack.get_settings()).unwrap();
    let (ws, rpc, address) =
        (format!("logs={}", node.ws_url()), rpc_node.rpc_url(), Address::numbered(123_456).to_string());
    let flags = ["--ws", &ws, "--rpc", &rpc, "--address", &address, "--stall-timeout=3s"];
    let doctor = bed.slotkeep(&[&["doctor", "--json", "--timeout=90s"], &flags[..]].concat()).await;
    assert_check(doctor.ok(), "source logs stream", "ok", "took the connection");

    let _running = bed.run(&flags).await;
    node.wait_for_subscriptions(2).await.unwrap();
    chain.publish_all(create_traffic().blocks(101..=150));
    let ping_count = node.calls_to(Method::Ping).len();
    eventually("the stall timeout has passed", async || node.calls_to(Method::Ping).len() >= ping_count + 5)
        .await;
    assert_eq!(node.get_billed_credits(), u64::try_from(node.calls_to(Method::LogsSubscribe).len()).unwrap());
    assert_eq!(node.connection_count(), 2, "the idle socket was reopened");
}

#[tokio::test]
async fn a_refused_subscription_is_an_error_of_run_and_doctor() {
    let (bed, (chain, rpc_node)) = (Bed::new().await, start_node(Settings::default()));
    let start = |settings| Node::start(&chain, settings).unwrap();
    let throttled = start(Settings { calls_per_second: Some(0), ..Provider::Alchemy.get_settings() });
    let spent = start(Settings { quota_credits: Some(0), ..Provider::Alchemy.get_settings() });
    let lacking = start(Settings::default());
    lacking.inject(Fault::Error(-32601), Scope::call(Method::LogsSubscribe));
    let ws =
        format!("throttled={} spent={} lacking={}", throttled.ws_url(), spent.ws_url(), lacking.ws_url());
    let rpc = rpc_node.rpc_url();
    let doctor = bed.slotkeep(&["doctor", "--ws", &ws, "--rpc", &rpc, "--json", "--timeout=90s"]).await;
    assert_eq!(doctor.code, Some(1));
    let running = bed.run(&["--ws", &ws, "--rpc", &rpc]).await;
    for (code, cause) in [
        ("throttled", "the provider's rate limit is reached"),
        ("spent", "the provider's quota is spent"),
        ("lacking", "it does not offer logsSubscribe"),
    ] {
        let error = format!("the server refused the subscription: {cause}");
        assert_check(&doctor, &format!("source {code} stream"), "failed", &error);
        running.wait_for_log(&error).await;
        eventually("status shows the error", async || {
            bed.slotkeep(&["status"]).await.stdout.contains(&error)
        })
        .await;
    }
}

#[tokio::test]
async fn subscriptions_beyond_the_rate_limit_are_sent_later_on_the_same_socket() {
    let (bed, (chain, rpc_node)) = (Bed::new().await, start_node(Settings::default()));
    let node = Node::start(
        &chain,
        Settings { calls_per_second: Some(7), provider: Provider::Alchemy, ..Settings::default() },
    )
    .unwrap();
    let addresses: Vec<_> =
        (0..18).map(|number| format!("--address={}", Address::numbered(9000 + number))).collect();
    let (ws, rpc) = (node.ws_url(), rpc_node.rpc_url());
    let flags: Vec<_> =
        ["--ws", &ws, "--rpc", &rpc].into_iter().chain(addresses.iter().map(String::as_str)).collect();
    let _running = bed.run(&flags).await;
    node.wait_for_open_subscriptions(18).await.unwrap();
    assert!(node.calls().iter().any(|call| call.over_limit));
    assert_eq!(node.connection_count(), 1);
}

#[tokio::test]
async fn transaction_subscribe_delivers_failed_transactions_under_either_meaning_of_failed() {
    let check_meaning = async |failed_includes_successes| {
        let settings = Settings { failed_includes_successes, ..Provider::Helius.get_settings() };
        let (bed, (chain, node)) = (Bed::new().await, start_node(settings));
        let (ws, rpc, address) = (node.ws_url(), node.rpc_url(), format!("--address={COMMON_PROGRAM}"));
        let _running = bed
            .run(&["--ws", &ws, "--ws-method=transaction", "--rpc", &rpc, &address, "--interval=1h"])
            .await;
        node.wait_for_open_subscriptions(2).await.unwrap();
        chain.publish_all(Traffic { failed_percent: 50, ..create_traffic() }.blocks(101..=110));
        let is_match = |transaction: &Transaction| transaction.mentions(&COMMON_PROGRAM);
        let expected = chain.signatures(101.., is_match);
        let failed_count = chain.signatures(101.., |it| is_match(it) && it.failure().is_some()).len();
        assert!((1..expected.len()).contains(&failed_count));
        let streamed = "(SELECT DISTINCT raw_transaction_id FROM raw.observations WHERE protocol = 'websocket') streamed";
        bed.wait_for_count(streamed, expected.len().try_into().unwrap()).await;
        // Where one subscription delivers everything, the other is dropped.
        node.wait_for_open_subscriptions(if failed_includes_successes { 1 } else { 2 }).await.unwrap();
    };
    futures::future::join_all([true, false].map(check_meaning)).await;
}
