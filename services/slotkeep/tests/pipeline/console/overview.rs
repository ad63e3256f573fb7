//! The provider comparison, coverage, and the API's description of itself.

use serde_json::json;
use slotkeep_simchain::{Chain, Encoding, Fault, Node, Scope, Settings, Traffic, Update};

use super::{api, browser::run_script, lines};
use crate::harness::{Bed, Running, eventually};

/// Two Yellowstone sources have followed six slots of ten transactions; `slow` never got those of one slot.
async fn followed_by_two() -> (Bed, Running, [Node; 2]) {
    let (bed, chain) = (Bed::new().await, Chain::new());
    let [fast, slow] = [(); 2].map(|()| Node::start(&chain, Settings::default()).unwrap());
    slow.inject(Fault::Omit, Scope::update(Update::Transaction).slots(103..=103));
    let [fast_url, slow_url] = [format!("fast={}", fast.grpc_url()), format!("slow={}", slow.grpc_url())];
    let console = bed.run(&["--network", "simulated", "--grpc", &fast_url, "--grpc", &slow_url]).await;
    for node in [&fast, &slow] {
        node.wait_for_subscriptions(1).await.unwrap();
    }
    let mut blocks: Vec<_> =
        Traffic { vote_percent: 0, ..Traffic::new(4).unbroken() }.blocks(100..=105).collect();
    blocks.iter_mut().for_each(|block| block.transactions.truncate(10));
    chain.publish_all(blocks);
    bed.wait_for_count("raw.observations", 110).await;
    bed.wait_for_count("core.transactions", 60).await;
    // Known times stand in for the machine's: slow leads in slot 100, and trails by 10 ms more in each later one.
    bed.execute(
        "UPDATE raw.matched_observations o
         SET received_at = now() - interval '1 minute' + interval '1 millisecond' *
             CASE WHEN p.endpoint_code = 'fast' THEN 0 ELSE (slot - 100) * 10 - 5 END
         FROM raw.provenances p WHERE p.id = o.provenance_id",
    )
    .await;
    (bed, console, [fast, slow])
}

#[tokio::test]
async fn sources_are_compared_by_lead_delay_and_misses() {
    let (bed, console, _nodes) = followed_by_two().await;
    let comparison = api(&console, "providers").await;
    assert_eq!((&comparison["transactions"], &comparison["min_slot"]), (&json!(60), &json!(100)));
    let fields = ["source", "seen", "seen_first", "missed", "delay_p50_ms", "delay_p99_ms"];
    assert_eq!(lines(&comparison["sources"], &fields), ["fast|60|50|0|0.0|5.0", "slow|50|10|10|15.0|45.0"]);
    assert_eq!(bed.slotkeep(&["status", "--providers", "--json"]).await.ok().json(), comparison);
    let text = bed.slotkeep(&["status", "--providers"]).await.ok().stdout.clone();
    assert!(text.lines().any(|line| line.starts_with("fast") && line.contains("83.3%")), "{text}");
}

#[tokio::test]
async fn every_answer_is_as_openapi_describes_it_and_the_overview_draws_them() {
    let (bed, console, _nodes) = followed_by_two().await;
    bed.slotkeep(&["replay", "--slots", "100..101", "--force"]).await.ok();
    eventually("there is coverage", async || api(&console, "coverage").await[0].is_object()).await;
    run_script(&bed, "check_openapi.py", &[&console.url("")]).await;
    run_script(&bed, "pages.py", &["overview", &console.url("")]).await;
}

#[tokio::test]
async fn coverage_shows_each_basis_an_open_conflict_and_the_incomplete_documents() {
    let bed = Bed::new().await;
    let mut blocks: Vec<_> = Traffic::new(2).unbroken().blocks(500..=501).collect();
    blocks[0].transactions[0].meta = None;
    bed.import_blocks(&blocks).await;
    blocks[1].transactions[0].meta.as_mut().unwrap().fee += 1;
    bed.write_blocks("conflicting", &blocks[1..], Encoding::Base64);
    assert_eq!(bed.slotkeep(&["import", "conflicting", "--json"]).await.json()["conflicts"], 1);
    bed.execute(
        "DELETE FROM ops.filters;
         INSERT INTO ops.filters (votes, wanted, listed, cross_checked, verified)
         VALUES (true, '{[500,509]}', '{[490,508]}', '{[503,506]}', '{[506,506]}')",
    )
    .await;
    let console = bed.run(&["--role", "console"]).await;

    let coverage = api(&console, "coverage").await;
    let expected_ranges = [
        "490|500|single_source",
        "502|502|single_source",
        "503|505|cross_checked",
        "506|506|verified",
        "507|508|single_source",
    ];
    assert_eq!(lines(&coverage[0]["ranges"], &["first", "last", "basis"]), expected_ranges);
    assert_eq!(lines(&coverage[0]["gaps"], &["first", "reason"]), ["501|conflict", "509|awaiting_backfill"]);
    let expected = json!({"count": 1, "is_truncated": false, "first_slot": 500, "last_slot": 500});
    assert_eq!(api(&console, "incomplete-documents").await, expected);
    let metrics = console.get("/metrics").await.text().await.unwrap();
    assert!(metrics.contains("slotkeep_gap_slots{reason=\"conflict\"} 1\n"), "{metrics}");
    run_script(&bed, "pages.py", &["coverage", &console.url("")]).await;
}
