//! The Yellowstone source: what it asks for, what it records, and when it does not take the stream's word.

use std::time::Duration;

use slotkeep_simchain::{
    Block, Break, Edit, Fault, Method, Node, Scope, Settings, Traffic, Update, Version,
    addresses::{COMMON_PROGRAM, RARE_PROGRAM},
};

use crate::harness::{Bed, Live, START, eventually};

#[tokio::test]
async fn whole_transactions_go_in_without_a_fetch_and_votes_stay_out() {
    let bed = Bed::new().await;
    let live = Live::with(
        Traffic { vote_percent: 30, failed_percent: 30, ..Traffic::new(3).unbroken() },
        Settings::default(),
    );
    let running =
        bed.run(&["--grpc", &format!("near={}", live.node.grpc_url()), "--rpc", &live.node.rpc_url()]).await;
    live.subscribed().await;
    live.publish(START + 1..=START + 3);
    bed.wait_for_exactly(live.signatures()).await;
    bed.wait_for_count("core.transactions WHERE block_time IS NULL OR tx_index IS NULL OR is_vote", 0).await;
    assert!(bed.count("core.transactions WHERE NOT success").await > 0);
    assert!(live.node.calls_to(Method::GetTransaction).is_empty());

    let provenance = "SELECT DISTINCT provider, endpoint_code, protocol, acquisition_method, origin, commitment, filter_code,
                             detected_at <= received_at AND received_at <= normalized_at, length(source_payload_hash)
                      FROM raw.observations";
    assert_eq!(bed.rows(provenance).await, ["near|near|yellowstone|transaction|live|confirmed|default|t|32"]);
    let metrics = running.get("/metrics").await.text().await.unwrap();
    assert!(
        metrics.contains(&format!("slotkeep_admitted_total{{role=\"signal\"}} {}", live.signatures().len())),
        "{metrics}"
    );
    running.stop().await.ok();
}

#[tokio::test]
async fn named_filters_and_hydration_show_in_the_provenance() {
    let (bed, live) = (Bed::new().await, Live::with(Traffic::new(3).unbroken(), Settings::default()));
    let (grpc, rpc) = (live.node.grpc_url(), live.node.rpc_url());
    let source = |code: &str, more: &str| {
        format!(
            "[[source]]\ncode = '{code}'\nprovider = 'alpha'\nurl = '{grpc}'\n{more}\n\
             filters.common.addresses = ['{COMMON_PROGRAM}']\nfilters.either.addresses = ['{COMMON_PROGRAM}', '{RARE_PROGRAM}']\n"
        )
    };
    let endpoint = format!("[[endpoint]]\ncode = 'main'\nprovider = 'beta'\nurl = '{rpc}'\nrate = 1000\n");
    let sources = source("full", "kind = 'yellowstone'\npayload = 'hydrate'")
        + &source("lean", "kind = 'yellowstone-status'");
    bed.write("slotkeep.toml", endpoint + &sources);
    let _running = bed.run(&[]).await;
    live.node.wait_for_subscriptions(2).await.unwrap();
    live.publish(START + 1..=START + 10);
    let expected = live
        .chain
        .signatures(START + 1.., |found| found.mentions(&COMMON_PROGRAM) || found.mentions(&RARE_PROGRAM));
    bed.wait_for_count("raw.observations", 2 * i64::try_from(expected.len()).unwrap()).await;

    let fetched =
        "SELECT DISTINCT protocol, provider, endpoint_code, acquisition_method FROM raw.observations
                   WHERE protocol <> 'yellowstone'";
    let composite = [
        "yellowstone_http|ys.alpha:http.beta|ys.full:http.main|transaction_get_transaction",
        "yellowstone_http|ys.alpha:http.beta|ys.lean:http.main|status_get_transaction",
    ];
    let fetched = bed.rows(fetched).await;
    assert!(
        !fetched.is_empty() && fetched.iter().all(|row| composite.contains(&row.as_str())),
        "{fetched:?}"
    );
    let filters = bed
        .rows("SELECT DISTINCT left(filter_code, 7), length(filter_code) FROM raw.observations ORDER BY 1")
        .await;
    assert_eq!(filters, ["either|6", "sha256.|71"]);
    assert_eq!(live.node.calls_to(Method::GetTransaction).len(), expected.len());
}

#[tokio::test]
async fn a_transaction_whose_rebuilt_bytes_do_not_verify_is_fetched_instead() {
    let (bed, live) = (Bed::new().await, Live::with(Traffic::new(3).unbroken(), Settings::default()));
    live.node.inject(Fault::Edit(Edit::StripConfig), Scope::update(Update::Transaction));
    let _running = bed.run(&["--grpc", &live.node.grpc_url(), "--rpc", &live.node.rpc_url()]).await;
    live.subscribed().await;
    live.publish(START + 1..=START + 4);
    bed.wait_for_exactly(live.signatures()).await;

    let version_1 =
        live.chain.signatures(START + 1.., |found| matches!(found.message.version, Version::V1(_)));
    let count = i64::try_from(version_1.len()).unwrap();
    assert!(count > 0);
    assert_eq!(bed.count("core.transactions WHERE version = '1'").await, count);
    assert_eq!(bed.count("raw.observations WHERE protocol = 'yellowstone_http'").await, count);
}

#[tokio::test]
async fn with_no_rpc_a_broken_stream_resumes_from_its_coverage_with_the_real_filters() {
    let bed = Bed::new().await;
    let settings =
        Settings { block_meta_first: true, ping_interval: Duration::from_millis(20), ..Settings::default() };
    let live = Live::with(Traffic::new(3).unbroken(), settings);
    let _running =
        bed.run(&["--grpc", &live.node.grpc_url(), "--address", &COMMON_PROGRAM.to_string()]).await;
    live.subscribed().await;
    live.publish(START + 1..=START + 3);
    bed.wait_for_count(&format!("ops.coverage WHERE covered @> {}::bigint", START + 3), 1).await;

    // After the next block's meta, and before its transactions.
    live.node.inject(Fault::Break(Break::Disconnect), Scope::update(Update::Transaction).times(1));
    live.publish(START + 4..=START + 8);
    let expected = live.chain.signatures(START + 1.., |found| found.mentions(&COMMON_PROGRAM));
    bed.wait_for_exactly(&expected).await;
    bed.wait_for_count(&format!("ops.coverage WHERE covered @> {}::bigint AND isempty(gaps)", START + 8), 1)
        .await;
    assert_eq!(bed.count("raw.observations").await, i64::try_from(expected.len()).unwrap());

    let resumed = live.node.subscribe_requests().pop().unwrap();
    assert_eq!(resumed.from_slot, Some(START + 3));
    assert_eq!(resumed.transactions["default"].account_include, [COMMON_PROGRAM.to_string()]);
    assert_eq!((resumed.transactions["default"].vote, resumed.transactions["default"].failed), (None, None));
}

#[tokio::test]
async fn a_message_above_the_librarys_default_limit_is_read() {
    let (bed, live) = (Bed::new().await, Live::new());
    live.node.inject(Fault::Edit(Edit::PadLogs(1 << 20)), Scope::update(Update::Block));
    let _running = bed.run(&["--grpc", &live.node.grpc_url(), "--grpc-updates", "blocks"]).await;
    live.subscribed().await;
    live.publish(START + 1..=START + 1);
    bed.wait_for_exactly(live.signatures()).await;
}

#[tokio::test]
async fn a_server_that_accepts_and_then_fails_is_not_hammered() {
    let (bed, live) = (Bed::new().await, Live::new());
    live.node.inject(Fault::Error(0), Scope::call(Method::GrpcSubscribe));
    let running = bed.run(&["--grpc", &live.node.grpc_url()]).await;
    eventually("it has tried six times", async || live.node.calls_to(Method::GrpcSubscribe).len() >= 6).await;
    let calls = live.node.calls_to(Method::GrpcSubscribe);
    // The fifth back-off is at least 800 ms; a slow machine can only lengthen it.
    assert!(calls[5].at - calls[4].at >= Duration::from_millis(800));
    assert_eq!(running.get("/readyz").await.status(), 200);
}

#[tokio::test]
async fn nothing_is_taken_from_another_network() {
    let (bed, live) = (Bed::new().await, Live::new());
    let devnet = Settings {
        genesis_hash: "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG".into(),
        ..Settings::default()
    };
    let devnet = Node::start(&live.chain, devnet).unwrap();
    bed.slotkeep(&["migrate", "--network", "mainnet"]).await.ok();
    let finished = bed.slotkeep(&["run", "--rpc", &devnet.rpc_url(), "--listen", "127.0.0.1:0"]).await;
    finished.failed_with("network_mismatch").failed_with("devnet");

    // A stream tells no genesis hash, so its first block is held against RPC's.
    let other = Live::with(Traffic::new(77).unbroken(), Settings::default());
    let running = bed.run(&["--grpc", &other.node.grpc_url(), "--rpc", &live.node.rpc_url()]).await;
    other.subscribed().await;
    live.publish(START + 1..=START + 1);
    let foreign = other.traffic.block(START + 1).unwrap();
    other.chain.publish(Block { blockhash: foreign.previous_blockhash, ..foreign });
    running.wait().await.failed_with("network_mismatch: source grpc-");
    assert_eq!(bed.count("raw.observations WHERE protocol = 'yellowstone'").await, 0);

    let logs = bed.run(&["--ws", &other.node.ws_url(), "--rpc", &live.node.rpc_url()]).await;
    other.node.wait_for_subscriptions(2).await.unwrap();
    let mut slots = START + 2..;
    eventually("the signals are refused", async || {
        let slot = slots.next().unwrap();
        live.publish(slot..=slot);
        other.publish(slot..=slot);
        logs.log().contains("is it on mainnet?")
    })
    .await;
    assert_eq!(
        bed.count("raw.observations WHERE protocol = 'websocket_http' AND raw_transaction_id IS NOT NULL")
            .await,
        0
    );

    bed.slotkeep(&["status", "--network", "devnet"])
        .await
        .failed_with("this store belongs to mainnet, not devnet");
}
