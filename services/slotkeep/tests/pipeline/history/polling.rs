use slotkeep_simchain::{
    Address, Fault, Method, Scope,
    addresses::{COMMON_PROGRAM, RARE_PROGRAM},
};

use super::World;
use crate::harness::{Running, eventually};

const ORIGINS: &str = "SELECT DISTINCT origin FROM raw.observations ORDER BY 1";

async fn poll(world: &World, args: &[&str]) -> Running {
    world.bed.run(&[&["--rpc", &world.node.rpc_url(), "--interval", "100ms"], args].concat()).await
}

#[tokio::test]
async fn a_url_and_an_address_alone_index_it_without_a_gap_across_a_kill_and_long_downtime() {
    let world = World::new(90..=100).await;
    let args = ["--address", &RARE_PROGRAM.to_string()];
    world.node.inject(Fault::Http { status: 429, retry_after_seconds: Some(0) }, Scope::calls().every(7));
    world.node.inject(Fault::Null, Scope::call(Method::GetTransaction).times_each(1));
    let running = poll(&world, &args).await;
    let first = world.live_from().await;
    let tip = world.publish(101..=160);
    world.wait_until_covered(first..=tip).await;
    world.bed.wait_for_exactly(world.naming(RARE_PROGRAM, first..=tip)).await;
    assert_eq!(world.bed.rows(ORIGINS).await, ["live"]);

    running.kill().await;
    let tip = world.publish(161..=450);
    let _running = poll(&world, &args).await;
    world.wait_until_covered(first..=tip).await;
    world.bed.wait_for_exactly(world.naming(RARE_PROGRAM, first..=tip)).await;
    assert_eq!(world.bed.rows(ORIGINS).await, ["live", "repair"]);
}

#[tokio::test]
async fn a_block_falsely_called_skipped_stays_a_gap_until_it_is_served_and_blocks_no_other() {
    let world = World::new(90..=100).await;
    // Skipped slots next to it would stay gaps too, since only its hash can prove them.
    let withheld = world.inner_slot(110);
    world.node.inject(Fault::Error(-32007), Scope::call(Method::GetBlock).slots(withheld..=withheld));
    world.node.inject(Fault::Null, Scope::call(Method::GetBlocks));
    let _running = poll(&world, &[]).await;
    let first = world.live_from().await;
    let tip = world.publish(101..=140);

    world.wait_until_covered(withheld + 1..=tip).await;
    eventually("repair has tried too", async || {
        world.bed.count("ops.deferrals WHERE failures > 1").await > 0
    })
    .await;
    world
        .bed
        .wait_for_exactly(
            world
                .chain
                .signatures(first.., |it| !it.is_vote())
                .into_iter()
                .filter(|signature| world.chain.find(signature).unwrap().0.slot != withheld),
        )
        .await;
    assert!(!world.is_covered(withheld).await);

    world.node.heal();
    world.wait_until_covered(first..=tip).await;
    world.bed.wait_for_exactly(world.chain.signatures(first.., |it| !it.is_vote())).await;
    assert_eq!(world.bed.count("ops.deferrals").await, 0);
}

#[tokio::test]
async fn many_addresses_share_each_block() {
    let world = World::new(90..=100).await;
    let mut addresses: Vec<_> = (0..300).map(|n| Address::numbered(1_000_000_000 + n)).collect();
    addresses.push(COMMON_PROGRAM);
    let list: Vec<_> = addresses.iter().map(Address::to_string).collect();
    let _running = poll(&world, &["--address", &list.join(",")]).await;
    let first = world.live_from().await;
    let tip = world.publish(101..=120);

    world.wait_until_covered(first..=tip).await;
    let wanted = world.chain.signatures(first.., |it| addresses.iter().any(|address| it.mentions(address)));
    world.bed.wait_for_exactly(wanted).await;
    assert_eq!(World::count_listing_pages(&world.node), 0);
    assert_eq!(World::count_full_blocks(&world.node), world.chain.blocks(first..).len());
}

#[tokio::test]
async fn repair_of_what_is_already_stored_writes_no_observation_and_fetches_no_transaction() {
    let world = World::new(90..=100).await;
    let args = ["--address", &COMMON_PROGRAM.to_string()];
    let running = poll(&world, &args).await;
    let first = world.live_from().await;
    let tip = world.publish(101..=120);
    world.wait_until_covered(first..=tip).await;
    world.bed.wait_for_exactly(world.naming(COMMON_PROGRAM, first..=tip)).await;
    running.stop().await.ok();
    let before = (world.bed.fingerprint().await, world.node.calls_to(Method::GetTransaction).len());

    world.bed.execute("UPDATE ops.filters SET listed = '{}'").await;
    let _running = poll(&world, &["--poll", "false"]).await;
    world.wait_until_covered(first..=tip).await;
    assert_eq!((world.bed.fingerprint().await, world.node.calls_to(Method::GetTransaction).len()), before);
}

#[tokio::test]
async fn no_slot_is_claimed_before_its_transactions_are_stored() {
    let world = World::new(90..=100).await;
    let _polling = poll(&world, &["--role", "signal,hydration"]).await;
    let first = world.live_from().await;
    let tip = world.publish(101..=110);
    eventually("a block is fetched", async || !world.node.calls_to(Method::GetBlock).is_empty()).await;

    let _extracting = world.bed.run(&["--role", "core-extract"]).await;
    assert_eq!(world.bed.count("ops.filters WHERE NOT isempty(listed)").await, 0);
    let _storing = world.bed.run(&["--role", "raw-persist"]).await;
    world.wait_until_covered(first..=tip).await;
    world.bed.wait_for_exactly(world.chain.signatures(first.., |it| !it.is_vote())).await;
}

#[tokio::test]
async fn one_false_tip_does_not_derail_polling() {
    let world = World::new(90..=100).await;
    let _running = world.bed.run(&["--rpc", &world.node.rpc_url(), "--interval", "100ms"]).await;
    let first = world.live_from().await;
    world.node.inject(Fault::WrongSlot, Scope::call(Method::GetSlot).times(1));
    eventually("the lie is told", async || world.node.faults_struck() == 1).await;
    let tip = world.publish(101..=110);
    world.wait_until_covered(first..=tip).await;
    world.bed.wait_for_count("ops.coverage WHERE isempty(gaps)", 1).await;
}
