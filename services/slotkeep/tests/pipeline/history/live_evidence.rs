//! What streams and polling may claim, and what they cost.

use std::time::Duration;

use slotkeep_simchain::{
    Address, Block, Draft, Edit, Fault, Invocation, Keypair, Method, Scope, Settings, Update, Version,
    addresses::{COMMON_PROGRAM, VOTE_PROGRAM},
};

use super::World;
use crate::harness::{Running, eventually};

impl World {
    /// Starts a Yellowstone source with an RPC endpoint, and waits until it is subscribed.
    async fn run_stream(&self, args: &[&str]) -> Running {
        let running = self
            .bed
            .run(&[&["--grpc", &self.node.grpc_url(), "--rpc", &self.node.rpc_url()], args].concat())
            .await;
        self.live_from().await;
        eventually("the stream is open", async || self.node.open_subscriptions() > 0).await;
        running
    }

    fn list_non_votes(&self, first: u64, address: Option<Address>) -> Vec<slotkeep_simchain::Signature> {
        self.chain
            .signatures(first.., |it| !it.is_vote() && address.is_none_or(|address| it.mentions(&address)))
    }
}

/// More addresses than are audited in full.
pub(super) fn list_many_addresses() -> String {
    let unused = (0..30).map(|number| Address::numbered(1_000_000_000 + number));
    unused.chain([COMMON_PROGRAM]).map(|address| address.to_string()).collect::<Vec<_>>().join(",")
}

#[tokio::test]
async fn every_update_that_an_unfiltered_stream_loses_is_repaired_and_a_lone_withdraw_is_kept() {
    for updates in ["transactions", "status"] {
        let world = World::new(90..=100).await;
        let running = world.run_stream(&["--grpc-updates", updates]).await;
        let first = world.live_from().await;
        let withdraw = Invocation::new(VOTE_PROGRAM, [&3u32.to_le_bytes()[..], &7u64.to_le_bytes()].concat());
        let withdraw = Draft::new(Keypair::numbered(5), Version::Legacy).invoke(withdraw).build();
        let slot = world.busy_slot(101);
        world.chain.publish_all(world.traffic.blocks(101..=110).map(|mut block| {
            block.transactions.extend((block.slot == slot).then(|| withdraw.clone()));
            block
        }));
        world.wait_until_covered(first..=world.tip()).await;
        assert_eq!(world.bed.count("raw.observations WHERE origin = 'repair'").await, 0);

        for kind in [Update::Transaction, Update::Status] {
            world.node.inject(Fault::Omit, Scope::update(kind).every(7));
        }
        let tip = world.publish(111..=140);
        world.wait_until_covered(first..=tip).await;
        world
            .bed
            .wait_for_exactly([world.list_non_votes(first, None), vec![withdraw.signature()]].concat())
            .await;
        assert_eq!(world.bed.count("core.transactions WHERE is_vote").await, 0);
        assert!(world.bed.count("raw.observations WHERE origin = 'repair'").await > 0);
        assert!(!running.log().contains("standing in"));
    }
}

#[tokio::test]
async fn a_stream_of_many_addresses_is_sampled_and_audited_in_full_from_its_first_miss() {
    let world = World::new(90..=100).await;
    let args = ["--address", &list_many_addresses(), "--interval", "300ms"];
    let running = world.run_stream(&args).await;
    let first = world.live_from().await;
    let tip = world.publish(101..=300);
    world.wait_until_covered(first..=tip).await;
    assert!((1..world.chain.blocks(101..).len()).contains(&World::count_full_blocks(&world.node)));
    assert_eq!(World::count_listing_pages(&world.node), 0);

    // One loss, which the samples will probably not see, and then a loss in every block.
    world.node.inject(Fault::Omit, Scope::update(Update::Transaction).times(1));
    let tip = world.publish(301..=340);
    world.wait_until_covered(first..=tip).await;
    world.node.inject(Fault::Omit, Scope::update(Update::Transaction));
    // Incomplete metadata must not hide the losses from the samples.
    world.node.inject(Fault::Edit(Edit::StripExtendedMeta), Scope::call(Method::GetBlock));
    let mut slots = 341..;
    eventually("a sample finds a miss", async || {
        world.publish(slots.next().map(|slot| slot..=slot).unwrap());
        running.log().contains("now audited in full")
    })
    .await;
    running.stop().await.ok();

    let _running = world.run_stream(&args).await;
    let tip = world.publish(slots.start..=slots.start + 5);
    world.wait_until_covered(first..=tip).await;
    world.bed.wait_for_exactly(world.list_non_votes(first, Some(COMMON_PROGRAM))).await;
    assert_eq!(world.bed.count("ops.filters WHERE NOT isempty(sampled)").await, 0);
}

#[tokio::test]
async fn a_streamed_document_that_is_incomplete_or_forged_is_fetched_over_rpc() {
    let world = World::new(90..=100).await;
    world.node.inject(Fault::Edit(Edit::StripExtendedMeta), Scope::update(Update::Block).slots(101..=104));
    world.node.inject(Fault::Edit(Edit::Tamper), Scope::update(Update::Block).slots(105..=108));
    let (ws, rpc) = (world.node.ws_url(), world.node.rpc_url());
    let _running = world.bed.run(&["--ws", &ws, "--ws-method", "block", "--rpc", &rpc]).await;
    let first = world.live_from().await;
    world.node.wait_for_subscriptions(1).await.unwrap();
    let tip = world.publish(101..=110);
    world.wait_until_covered(first..=tip).await;
    world.bed.wait_for_exactly(world.list_non_votes(first, None)).await;
    world.assert_stored_as_on_chain().await;
    world.bed.slotkeep(&["verify"]).await.ok();
}

#[tokio::test]
async fn repair_waits_while_a_replay_advances_and_says_when_it_stands_in() {
    let world = World::new(90..=100).await;
    let args = ["--interval", "100ms", "--stall-timeout", "3s"];
    let running = world.run_stream(&args).await;
    let first = world.live_from().await;
    world.wait_until_covered(first..=world.publish(101..=105)).await;
    running.stop().await.ok();

    // The replay takes twice as long as the stream is given to deliver a slot.
    let tip = world.publish(106..=135);
    world.node.inject(Fault::Delay(Duration::from_millis(250)), Scope::update(Update::BlockMeta));
    let running = world.run_stream(&args).await;
    world.bed.wait_for_count(&format!("ops.coverage WHERE gaps @> {tip}::bigint"), 1).await;
    world.wait_until_covered(first..=tip).await;
    assert_eq!(World::count_full_blocks(&world.node), 0);

    world.node.inject(Fault::Omit, Scope::updates());
    world.wait_until_covered(first..=world.publish(136..=140)).await;
    running.wait_for_log("repair is standing in").await;
    world.bed.wait_for_exactly(world.list_non_votes(first, None)).await;
}

#[tokio::test]
async fn a_stream_that_comes_back_on_another_network_adds_nothing() {
    let world = World::new(90..=100).await;
    let foreign_chain = slotkeep_simchain::Chain::new();
    foreign_chain.publish_all(world.traffic.blocks(90..=100));
    let stream = slotkeep_simchain::Node::start(&foreign_chain, Settings::default()).unwrap();
    let running = world.bed.run(&["--grpc", &stream.grpc_url(), "--rpc", &world.node.rpc_url()]).await;
    stream.wait_for_subscriptions(1).await.unwrap();
    foreign_chain.publish_all(world.traffic.blocks(101..=105));
    let (first, tip) = (world.live_from().await, world.publish(101..=105));
    world.wait_until_covered(first..=tip).await;

    stream.configure(|settings| settings.down = true);
    let foreign = slotkeep_simchain::Traffic { seed: 99, ..world.traffic }.unbroken();
    let rehash = |block: Block| Block {
        blockhash: slotkeep_simchain::Hash::numbered(block.slot),
        previous_blockhash: slotkeep_simchain::Hash::numbered(block.parent_slot),
        ..block
    };
    foreign_chain.publish_all(foreign.blocks(90..=110).map(rehash));
    stream.configure(|settings| settings.down = false);
    running.wait().await.failed_with("network_mismatch");
    world.bed.wait_for_exactly(world.list_non_votes(first, None)).await;
}

#[tokio::test]
async fn a_tip_that_no_block_backs_moves_nothing() {
    let world = World::new(90..=100).await;
    world.node.inject(Fault::WrongSlot, Scope::call(Method::GetSlot));
    world.backfill(&["--address", &COMMON_PROGRAM.to_string()]).await.failed_with("no block near that slot");
    let running = world.bed.run(&["--rpc", &world.node.rpc_url(), "--interval", "100ms"]).await;
    running.wait_for_log("no block near that slot").await;
    assert_eq!(world.bed.count("ops.filters WHERE live_from IS NOT NULL").await, 0);

    world.node.heal();
    let first = world.live_from().await;
    world.node.inject(Fault::WrongSlot, Scope::call(Method::GetSlot));
    eventually("the wrong tip is read again", async || world.node.faults_struck() > 4).await;
    world.node.heal();
    let tip = world.publish(101..=110);
    world.wait_until_covered(first..=tip).await;
    world.bed.wait_for_count(&format!("ops.filters WHERE upper(wanted) - 1 = {tip}"), 1).await;
}

#[tokio::test]
async fn a_block_at_the_tip_loses_its_claim_when_the_chain_continues_from_another() {
    let world = World::new(90..=100).await;
    let slot = world.inner_slot(105);
    world.publish(101..=slot);
    world.node.inject(Fault::ForkFrom(slot), Scope::call(Method::GetBlock).slots(slot..=slot));
    world.backfill(&["--slots", &format!("101..{slot}")]).await.ok();

    world.node.heal();
    let tip = world.publish(slot + 1..=slot + 5);
    world.backfill(&["--slots", &format!("{}..{tip}", slot + 1)]).await.ok();
    assert!(!world.is_covered(slot).await);
    world.backfill(&["--slots", &format!("101..{tip}")]).await.ok();
    let stored = world.bed.rows(&format!("SELECT blockhash FROM raw.slots WHERE slot = {slot}")).await;
    assert_eq!(stored, [world.chain.block(slot).unwrap().blockhash.to_string()]);
}

/// The calls of whole rounds are counted, and divided by the time between the rounds' first calls. A slow machine
/// can only lower the result.
#[tokio::test]
async fn an_idle_address_costs_what_is_projected() {
    let measure = async |source: &'static str, has_history: bool| {
        let world = World::new(90..=100).await;
        let address = if has_history {
            world.chain.block(world.busy_slot(92)).unwrap().transactions[0].message.account_keys[0]
        } else {
            Address::numbered(1_000_000_000)
        };
        let clock = world.chain.play(
            slotkeep_simchain::Traffic { transactions_per_block: 1, vote_percent: 0, ..world.traffic }
                .blocks(101..),
            Duration::from_millis(200),
        );
        let (url, rpc) = (world.node.ws_url(), world.node.rpc_url());
        let stream = if source == "ws" { vec!["--ws", &url] } else { Vec::new() };
        let running =
            world.bed.run(&[&["--rpc", &rpc, "--address", &address.to_string()], &stream[..]].concat()).await;
        let list_readings = || world.node.calls_to(Method::GetSlot);
        // The tip is read twice at the start. The first round for an unused address also samples blocks.
        let start = if has_history { 2 } else { 3 };
        eventually("an idle round has passed", async || list_readings().len() >= start + 2).await;
        drop(clock);
        let (from, until) = (list_readings()[start].at, list_readings()[start + 1].at);
        let count = world
            .node
            .calls()
            .iter()
            .filter(|call| call.method != Method::Ping && (from..until).contains(&call.at))
            .count();
        assert!(running.log().contains("projected RPC calls a day"));
        assert_eq!(world.node.calls_to(Method::LogsSubscribe).len(), stream.len() / 2);
        count as u128 * 86_400_000 / (until - from).as_millis()
    };
    let (polling, polling_unused, audit) =
        tokio::join!(measure("poll", true), measure("poll", false), measure("ws", true));
    println!("calls a day: polling {polling}, polling an unused address {polling_unused}, --ws {audit}");
    assert!(polling < 12_500 && polling_unused < 12_500 && audit < 5000);
}
