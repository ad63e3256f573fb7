//! `getSignaturesForAddress` as real servers answer it.

use slotkeep_simchain::{
    Address, Fault, Method, Scope,
    addresses::{COMMON_PROGRAM, RARE_PROGRAM, SYSTEM_PROGRAM},
};

use super::World;

fn select_listings() -> Scope {
    Scope::call(Method::GetSignaturesForAddress)
}

/// Each fault gets slots of its own in one store, far below the tip.
#[tokio::test]
async fn one_endpoint_gives_every_transaction_however_it_pages() {
    let world = World::new(0..=400).await;
    let faults = [
        (Fault::OwnCursorsOnly, select_listings()),
        (Fault::ClampLimit(20), select_listings()),
        (Fault::ClampLimit(2), select_listings().times(3)),
        (Fault::EmptyList, select_listings().times(2)),
        (Fault::ReverseEpochs(16), select_listings()),
        (Fault::IndexFrom(300), select_listings()),
        (Fault::IndexAddressFrom { address: COMMON_PROGRAM, slot: u64::MAX }, select_listings()),
    ];
    for (first, (fault, scope)) in (0..).step_by(30).zip(faults) {
        world.node.inject(fault, scope);
        let slots = format!("{first}..{}", first + 29);
        world.backfill(&["--address", &COMMON_PROGRAM.to_string(), "--slots", &slots]).await.ok();
        assert!(world.node.faults_struck() > 0);
        world.assert_holds(world.naming(COMMON_PROGRAM, 0..=first + 29)).await;
        world.node.heal();
    }
}

#[tokio::test]
async fn a_built_in_program_is_read_by_block() {
    let world = World::new(90..=130).await;
    world.node.inject(Fault::IndexAddressFrom { address: SYSTEM_PROGRAM, slot: 118 }, select_listings());
    world.backfill(&["--address", &SYSTEM_PROGRAM.to_string(), "--slots", "100..120"]).await.ok();
    world.assert_holds(world.naming(SYSTEM_PROGRAM, 100..=120)).await;
    assert!(world.node.calls_to(Method::GetSignaturesForAddress).is_empty());
}

#[tokio::test]
async fn a_long_range_below_a_shallow_index_is_a_gap_until_another_endpoint_lists_it() {
    let world = World::new(0..=20).await;
    // Almost empty blocks, so that the range is long and cheap.
    let sparse = slotkeep_simchain::Traffic { transactions_per_block: 1, ..world.traffic };
    world.chain.publish_all(sparse.blocks(21..=1500));
    world.node.inject(Fault::IndexFrom(1400), select_listings());
    let args = ["--address", &RARE_PROGRAM.to_string()];

    world.backfill(&args).await.failed_with("address index does not reach back");
    let covered_from: u64 =
        world.bed.rows("SELECT lower(covered) FROM ops.coverage WHERE votes").await[0].parse().unwrap();
    assert!((1399..1450).contains(&covered_from), "{covered_from}");
    assert!(World::count_full_blocks(&world.node) < 60);

    let deep = world.other_node();
    world.backfill(&[&args[..], &["--archive-rpc", &deep.rpc_url()]].concat()).await.ok();
    world.assert_holds(world.naming(RARE_PROGRAM, 0..=1500)).await;
}

#[tokio::test]
async fn a_second_endpoint_finds_what_a_listing_omits_and_sets_the_basis() {
    let world = World::new(90..=300).await;
    let (second, address) = (world.other_node(), COMMON_PROGRAM.to_string());
    let backfill = async |more: &[&str]| {
        world.backfill(&[&["--address", &address, "--rpc", &second.rpc_url()], more].concat()).await.ok();
    };
    backfill(&["--slots", "100..109", "--cross-check", "false"]).await;
    assert!(second.calls_to(Method::GetSignaturesForAddress).is_empty());
    backfill(&["--slots", "110..119"]).await;
    assert_eq!(world.list_covered_ranges().await, ["100..109 single_source", "110..119 cross_checked"]);
    let bases = "SELECT single_source, cross_checked, verified FROM ops.coverage";
    assert_eq!(world.bed.rows(bases).await, ["{[100,110)}|{[110,120)}|{}"]);
    assert!(world.bed.slotkeep(&["coverage"]).await.ok().stdout.contains("cross_checked"));

    // The first endpoint's index has a hole, which nothing that it says shows.
    let (holed, slot) = (
        slotkeep_simchain::Chain::new(),
        world.chain.find(&world.naming(COMMON_PROGRAM, 125..=129)[0]).unwrap().0.slot,
    );
    holed.publish_all(world.traffic.blocks(90..=300).map(|mut block| {
        block.transactions.retain(|_| block.slot != slot);
        block
    }));
    let first = slotkeep_simchain::Node::start(&holed, Default::default()).unwrap();
    let endpoints = ["--rpc", &first.rpc_url(), "--rpc", &second.rpc_url()];
    world
        .bed
        .slotkeep(&[&["backfill", "--address", &address, "--slots", "120..130"], &endpoints[..]].concat())
        .await
        .ok();
    world.assert_holds(world.naming(COMMON_PROGRAM, 100..=130)).await;
    assert!(world.list_covered_ranges().await.contains(&format!("{slot}..{slot} single_source")));
}

#[tokio::test]
async fn force_fetches_a_covered_range_again_and_reports_what_it_added() {
    let world = World::new(90..=300).await;
    let address = COMMON_PROGRAM.to_string();
    // Claims with nothing behind them, for the address and for a wider filter.
    let claim = "true, '{[100,120]}', '{[100,120]}'";
    let insert = format!(
        "INSERT INTO ops.filters (address, votes, wanted, listed) VALUES ('{address}', {claim}), (NULL, {claim})"
    );
    world.bed.execute(&insert).await;
    let args = ["--address", &address, "--slots", "100..120"];
    assert_eq!(world.backfill(&[&args[..], &["--json"]].concat()).await.ok().json()["inserted"], 0);

    let (forced, expected) = ([&args[..], &["--force"]].concat(), world.naming(COMMON_PROGRAM, 100..=120));
    let report = world.backfill(&forced).await;
    assert!(report.ok().stdout.contains(&format!("added {} transactions", expected.len())), "{report:?}");
    world.assert_holds(expected).await;

    let counts = || {
        [Method::GetSignaturesForAddress, Method::GetTransaction]
            .map(|method| world.node.calls_to(method).len())
    };
    let before = counts();
    assert!(world.backfill(&forced).await.ok().stdout.contains("added 0 transactions"));
    assert!(counts()[0] > before[0] && counts()[1] == before[1]);

    world.node.configure(|settings| settings.first_available_slot = 110);
    world.backfill(&forced).await.failed_with("would withdraw the coverage");
    world.bed.slotkeep(&["coverage"]).await.ok();
}

#[tokio::test]
async fn an_address_with_no_transactions_is_covered_with_a_warning() {
    let world = World::new(0..=60).await;
    let unused = Address::numbered(1_000_000_000).to_string();
    assert!(world.backfill(&["--address", &unused]).await.ok().stderr.contains("has no transactions"));
    assert!(World::count_full_blocks(&world.node) < 10);
    let running = world.bed.run(&["--rpc", &world.node.rpc_url(), "--address", &unused]).await;
    running.wait_for_log("has no transactions").await;
}

#[tokio::test]
async fn a_failing_block_list_does_not_move_the_bounds_of_a_time() {
    let world = World::new(90..=300).await;
    let time = world.chain.block(world.busy_slot(280)).unwrap().block_time.unwrap();
    let args = ["--all", "--since", &jiff::Timestamp::from_second(time).unwrap().to_string()];
    world.node.inject(Fault::EmptyList, Scope::calls().slots(0..=250));
    world.backfill(&args).await.failed_with("storage is failing");

    world.node.heal();
    world.node.inject(Fault::EmptyList, Scope::call(Method::GetBlocksWithLimit));
    world.backfill(&args).await.ok();
    let first = world.chain.blocks(..).iter().find(|block| block.block_time >= Some(time)).unwrap().slot;
    world.assert_holds(world.all_in(first..=300)).await;
}

#[tokio::test]
async fn repair_stops_listing_while_its_transactions_are_not_fetched() {
    let world = World::new(90..=100).await;
    let address = COMMON_PROGRAM.to_string();
    let mut template = world.chain.block(world.busy_slot(95)).unwrap().transactions[0].clone();
    (template.meta, template.message.account_keys[0]) = (None, COMMON_PROGRAM);
    // Listed only, so they need no valid signatures.
    world.chain.publish_all((101..=300).map(|slot| {
        let copy = |number| slotkeep_simchain::Transaction {
            signatures: vec![template.signature().phantom(slot * 1000 + number)],
            ..template.clone()
        };
        slotkeep_simchain::Block::new(slot, slot - 1, (0..100).map(copy).collect())
    }));
    world.node.inject(Fault::Never, Scope::call(Method::GetTransaction));
    let gap = format!(
        "INSERT INTO ops.filters (address, votes, live_from, wanted) VALUES ('{address}', false, 101, '{{[101,300]}}')"
    );
    world.bed.execute(&gap).await;
    let args = ["--rpc", &world.node.rpc_url(), "--poll", "false", "--block-threshold", "1000000"];
    let _running = world.bed.run(&args).await;

    world.bed.wait_for_count("ops.filters WHERE listed @> 300::bigint", 1).await;
    let pages = World::count_listing_pages(&world.node);
    // Several turns of the repair loop, in which an unbounded one would list the remaining 15,000.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    assert_eq!(World::count_listing_pages(&world.node), pages);
    assert!((5000..=6000).contains(&world.bed.count("ops.hydration_tasks").await));
}

#[tokio::test]
async fn slots_that_the_node_prunes_after_its_index_was_probed_stay_a_gap() {
    let world = World::new(0..=20).await;
    let sparse = slotkeep_simchain::Traffic { transactions_per_block: 1, ..world.traffic };
    world.chain.publish_all(sparse.blocks(21..=800));
    let _services =
        world.bed.run(&["--rpc", &format!("node={}", world.node.rpc_url()), "--poll", "false"]).await;
    let run_job = async |address: Address, ending: &str| {
        let args = ["backfill", "--endpoint", "node", "--slots", "0..100", "--address", &address.to_string()];
        world.bed.slotkeep(&args).await.ok();
        world.bed.wait_for_count(ending, 1).await;
    };
    run_job(Address::numbered(1_000_000_000), "ops.jobs WHERE ending = 'finished'").await;

    let oldest = world.inner_slot(50);
    world.node.configure(|settings| settings.first_available_slot = oldest);
    run_job(COMMON_PROGRAM, "(SELECT FROM ops.deferrals LIMIT 1) failed").await;
    let claimed_from = format!("SELECT lower(listed) FROM ops.filters WHERE address = '{COMMON_PROGRAM}'");
    assert_eq!(world.bed.rows(&claimed_from).await, [oldest.to_string()]);
}

#[tokio::test]
async fn a_transaction_that_only_a_forked_endpoint_lists_is_not_stored() {
    let world = World::new(90..=300).await;
    let slot = (110..)
        .map(|slot| world.inner_slot(slot))
        .find(|slot| world.naming(RARE_PROGRAM, *slot..=*slot).is_empty())
        .unwrap();
    let foreign = world
        .chain
        .find(&world.naming(RARE_PROGRAM, 200..=300)[0])
        .map(|(block, index)| block.transactions[index].clone());
    let mut block = world.traffic.block(slot).unwrap();
    block.transactions.extend(foreign);
    block.blockhash = slotkeep_simchain::Hash::numbered(7);
    let fork = slotkeep_simchain::Chain::new();
    fork.publish_all(world.traffic.blocks(90..=300));
    fork.publish(block);
    let forked = slotkeep_simchain::Node::start(&fork, Default::default()).unwrap();

    let endpoints = ["--rpc", &forked.rpc_url(), "--rpc", &world.node.rpc_url()];
    let request = ["backfill", "--address", &RARE_PROGRAM.to_string(), "--slots", "100..150"];
    world.bed.slotkeep(&[&request[..], &endpoints].concat()).await.ok();
    world.assert_holds(world.naming(RARE_PROGRAM, 100..=150)).await;
}
