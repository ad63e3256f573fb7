use slotkeep_simchain::{
    Block, Fault, Method, Scope, Traffic,
    addresses::{COMMON_PROGRAM, RARE_PROGRAM},
};

use super::World;
use crate::harness::{Running, eventually};

#[tokio::test]
async fn pages_that_disagree_on_order_and_a_slot_larger_than_a_page_lose_nothing() {
    let world = World::new(90..=300).await;
    for (slot, copies) in
        [(world.busy_slot(110), 40), (world.busy_slot(120), 1010), (world.busy_slot(130), 70)]
    {
        let crowd = Traffic { transactions_per_block: copies * 3, ..Traffic::new(slot).unbroken() };
        let mut transactions = crowd.block(slot).unwrap().transactions;
        transactions.retain(|transaction| transaction.mentions(&COMMON_PROGRAM));
        assert!(transactions.len() >= copies);
        transactions.truncate(copies);
        world.chain.publish(Block { transactions, ..world.traffic.block(slot).unwrap() });
    }
    world.node.inject(Fault::ReverseWithinSlot, Scope::call(Method::GetSignaturesForAddress).every(2));
    world.node.inject(Fault::IgnoreUntil, Scope::calls());

    world.backfill(&["--address", &COMMON_PROGRAM.to_string(), "--slots", "100..140"]).await.ok();
    world.assert_holds(world.naming(COMMON_PROGRAM, 100..=140)).await;
    let pages = world.node.calls_to(Method::GetSignaturesForAddress);
    assert!(pages.len() > 2 && pages.iter().all(|page| page.params[1]["before"].is_string()), "{pages:?}");
}

#[tokio::test]
async fn a_server_that_filters_by_the_context_slot_hides_nothing() {
    let world = World::new(90..=300).await;
    world.node.inject(Fault::FilterByContextSlot, Scope::calls());
    world.backfill(&["--address", &COMMON_PROGRAM.to_string(), "--slots", "100..140"]).await.ok();
    world.assert_holds(world.naming(COMMON_PROGRAM, 100..=140)).await;
}

#[tokio::test]
async fn the_end_of_a_pruned_history_is_not_the_end_of_the_address() {
    let world = World::new(0..=300).await;
    let args = ["--address", &RARE_PROGRAM.to_string(), "--slots", "0..150"];
    let oldest = world.inner_slot(80);
    world.node.configure(|settings| settings.first_available_slot = oldest);

    world.backfill(&args).await.failed_with("history");
    world.assert_holds(world.naming(RARE_PROGRAM, oldest..=150)).await;
    assert_eq!(world.gaps().await, [format!("0..{} unavailable", oldest - 1)]);

    let archive = world.other_node();
    world.backfill(&[&args[..], &["--archive-rpc", &archive.rpc_url()]].concat()).await.ok();
    world.assert_holds(world.naming(RARE_PROGRAM, 0..=150)).await;
    assert!(!archive.calls_to(Method::GetSignaturesForAddress).is_empty());
}

#[tokio::test]
async fn a_listing_moves_on_from_an_endpoint_that_is_behind() {
    let world = World::new(90..=130).await;
    let current = world.other_node();
    // Each call may reach another node behind a load balancer.
    world.node.inject(Fault::Error(-32016), Scope::call(Method::GetSignaturesForAddress));
    let args = ["--address", &COMMON_PROGRAM.to_string(), "--slots", "100..125", "--rpc", &current.rpc_url()];
    world.backfill(&args).await.ok();
    world.assert_holds(world.naming(COMMON_PROGRAM, 100..=125)).await;
    assert_eq!(current.calls_to(Method::GetSignaturesForAddress)[0].params[1]["minContextSlot"], 125);
}

#[tokio::test]
async fn times_bound_the_range_to_the_blocks_made_between_them() {
    let world = World::new(90..=400).await;
    let seconds = |slot| world.chain.block(world.busy_slot(slot)).unwrap().block_time.unwrap();
    let (since, until) = (seconds(130), seconds(220));
    let text = |seconds| jiff::Timestamp::from_second(seconds).unwrap().to_string();
    let args = ["--address", &COMMON_PROGRAM.to_string(), "--since", &text(since), "--until", &text(until)];
    let mut blocks = world.chain.blocks(..);
    blocks.retain(|block| (since..=until).contains(&block.block_time.unwrap()));
    let expected = world.naming(COMMON_PROGRAM, blocks[0].slot..=blocks.last().unwrap().slot);

    let estimate = world.backfill(&[&args[..], &["--dry-run", "--json"]].concat()).await.ok().json();
    assert_eq!(estimate["transactions"], expected.len());
    world.backfill(&args).await.ok();
    world.assert_holds(expected).await;
}

#[tokio::test]
async fn a_transaction_that_is_lied_about_is_a_gap_until_a_later_run_gets_it() {
    let world = World::new(90..=300).await;
    let args = ["--address", &COMMON_PROGRAM.to_string(), "--slots", "100..120"];
    let victim = world.naming(COMMON_PROGRAM, 110..=120)[0];
    let slot = world.chain.find(&victim).unwrap().0.slot;
    world.node.inject(Fault::WrongSlot, Scope::calls().signatures([victim]));
    world.node.inject(Fault::Null, Scope::call(Method::GetBlock).slots(slot..=slot));

    world.backfill(&args).await.failed_with("dead-letters");
    assert_eq!(world.gaps().await, [format!("{slot}..{slot} dead_letter")]);
    world.node.heal();
    world.backfill(&args).await.ok();
    world.assert_holds(world.naming(COMMON_PROGRAM, 100..=120)).await;
    assert!(world.gaps().await.is_empty());
}

#[tokio::test]
async fn an_open_ended_backfill_and_live_work_meet_whichever_starts_first() {
    for backfill_first in [true, false] {
        let world = World::new(0..=30).await;
        let address = ["--address", &COMMON_PROGRAM.to_string()];
        if backfill_first {
            world.backfill(&address).await.ok();
            world.publish(31..=50);
        }
        let _live = world.bed.run(&[&address[..], &["--rpc", &world.node.rpc_url()]].concat()).await;
        world.live_from().await;
        if !backfill_first {
            world.publish(31..=50);
            world.backfill(&address).await.ok();
        }
        let tip = world.publish(51..=60);
        let check = ["coverage", address[0], address[1], "--slots", &format!("0..{tip}")];
        eventually("all is covered", async || world.bed.slotkeep(&check).await.code == Some(0)).await;
        world.bed.wait_for_exactly(world.naming(COMMON_PROGRAM, 0..=tip)).await;
    }
}

#[tokio::test]
async fn signals_that_a_killed_backfill_left_are_fetched_by_its_next_run() {
    let world = World::new(90..=300).await;
    let args = ["--address", &COMMON_PROGRAM.to_string(), "--slots", "100..130"];
    world.node.inject(Fault::Never, Scope::call(Method::GetTransaction));
    let running = Running::spawn(&mut world.backfill_command(&args));
    world.bed.wait_for_count("ops.filters WHERE listed @> int8range(100, 131)", 1).await;
    running.kill().await;
    let gaps = world.gaps().await;
    assert!(!gaps.is_empty() && gaps.iter().all(|gap| gap.ends_with("awaiting_hydration")), "{gaps:?}");

    world.node.heal();
    world.backfill(&args).await.ok();
    world.assert_holds(world.naming(COMMON_PROGRAM, 100..=130)).await;
}
