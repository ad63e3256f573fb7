//! Fetching what was only signalled: nulls, lies, cost, and limits shared by replicas.

use std::{collections::HashSet, time::Duration};

use slotkeep_simchain::{Call, Edit, Fault, Method, Node, Scope, Settings, Traffic, Update};

use crate::harness::{Bed, Live, Running, START, eventually};

async fn run_on_statuses(bed: &Bed, live: &Live, more: &[&str]) -> Running {
    let (grpc, rpc) = (format!("feed={}", live.node.grpc_url()), format!("first={}", live.node.rpc_url()));
    let running = bed
        .run(
            &[&["--grpc", &grpc, "--grpc-updates", "status", "--rpc", &rpc, "--rpc-rate", "500"], more]
                .concat(),
        )
        .await;
    live.subscribed().await;
    running
}

#[tokio::test]
async fn each_kind_of_wrong_answer_is_observed_and_the_next_endpoint_is_asked() {
    let (bed, live) = (Bed::new().await, Live::new());
    let honest = Node::start(&live.chain, Settings::default()).unwrap();
    let lies = [
        Fault::WrongEncoding,
        Fault::WrongIndex,
        Fault::Edit(Edit::Substitute),
        Fault::WrongSlot,
        Fault::Null,
    ];
    for (lie, transaction) in lies.into_iter().zip(live.traffic.block(START + 1).unwrap().transactions) {
        live.node.inject(lie, Scope::call(Method::GetTransaction).signatures([transaction.signature()]));
    }
    let _running =
        run_on_statuses(&bed, &live, &["--archive-rpc", &format!("second={}", honest.rpc_url())]).await;
    live.publish(START + 1..=START + 1);
    bed.wait_for_exactly(live.signatures()).await;

    let fruitless = "SELECT DISTINCT status, error_code, endpoint_code FROM raw.observations WHERE raw_transaction_id IS NULL ORDER BY 1, 2";
    let codes = ["encoding", "index", "signature", "slot"]
        .map(|what| format!("error|hydration.{what}_mismatch|ys.feed:http.first"));
    assert_eq!(bed.rows(fruitless).await, [&codes[..], &["missing||ys.feed:http.first".into()]].concat());
    assert_eq!(
        bed.count("raw.observations WHERE status = 'inserted' AND endpoint_code = 'ys.feed:http.second'")
            .await,
        5
    );
    assert_eq!(bed.count("raw.conflicts").await, 0);
}

#[tokio::test]
async fn what_stays_null_is_found_through_its_block() {
    let (bed, live) = (Bed::new().await, Live::new());
    live.node.inject(Fault::Null, Scope::call(Method::GetTransaction));
    let _running = run_on_statuses(&bed, &live, &[]).await;
    live.publish(START + 1..=START + 1);
    bed.wait_for_exactly(live.signatures()).await;
    assert_eq!(
        bed.count("raw.observations WHERE status = 'inserted' AND acquisition_method = 'status_get_block'")
            .await,
        8
    );
}

#[tokio::test]
async fn what_nobody_has_becomes_a_dead_letter_and_its_slot_stays_a_gap() {
    let (bed, live) = (Bed::new().await, Live::new());
    live.node.inject(Fault::Phantoms(1), Scope::update(Update::Status).slots(START + 2..=START + 2).times(1));
    let _running = run_on_statuses(&bed, &live, &["--hydration-deadline", "1s"]).await;
    live.publish(START + 1..=START + 3);
    bed.wait_for_count("ops.dead_letters WHERE error_code = 'hydration.deadline_passed'", 1).await;
    bed.wait_for_exactly(live.signatures()).await;
    bed.wait_for_count(
        &format!(
            "ops.coverage WHERE gaps = '{{[{0},{0}]}}' AND covered @> {1}::bigint",
            START + 2,
            START + 3
        ),
        1,
    )
    .await;
}

#[tokio::test]
async fn a_full_block_is_fetched_in_one_call() {
    let bed = Bed::new().await;
    let live = Live::with(
        Traffic { transactions_per_block: 200, ..Traffic::new(3).unbroken() },
        Settings::default(),
    );
    let signal = run_on_statuses(&bed, &live, &["--role", "signal"]).await;
    live.publish(START + 1..=START + 1);
    eventually("all are signalled", async || signal.total("signal", "admitted").await == 200).await;
    let _running =
        bed.run(&["--role", "hydration,raw-persist,core-extract", "--rpc", &live.node.rpc_url()]).await;
    bed.wait_for_exactly(live.signatures()).await;
    assert!(live.node.calls_to(Method::GetTransaction).len() < 32);
}

#[tokio::test]
async fn three_sources_and_two_replicas_fetch_nothing_twice_and_keep_the_limit() {
    let bed = Bed::new().await;
    let traffic = Traffic { transactions_per_block: 10, fee_only_percent: 0, ..Traffic::new(3).unbroken() };
    let live = Live::with(traffic, Settings { calls_per_second: Some(60), ..Settings::default() });
    let (grpc, ws, rpc) = (live.node.grpc_url(), live.node.ws_url(), live.node.rpc_url());
    let sources =
        [("a", "yellowstone-status", &grpc), ("b", "yellowstone", &grpc), ("c", "logs-subscribe", &ws)];
    let sources = sources
        .map(|(code, kind, url)| format!("[[source]]\ncode = '{code}'\nkind = '{kind}'\nurl = '{url}'\n"));
    // Well under the node's limit, since a loaded machine bunches calls up on their way.
    let settings = format!(
        "rpc = '{rpc}'\nrpc_rate = 40\npayload = 'hydrate'\ninterval = '1h'\nblock_threshold = 1000000\n"
    );
    bed.write("slotkeep.toml", settings + &sources.concat());
    let replicas = [bed.run(&[]).await, bed.run(&["--role", "hydration"]).await];
    live.node.wait_for_open_subscriptions(3).await.unwrap();
    live.publish(START + 1..=START + 12);
    bed.wait_for_count("raw.observations WHERE raw_transaction_id IS NOT NULL", 3 * 120).await;

    let calls = live.node.calls_to(Method::GetTransaction);
    assert_eq!(calls.iter().map(|call| call.signature).collect::<HashSet<_>>().len(), calls.len());
    assert!(live.node.calls().iter().all(|call| !call.over_limit));
    for replica in &replicas {
        assert!(replica.total("hydration", "canonicalised").await > 0);
    }
    let status = bed.slotkeep(&["status", "--json"]).await.ok().json();
    assert!(status["endpoints"][0]["calls_today"].as_u64().unwrap() >= calls.len() as u64);
}

#[tokio::test]
async fn ten_thousand_signatures_that_stay_null_do_not_stand_in_front_of_live_ones() {
    let (bed, live) = (Bed::new().await, Live::new());
    live.node.inject(Fault::Phantoms(250), Scope::update(Update::Status).slots(START + 1..=START + 5));
    live.node.inject(Fault::Delay(Duration::from_millis(20)), Scope::call(Method::GetTransaction));
    let _running = run_on_statuses(&bed, &live, &[]).await;
    live.publish(START + 1..=START + 5);
    let missed = "(SELECT DISTINCT signature FROM raw.observations WHERE status = 'missing') missed";
    bed.wait_for_count(missed, 10_000).await;
    eventually("the nulls are asked for one by one", async || {
        live.node.calls_to(Method::GetTransaction).len() > 100
    })
    .await;

    let asked_before = live.node.calls().len();
    live.publish(START + 6..=START + 6);
    bed.wait_for_exactly(live.signatures()).await;
    // Counted in calls rather than time: no more than a few seconds' allowance went ahead of them.
    let last_live = live.chain.signatures(START + 6.., |_| true);
    let is_for_live = |call: &Call| match call.method {
        Method::GetBlock => call.slot == Some(START + 6),
        _ => call.signature.is_some_and(|asked| last_live.contains(&asked)),
    };
    let position = live.node.calls().iter().rposition(is_for_live).unwrap();
    assert!(position - asked_before < 1500, "{} calls went first", position - asked_before);
    assert_eq!(bed.count("ops.hydration_tasks WHERE slot <= 105").await, 10_000);
}
