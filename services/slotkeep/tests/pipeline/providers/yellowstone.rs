//! Yellowstone servers that limit filters.

use slotkeep_simchain::{
    Address, Fault, FilterLimits, Provider, Scope, Update,
    addresses::{COMMON_PROGRAM, RARE_PROGRAM, TOKEN_PROGRAM},
};

use super::*;
use crate::operator::doctor::assert_check;

fn create_sample_settings() -> Settings {
    Settings {
        filter_limits: FilterLimits::sample_configuration(),
        errors_echo_url: true,
        ..Settings::default()
    }
}

/// A source with one filter, named `programs`.
fn write_source(bed: &Bed, node: &Node, kind: &str, addresses: &[Address]) {
    let addresses: Vec<_> = addresses.iter().map(ToString::to_string).collect();
    let url = node.grpc_url();
    let source = format!(
        "[[source]]\ncode = 'ys'\nkind = '{kind}'\nurl = '{url}'\nfilters.programs.addresses = {addresses:?}"
    );
    bed.write("slotkeep.toml", source);
}

/// Without RPC, so that only the streams deliver and prove slots. The filter's addresses are fee payers of
/// the published blocks and programs, so that each part matches, and some transactions match several parts.
async fn check_split(settings: Settings, kind: &str, address_count: usize, stream_count: usize) {
    let (bed, (chain, node)) = (Bed::new().await, start_node(settings));
    let blocks: Vec<_> =
        Traffic { transactions_per_block: 8, ..create_traffic() }.blocks(101..=112).collect();
    let payers =
        blocks.iter().flat_map(|block| &block.transactions).filter_map(|it| it.keys().next().copied());
    let candidates = [COMMON_PROGRAM, RARE_PROGRAM]
        .into_iter()
        .chain(payers.take(20))
        .chain((50_000..).map(Address::numbered));
    let mut addresses = Vec::new();
    for address in candidates {
        if addresses.len() == address_count {
            break;
        } else if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    write_source(&bed, &node, kind, &addresses);
    let _running = bed.run(&[]).await;
    node.wait_for_open_subscriptions(stream_count).await.unwrap();
    // One stream loses the end of a slot, which the other streams must not prove.
    for update in [Update::BlockMeta, Update::Block] {
        node.inject(Fault::Omit, Scope::update(update).slots(107..=107).times(1));
    }
    chain.publish_all(blocks);

    let expected = chain.signatures(101.., |it| addresses.iter().any(|address| it.mentions(address)));
    let count_covering =
        async |slot: u64| bed.count(&format!("ops.coverage WHERE covered @> {slot}::bigint")).await;
    let filter_count = i64::try_from(address_count).unwrap();
    eventually("the last slot is covered", async || count_covering(112).await == filter_count).await;
    assert_eq!((count_covering(105).await, count_covering(107).await), (filter_count, 0));
    let stored = bed.rows("SELECT signature FROM raw.transactions").await;
    let lost = chain.signatures(107..=107, |_| true);
    assert!(
        expected.iter().all(|signature| lost.contains(signature) || stored.contains(&signature.to_string()))
    );
    assert_eq!(bed.rows("SELECT DISTINCT filter_code FROM raw.observations").await, ["programs"]);
    assert_eq!(bed.count("raw.observations").await, i64::try_from(stored.len()).unwrap());
}

#[tokio::test]
async fn a_filter_is_split_at_200_keys_within_one_stream() {
    check_split(Provider::Chainstack.get_settings(), "yellowstone", 450, 1).await;
}

#[tokio::test]
async fn a_filter_is_split_over_streams_where_each_holds_one_filter_of_10_keys() {
    check_split(create_sample_settings(), "yellowstone", 25, 3).await;
}

#[tokio::test]
async fn the_parts_of_a_split_block_filter_prove_a_slot_only_together() {
    let filter_limits = FilterLimits { max_filters: 2, ..FilterLimits::sample_configuration() };
    check_split(Settings { filter_limits, ..Settings::default() }, "yellowstone-blocks", 25, 2).await;
}

#[tokio::test]
async fn a_server_that_needs_a_condition_streams_everything_but_votes() {
    let (bed, (chain, node)) = (Bed::new().await, start_node(create_sample_settings()));
    let _running = bed.run(&["--grpc", &node.grpc_url()]).await;
    node.wait_for_any_subscription().await.unwrap();
    chain.publish_all(create_traffic().blocks(101..=104));
    bed.wait_for_exactly(chain.signatures(101.., |_| true)).await;
}

#[tokio::test]
async fn a_refusal_that_splitting_cannot_avoid_is_explained() {
    let (bed, (_, node)) = (Bed::new().await, start_node(create_sample_settings()));
    let many: Vec<_> = (0..200).map(Address::numbered).collect();
    for (kind, addresses, cause) in [
        ("yellowstone-blocks", &[][..], "it does not stream all transactions; give --address".into()),
        ("yellowstone", &[TOKEN_PROGRAM][..], format!("it forbids the address {TOKEN_PROGRAM} in filters")),
        ("yellowstone", &many[..], "would need 20 streams".into()),
    ] {
        write_source(&bed, &node, kind, addresses);
        let doctor = bed.slotkeep(&["doctor", "--json", "--timeout=90s"]).await;
        assert_check(&doctor, "source ys stream", "failed", &cause);
        assert!(!doctor.stdout.contains("failed to create filter") && !doctor.stdout.contains("x-token"));
    }
    bed.run(&[]).await.wait_for_log("would need 20 streams").await;
}
