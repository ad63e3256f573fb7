//! Which network a store takes, and endpoints that leave it or cannot name it.

use slotkeep_simchain::{
    Address, Block, Fault, Method, Provider, Scope,
    addresses::{COMMON_PROGRAM, SYSTEM_PROGRAM},
};

use super::*;
use crate::operator::doctor::assert_check;

fn create_devnet_settings() -> Settings {
    Settings { genesis_hash: DEVNET_GENESIS_HASH.into(), ..Settings::default() }
}

/// The outage lasts no time at all, so that no call fails: only the connections are closed.
fn swap_backend(node: &Node, genesis_hash: &str) {
    node.configure(|settings| (settings.down, settings.genesis_hash) = (true, genesis_hash.into()));
    node.configure(|settings| settings.down = false);
}

#[tokio::test]
async fn an_endpoint_that_returns_on_devnet_is_not_used_until_it_is_on_mainnet_again() {
    let (bed, (chain, node)) = (Bed::new().await, start_node(Settings::default()));
    let mut running = bed.run(&["--rpc", &node.rpc_url(), "--rpc-rate=500", "--interval=200ms"]).await;
    wait_until_following(&bed).await;
    chain.publish_all(create_traffic().blocks(101..=103));
    bed.wait_for_exactly(chain.signatures(101.., |_| true)).await;

    swap_backend(&node, DEVNET_GENESIS_HASH);
    chain.publish_all(create_traffic().blocks(104..=108));
    running.wait_for_log("serves devnet, but this store belongs to mainnet").await;
    let check_count = node.calls_to(Method::GetGenesisHash).len();
    eventually("the endpoint is checked again", async || {
        node.calls_to(Method::GetGenesisHash).len() > check_count
    })
    .await;
    assert_eq!(bed.count("raw.transactions WHERE slot > 103").await, 0);
    assert_eq!(bed.count("ops.filters WHERE upper(wanted) > 104").await, 0);
    assert!(running.ended().is_none());

    swap_backend(&node, slotkeep_simchain::MAINNET_GENESIS_HASH);
    bed.wait_for_exactly(chain.signatures(101.., |_| true)).await;
}

#[tokio::test]
async fn an_empty_store_takes_the_network_of_its_first_endpoint_and_running_services_follow() {
    let (bed, (chain, node)) = (Bed::new().await, start_node(create_devnet_settings()));
    // Neither a failed start nor a process without endpoints decides the network.
    node.inject(Fault::Http { status: 401, retry_after_seconds: None }, Scope::calls());
    let failed = bed.run(&["--rpc", &node.rpc_url()]).await;
    failed.wait_for_log("credentials were refused").await;
    failed.stop().await;
    node.heal();
    let doctor = bed.slotkeep(&["doctor", "--rpc", &format!("main={}", node.rpc_url()), "--json"]).await;
    assert_check(doctor.ok(), "endpoint main access", "ok", "genesis hash of devnet");
    assert_check(&doctor, "postgres store", "ok", "has no network yet");
    let services = bed.run(&["--role=raw-persist,core-extract"]).await;

    run_backfill(&bed, &node, 10..=12, &[]).await.ok();
    bed.wait_for_exactly(chain.signatures(10..=12, |_| true)).await;
    services.wait_for_log("network=devnet").await;
    assert_eq!(get_status(&bed).await["network"], "devnet");
    let (_, mainnet) = start_node(Settings::default());
    run_backfill(&bed, &mainnet, 13..=14, &[])
        .await
        .failed_with("serves mainnet, but this store belongs to devnet");
}

#[tokio::test]
async fn an_endpoint_that_answers_only_after_the_start_still_gives_the_store_its_network() {
    let genesis_hash = Address::numbered(7).to_string();
    let (bed, (chain, node)) =
        (Bed::new().await, start_node(Settings { genesis_hash, ..Settings::default() }));
    node.inject(Fault::Http { status: 401, retry_after_seconds: None }, Scope::calls());
    let running = bed.run(&["--rpc", &node.rpc_url(), "--interval=200ms"]).await;
    node.heal();
    running.wait_for_log("network=custom").await;
    wait_until_following(&bed).await;
    chain.publish_all(create_traffic().blocks(101..=102));
    bed.wait_for_exactly(chain.signatures(101.., |_| true)).await;
    bed.slotkeep(&["status", "--verify-signatures=false"]).await.ok();
}

#[tokio::test]
async fn of_two_first_processes_on_different_networks_exactly_one_succeeds() {
    let bed = Bed::new().await;
    let ((_, mainnet), (_, devnet)) = (start_node(Settings::default()), start_node(create_devnet_settings()));
    let (first, second) =
        tokio::join!(run_backfill(&bed, &mainnet, 10..=11, &[]), run_backfill(&bed, &devnet, 20..=21, &[]));
    let is_mainnet = get_status(&bed).await["network"] == "mainnet";
    let (winner, loser, foreign_slots) =
        if is_mainnet { (first, second, ">= 20") } else { (second, first, "< 20") };
    winner.ok();
    loser.failed_with("network_mismatch");
    assert_eq!(bed.count(&format!("raw.transactions WHERE slot {foreign_slots}")).await, 0);
}

#[tokio::test]
async fn an_explicit_network_or_stored_data_wins_over_the_endpoint() {
    let (explicit, imported) = tokio::join!(Bed::new(), Bed::new());
    let (_, devnet) = start_node(create_devnet_settings());
    explicit.slotkeep(&["migrate", "--network=mainnet-beta"]).await.ok();
    imported.import_blocks(&create_traffic().blocks(1..=1).collect::<Vec<Block>>()).await;
    for bed in [explicit, imported] {
        run_backfill(&bed, &devnet, 10..=11, &[])
            .await
            .failed_with("serves devnet, but this store belongs to mainnet");
        bed.slotkeep(&["status", "--network=devnet"]).await.failed_with("belongs to mainnet, not devnet");
        bed.slotkeep(&["status", "--verify-signatures=false"])
            .await
            .failed_with("only for a network of your own");
    }
}

#[tokio::test]
async fn an_endpoint_without_a_genesis_hash_is_used_only_when_vouched_for() {
    let (bed, (chain, node)) = (Bed::new().await, start_node(Provider::OldFaithful.get_settings()));
    bed.slotkeep(&["migrate", "--network=mainnet"]).await.ok();
    let rpc = format!("archive={}", node.rpc_url());
    let doctor = bed.slotkeep(&["doctor", "--rpc", &rpc, "--timeout=90s", "--json"]).await;
    assert_check(&doctor, "endpoint archive access", "failed", "vouch for it with --rpc-network NAME");
    assert!(node.calls().iter().all(|call| call.method == Method::GetGenesisHash));

    run_backfill(&bed, &node, 10..=11, &["--rpc-network=devnet"]).await.failed_with("network_mismatch");
    run_backfill(&bed, &node, 10..=11, &["--rpc-network=mainnet-beta"]).await.ok();
    bed.write(
        "slotkeep.toml",
        format!("[[endpoint]]\ncode = 'archive'\nurl = '{}'\nnetwork = 'mainnet'", node.rpc_url()),
    );
    bed.slotkeep(&["backfill", "--slots=12..13"]).await.ok();
    bed.wait_for_exactly(chain.signatures(10..=13, |_| true)).await;
    assert_check(
        &bed.slotkeep(&["doctor", "--json"]).await,
        "endpoint archive access",
        "ok",
        "vouch for mainnet",
    );

    // An endpoint's own answer counts for more than the settings.
    let (_, devnet) = start_node(create_devnet_settings());
    bed.write("slotkeep.toml", "rpc_network = 'mainnet'");
    run_backfill(&bed, &devnet, 14..=15, &[]).await.failed_with("serves devnet");
}

#[tokio::test]
async fn a_validator_without_history_methods_is_named_and_the_next_endpoint_serves() {
    let (bed, (chain, agave)) = (Bed::new().await, start_node(Provider::Agave5.get_settings()));
    let history = Node::start(&chain, Settings::default()).unwrap();
    let backfill = run_backfill(&bed, &agave, 10..=14, &["--rpc", &history.rpc_url()]).await;
    assert!(backfill.ok().stderr.contains("it serves no transaction history"), "{backfill:#?}");
    bed.wait_for_exactly(chain.signatures(10..=14, |_| true)).await;
    assert!(agave.calls_to(Method::GetBlock).is_empty());
    let doctor = bed.slotkeep(&["doctor", "--rpc", &format!("own={}", agave.rpc_url()), "--json"]).await;
    assert_check(&doctor, "endpoint own access", "failed", "Agave 5.0");
}

#[tokio::test]
async fn doctor_warns_only_about_an_address_that_has_no_transactions() {
    let (bed, (_, node)) = (Bed::new().await, start_node(Settings::default()));
    let run_doctor = async |address: &str| {
        let rpc = node.rpc_url();
        bed.slotkeep(&["doctor", "--rpc", &rpc, "--rpc-rate=500", "--address", address, "--json"]).await
    };
    let unused = Address::numbered(123_456).to_string();
    assert_check(run_doctor(&unused).await.ok(), "source poll addresses", "warning", &unused);

    let is_warned = async |address: Address| {
        run_doctor(&address.to_string()).await.ok().stdout.contains("no transactions")
    };
    node.configure(|settings| settings.first_available_slot = 100);
    let clock_sysvar = "SysvarC1ock11111111111111111111111111111111".parse().unwrap();
    assert!(!is_warned(clock_sysvar).await && !is_warned(SYSTEM_PROGRAM).await);
    node.configure(|settings| settings.first_available_slot = 0);
    assert!(!is_warned(COMMON_PROGRAM).await);
}
