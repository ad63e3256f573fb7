use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use slotkeep_simchain::{Edit, Fault, Method, Scope};

use super::World;
use crate::harness::{Running, eventually};

#[tokio::test]
async fn a_range_is_stored_whole_through_throttling_nulls_and_false_skips_and_is_not_fetched_twice() {
    let world = World::new(90..=200).await;
    let last = (170..).find(|slot| world.traffic.is_skipped(*slot)).unwrap();
    let slots = format!("100..{last}");
    world.node.inject(Fault::Http { status: 429, retry_after_seconds: Some(0) }, Scope::calls().every(25));
    world.node.inject(Fault::Null, Scope::call(Method::GetBlock).slots(110..=114).times_each(1));
    world.node.inject(Fault::Error(-32009), Scope::call(Method::GetBlock).slots(140..=144).times_each(2));

    let estimate = world.backfill(&["--slots", &slots, "--dry-run", "--json"]).await.ok().json();
    assert_eq!(estimate["slots_to_fetch"], last - 99);
    assert_eq!(world.bed.count("ops.filters").await + world.bed.count("ops.jobs").await, 0);

    let report = world.backfill(&["--slots", &slots, "--json"]).await.ok().json();
    assert_eq!(report["inserted"], world.all_in(100..=last).len());
    world.assert_holds(world.all_in(100..=last)).await;
    let coverage = world.bed.slotkeep(&["coverage", "--slots", &slots, "--json"]).await.ok().json();
    assert_eq!(coverage["filters"][0]["covered"], json!([[100, last]]));
    let wider = world.bed.slotkeep(&["coverage", "--slots", "95..120"]).await;
    assert!(wider.code == Some(1) && wider.stdout.contains("Not covered: 95..99"), "{wider:?}");

    let fetched = world.node.calls_to(Method::GetBlock).len();
    world.backfill(&["--slots", &slots]).await.ok();
    assert_eq!(world.node.calls_to(Method::GetBlock).len(), fetched);
}

#[tokio::test]
async fn a_refused_or_unreadable_block_is_a_gap_and_never_a_skip_until_another_endpoint_has_it() {
    let world = World::new(90..=140).await;
    let [too_new, garbled, withheld] = [105, 115, 125].map(|slot| world.inner_slot(slot));
    let block = |slot| Scope::call(Method::GetBlock).slots(slot..=slot);
    let victim = world.all_in(garbled..=garbled)[0];
    let garble = move |transaction: &mut slotkeep_simchain::Transaction| {
        if transaction.signature() == victim {
            transaction.meta.as_mut().unwrap().pre_balances.clear();
        }
    };
    world.node.inject(Fault::Error(-32015), block(too_new));
    world.node.inject(Fault::Edit(Edit::With(std::sync::Arc::new(garble))), block(garbled));
    world.node.inject(Fault::Error(-32007), block(withheld));

    world.backfill(&["--slots", "100..135"]).await.failed_with("newer version").failed_with("reply_invalid");
    assert_eq!(
        world.gaps().await,
        [too_new, garbled, withheld].map(|slot| format!("{slot}..{slot} unavailable"))
    );
    let lost = [world.all_in(too_new..=too_new), vec![victim], world.all_in(withheld..=withheld)].concat();
    world.assert_holds(world.all_in(100..=135).into_iter().filter(|it| !lost.contains(it)).collect()).await;
    assert_eq!(world.bed.slotkeep(&["status", "--json"]).await.ok().json()["gap_slots"], 3);

    world.node.heal();
    world.node.inject(Fault::WrongEncoding, Scope::call(Method::GetBlock));
    let honest = world.other_node();
    world.backfill(&["--slots", "100..135", "--rpc", &honest.rpc_url()]).await.ok();
    world.assert_holds(world.all_in(100..=135)).await;
    world.bed.slotkeep(&["coverage"]).await.ok();
}

#[tokio::test]
async fn pruned_slots_stay_a_gap_at_little_cost_until_an_archive_is_given() {
    let world = World::new(1_000_000..=1_000_060).await;
    let oldest = world.inner_slot(1_000_030);
    world.node.configure(|settings| settings.first_available_slot = oldest);

    world.backfill(&["--slots", "5..1000050"]).await.failed_with("older than its history");
    world.assert_holds(world.all_in(oldest..=1_000_050)).await;
    assert_eq!(world.gaps().await, [format!("5..{} unavailable", oldest - 1)]);
    assert!(world.node.calls().len() < 1500, "{} calls", world.node.calls().len());

    world.bed.slotkeep(&["jobs", "cancel", "1"]).await.ok();
    assert!(world.gaps().await.is_empty());
    let archive = world.other_node();
    world.backfill(&["--slots", "1000005..1000050", "--archive-rpc", &archive.rpc_url()]).await.ok();
    world.assert_holds(world.all_in(1_000_005..=1_000_050)).await;
}

#[tokio::test]
async fn an_interrupted_or_killed_backfill_continues_with_what_it_had_not_claimed() {
    let world = World::new(90..=210).await;
    let args = ["--slots", "100..200"];
    let stuck = world.inner_slot(150);
    world
        .node
        .inject(Fault::Delay(Duration::from_secs(600)), Scope::call(Method::GetBlock).slots(stuck..=stuck));

    let running = Running::spawn(&mut world.backfill_command(&args));
    // One slot of each of the other passes, which end in any order.
    for slot in [100, 136, 200] {
        eventually("the slot is covered", async || world.is_covered(slot).await).await;
    }
    running.signal(Signal::INT);
    running.wait().await.failed_with("job 1 is interrupted");
    assert_eq!(world.bed.slotkeep(&["jobs", "--json"]).await.ok().json()[0]["state"], "interrupted");
    assert_eq!(world.gaps().await, ["137..168 awaiting_backfill"]);

    let asked =
        || world.node.calls_to(Method::GetBlock).iter().filter(|call| call.slot == Some(stuck)).count();
    let before = asked();
    let running = Running::spawn(&mut world.backfill_command(&args));
    eventually("the stuck block is asked for again", async || asked() > before).await;
    running.kill().await;

    world.node.heal();
    assert!(world.backfill(&args).await.ok().stderr.contains("Continuing job 1"));
    world.assert_holds(world.all_in(100..=200)).await;
    assert_eq!(world.bed.count("raw.observations").await, world.bed.count("raw.transactions").await);
    let early = world
        .node
        .calls_to(Method::GetBlock)
        .into_iter()
        .filter(|call| call.slot == Some(world.busy_slot(110)));
    assert_eq!(early.count(), 1);
}

#[tokio::test]
async fn a_request_that_cannot_be_met_is_refused_with_its_cause() {
    let world = World::new(90..=110).await;
    world.backfill(&["--slots", "100..999"]).await.failed_with("past the chain's tip");
    world.backfill(&["--slots", "105..100"]).await.failed_with("write 100..105");
    world.backfill(&["--slots", "100..105", "--since", "soon"]).await.failed_with("2026-12-01");
    world.backfill(&["--slots", "100..105", "--since", "2999-01-01"]).await.failed_with("no slot");
    world.node.configure(|settings| settings.first_available_slot = 95);
    let address = slotkeep_simchain::addresses::COMMON_PROGRAM.to_string();
    world.backfill(&["--address", &address, "--since", "2001-01-01"]).await.failed_with("oldest block");
    world.bed.slotkeep(&["backfill", "--slots", "100..105"]).await.failed_with("--rpc URL");
    world.node.configure(|settings| settings.genesis_hash = slotkeep_simchain::GENESIS_HASH.into());
    world.backfill(&["--slots", "100..105"]).await.failed_with("network_mismatch");
    assert_eq!(world.bed.count("raw.transactions").await + world.bed.count("ops.filters").await, 0);
}
