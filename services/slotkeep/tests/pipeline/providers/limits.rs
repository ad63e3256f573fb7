//! Rate limits, quotas and daily caps.

use std::time::Duration;

use slotkeep_simchain::{Metered, Method, Provider, RateLimit};

use super::*;
use crate::{harness::Running, operator::doctor::assert_check};

fn count_refused_calls(node: &Node) -> usize {
    node.calls().iter().filter(|call| call.over_limit).count()
}

/// Passes `doctor`, and then backfills more blocks than the plan allows in a few seconds.
async fn check_first_contact(settings: Settings) {
    let (bed, (chain, node)) = (Bed::new().await, start_node(settings));
    bed.slotkeep(&["doctor", "--rpc", &node.rpc_url(), "--timeout=90s"]).await.ok();
    run_backfill(&bed, &node, 10..=39, &[]).await.ok();
    bed.wait_for_exactly(chain.signatures(10..=39, |_| true)).await;
    let (refused_count, call_count) = (count_refused_calls(&node), node.calls().len());
    println!("{refused_count} of {call_count} calls were refused");
    assert!(refused_count * 3 <= call_count, "{refused_count} of {call_count} calls were refused");
}

/// They mostly wait, so they run together.
#[tokio::test]
async fn a_backfill_completes_on_every_free_plan() {
    use Provider::{Alchemy, Chainstack, Helius, Public, QuickNode, Superbank};
    let providers = [Public, Chainstack, Alchemy, Helius, QuickNode, Superbank];
    futures::future::join_all(providers.map(|provider| check_first_contact(provider.get_settings()))).await;
}

#[tokio::test]
async fn a_backfill_completes_under_a_limit_on_reply_bytes() {
    // The public endpoints' limit, scaled down to about ten simulated blocks in three seconds.
    let block_bytes =
        create_traffic().block(10).unwrap().to_json_text(slotkeep_simchain::Encoding::Base64).len();
    let limit =
        RateLimit { metered: Metered::ReplyBytes, amount: block_bytes * 10, window: Duration::from_secs(3) };
    check_first_contact(Settings { rate_limits: vec![limit], ..Provider::Public.get_settings() }).await;
}

#[tokio::test]
async fn the_default_rate_rises_on_an_unlimited_endpoint_and_an_explicit_rate_is_a_ceiling() {
    let (bed, (_, node)) = (Bed::new().await, start_node(Settings::default()));
    let get_rate = async || get_status(&bed).await["endpoints"][0]["rate"].as_f64().unwrap();
    run_backfill(&bed, &node, 1..=80, &[]).await.ok();
    assert!(get_rate().await > 25.0, "{}", get_rate().await);
    run_backfill(&bed, &node, 81..=99, &["--rpc-rate=12"]).await.ok();
    assert_eq!(get_rate().await, 12.0);
}

#[tokio::test]
async fn a_spent_quota_is_named_and_rarely_retried() {
    let check_provider = async |provider: Provider| {
        let (bed, (chain, node)) = (Bed::new().await, start_node(provider.get_settings()));
        let rpc = format!("plan={}", node.rpc_url());
        let running = bed.run(&["--rpc", &rpc, "--interval=500ms"]).await;
        wait_until_following(&bed).await;
        node.configure(|settings| settings.quota_credits = Some(0));
        running.wait_for_log("the provider's quota is spent").await;
        let (first_count, started_at) = (count_refused_calls(&node), tokio::time::Instant::now());
        let is_reported = async || get_status(&bed).await["endpoints"][0]["quota_spent"] == true;
        eventually("status reports the quota", is_reported).await;
        assert!(bed.slotkeep(&["status"]).await.stdout.contains("quota is spent"));
        eventually("the endpoint is tried again", async || count_refused_calls(&node) > first_count).await;
        let retry_count = u64::try_from(count_refused_calls(&node) - first_count).unwrap();
        assert!(retry_count <= 2 + started_at.elapsed().as_secs() / 5, "{provider:?}: {retry_count} retries");
        let doctor = bed.slotkeep(&["doctor", "--rpc", &rpc, "--json"]).await;
        assert_check(&doctor, "endpoint plan access", "failed", "the provider's quota is spent");

        node.configure(|settings| settings.quota_credits = None);
        chain.publish_all(create_traffic().blocks(101..=102));
        bed.wait_for_exactly(chain.signatures(101.., |_| true)).await;
        assert!(!is_reported().await);
    };
    futures::future::join_all(
        [Provider::Chainstack, Provider::Helius, Provider::Alchemy].map(check_provider),
    )
    .await;
}

#[tokio::test]
async fn a_backfill_obeys_the_limits_that_a_running_service_set_under_another_code() {
    let (bed, (chain, node)) = (Bed::new().await, start_node(Settings::default()));
    let rpc = format!("main={}", node.rpc_url());
    let running = bed.run(&["--rpc", &rpc, "--rpc-daily-cap=60", "--rpc-rate=30", "--interval=1h"]).await;
    wait_until_following(&bed).await;
    node.configure(|settings| settings.calls_per_second = Some(45));
    let args = ["backfill", "--rpc", &node.rpc_url(), "--slots=1..99", "--rpc-rate=1000"];
    let backfill = Running::spawn(&mut bed.command(&args));
    backfill.wait_for_log("daily cap is spent").await;
    backfill.stop().await;
    assert_eq!(count_refused_calls(&node), 0);
    // Genesis checks count as live work.
    let background_count = node.calls().iter().filter(|call| call.method != Method::GetGenesisHash).count();
    assert!(background_count <= 48 && node.calls().len() < 60, "{} calls", node.calls().len());
    let status = get_status(&bed).await;
    let endpoints = status["endpoints"].as_array().unwrap();
    assert!(endpoints.len() == 2 && endpoints.iter().all(|endpoint| endpoint["daily_cap"] == 60), "{status}");
    assert!(!running.log().contains("daily cap is spent"));
    let stored = bed
        .rows("SELECT b::text FROM ops.endpoint_budgets b UNION ALL SELECT c::text FROM ops.endpoint_codes c")
        .await;
    assert!(!stored.concat().contains("127.0.0.1"));

    // The limits end with the process that set them.
    running.stop().await.ok();
    node.configure(|settings| settings.calls_per_second = None);
    bed.slotkeep(&args).await.ok();
    bed.wait_for_exactly(chain.signatures(1..=99, |_| true)).await;
}
