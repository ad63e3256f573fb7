//! `getBlock` and `getTransaction` as faulty servers answer them.

use std::time::Duration;

use slotkeep_simchain::{Block, Edit, Fault, Method, Scope, addresses::LOADED_ADDRESS};

use super::World;

fn select_block(slot: u64) -> Scope {
    Scope::call(Method::GetBlock).slots(slot..=slot)
}

#[tokio::test]
async fn blocks_chain_by_hash_whatever_their_parent_slot_says_and_their_headers_are_stored() {
    let world = World::new(90..=140).await;
    world.node.inject(Fault::WrongParent(-3), Scope::call(Method::GetBlock).slots(101..=115));
    world.node.inject(Fault::WrongParent(1), Scope::call(Method::GetBlock).slots(116..=130));
    world.backfill(&["--slots", "100..130"]).await.ok();
    world.assert_holds(world.all_in(100..=130)).await;

    let headers = "SELECT slot, parent_slot, blockhash, previous_blockhash, block_height, extract(epoch FROM block_time)::bigint,
                          transaction_count, address, lamports, post_balance, reward_type
                   FROM raw.slots JOIN raw.block_rewards USING (slot) WHERE slot > 101 ORDER BY slot";
    let describe = |block: &Block| {
        let Block { slot, parent_slot, blockhash, previous_blockhash, .. } = block;
        let (height, time, reward) =
            (block.block_height.unwrap(), block.block_time.unwrap(), &block.rewards[0]);
        let (count, address, lamports, balance) =
            (block.transactions.len(), reward.pubkey, reward.lamports, reward.post_balance);
        format!(
            "{slot}|{parent_slot}|{blockhash}|{previous_blockhash}|{height}|{time}|{count}|{address}|{lamports}|{balance}|Fee"
        )
    };
    let expected: Vec<_> = world.chain.blocks(102..=130).iter().map(|block| describe(block)).collect();
    assert_eq!(world.bed.rows(headers).await, expected);
}

#[tokio::test]
async fn a_fork_an_emptied_block_and_a_forgery_are_gaps_until_another_endpoint_is_given() {
    let world = World::new(90..=140).await;
    let [forked, emptied, forged] = [100, 112, 122].map(|slot| world.inner_slot(slot));
    world.node.inject(Fault::ForkFrom(forked), select_block(forked));
    world.node.inject(Fault::OmitTransactions(usize::MAX), select_block(emptied));
    world.node.inject(Fault::Edit(Edit::Tamper), select_block(forged));
    let slots = format!("{forked}..130");

    let report = world.backfill(&["--slots", &slots]).await;
    report.failed_with("another fork").failed_with("was paid fees").failed_with("does not verify");
    assert_eq!(
        world.gaps().await,
        [forked, emptied, forged].map(|slot| format!("{slot}..{slot} unavailable"))
    );
    let lost = [forked, emptied, forged].map(|slot| world.all_in(slot..=slot)).concat();
    world
        .assert_holds(world.all_in(forked..=130).into_iter().filter(|it| !lost.contains(it)).collect())
        .await;

    let second = world.other_node();
    world.backfill(&["--slots", &slots, "--rpc", &second.rpc_url()]).await.ok();
    world.assert_holds(world.all_in(forked..=130)).await;
    world.assert_stored_as_on_chain().await;
}

#[tokio::test]
async fn a_second_endpoint_corrects_a_missing_transaction_and_a_long_fork_on_either_side() {
    for is_first_faulty in [true, false] {
        let world = World::new(90..=150).await;
        let second = world.other_node();
        let faulty = if is_first_faulty { &world.node } else { &second };
        faulty.inject(Fault::OmitTransactions(1), select_block(world.busy_slot(105)));
        // It reaches past the end of the range.
        faulty.inject(Fault::ForkFrom(125), Scope::call(Method::GetBlock).slots(125..=135));

        world.backfill(&["--slots", "100..130", "--rpc", &second.rpc_url()]).await.ok();
        world.assert_holds(world.all_in(100..=130)).await;
        world.assert_stored_as_on_chain().await;
        let ranges = world.list_covered_ranges().await;
        assert!(
            ranges[0].ends_with("cross_checked") && ranges.last().unwrap().ends_with("130 single_source"),
            "{ranges:?}"
        );
    }
}

#[tokio::test]
async fn an_incomplete_document_is_asked_of_every_other_endpoint_and_else_reported() {
    let world = World::new(90..=300).await;
    let (second, third) = (world.other_node(), world.other_node());
    world.node.inject(Fault::Edit(Edit::StripLoadedAddresses), Scope::calls());
    second.inject(Fault::Edit(Edit::StripMeta), Scope::calls());
    let others = ["--rpc", &second.rpc_url(), "--rpc", &third.rpc_url()];
    let address = LOADED_ADDRESS.to_string();
    world.backfill(&[&others[..], &["--slots", "100..105"]].concat()).await.ok();
    world.backfill(&[&others[..], &["--slots", "106..130", "--address", &address]].concat()).await.ok();
    world.assert_holds([world.all_in(100..=105), world.naming(LOADED_ADDRESS, 106..=130)].concat()).await;
    world.assert_stored_as_on_chain().await;

    let slot = world.busy_slot(140);
    let (slots, signatures) = (format!("{slot}..{slot}"), world.all_in(slot..=slot));
    let args = ["backfill", "--rpc", &second.rpc_url(), "--slots", &slots];
    assert!(world.bed.slotkeep(&args).await.ok().stderr.contains("incomplete"));
    for command in [&["coverage"][..], &["status"], &["why", &signatures[0].to_string()]] {
        assert!(world.bed.slotkeep(command).await.ok().stdout.contains("incomplete"), "{command:?}");
    }
    let status = world.bed.slotkeep(&["status", "--json"]).await.ok().json();
    assert_eq!(status["incomplete_documents"]["count"], signatures.len());

    world.bed.slotkeep(&["backfill", "--rpc", &third.rpc_url(), "--slots", &slots, "--force"]).await.ok();
    world.assert_stored_as_on_chain().await;
}

#[tokio::test]
async fn a_forged_answer_to_get_transaction_is_observed_and_never_stored() {
    let world = World::new(90..=110).await;
    let (second, signatures) = (world.other_node(), world.all_in(100..=102));
    world.node.inject(Fault::Edit(Edit::Tamper), Scope::calls());
    world
        .bed
        .write("list.txt", signatures.iter().map(|signature| format!("{signature}\n")).collect::<String>());
    world.backfill(&["--signatures", "list.txt", "--archive-rpc", &second.rpc_url()]).await.ok();
    let count = i64::try_from(signatures.len()).unwrap();
    assert_eq!(
        world.bed.count("raw.observations WHERE error_code = 'hydration.signature_mismatch'").await,
        count
    );
    world.assert_holds(signatures).await;
    world.bed.slotkeep(&["verify"]).await.ok();
}

#[tokio::test]
async fn a_slot_with_an_open_conflict_is_a_gap_until_it_is_resolved() {
    let world = World::new(90..=120).await;
    let slot = world.busy_slot(105);
    let mut block = world.traffic.block(slot).unwrap();
    block.transactions.iter_mut().for_each(|transaction| Edit::RaiseFee.apply(transaction));
    world.bed.import_blocks(&[block]).await;

    world.backfill(&["--slots", "100..110"]).await.failed_with("slotkeep conflicts");
    assert_eq!(world.gaps().await, [format!("{slot}..{slot} conflict")]);
    assert!(!world.is_covered(slot).await);
    world.bed.slotkeep(&["conflicts", "resolve", "--all", "--take"]).await.ok();
    world.bed.slotkeep(&["coverage", "--slots", "100..110"]).await.ok();
}

#[tokio::test]
async fn blocks_in_flight_grow_with_latency_and_the_estimate_counts_it() {
    let world = World::new(0..=200).await;
    let latency = Duration::from_millis(500);
    world.node.inject(Fault::Delay(latency), Scope::call(Method::GetBlock));
    let estimate = world.backfill(&["--slots", "0..190", "--dry-run", "--json"]).await.ok().json();
    assert!(
        estimate["latency_ms"].as_u64().unwrap() >= 500
            && estimate["calls_per_second"].as_u64().unwrap() <= 256,
        "{estimate}"
    );

    world.backfill(&["--slots", "0..190"]).await.ok();
    world.assert_holds(world.all_in(0..=190)).await;
    let calls = world.node.calls_to(Method::GetBlock);
    let count_in_flight = |at| calls.iter().filter(|call| call.at <= at && at < call.at + latency).count();
    assert!(calls.iter().map(|call| count_in_flight(call.at)).max() > Some(20));
}
