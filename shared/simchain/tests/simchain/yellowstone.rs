use std::collections::HashMap;
use std::time::Duration;

use futures::{SinkExt, Stream, StreamExt};
use slotkeep_simchain::addresses::{COMMON_PROGRAM, INNER_PROGRAM, LOADED_ADDRESS};
use slotkeep_simchain::{Break, Edit, Fault, Node, Prepared, Replay, Scope, Settings, Spool, Tls, Update};
use tonic::transport::{Certificate, ClientTlsConfig};
use tonic::{Code, Status};
use yellowstone_grpc_client::GeyserGrpcClient;
use yellowstone_grpc_proto::geyser::subscribe_update::UpdateOneof;
use yellowstone_grpc_proto::geyser::{
    CommitmentLevel, SubscribeRequest, SubscribeRequestFilterTransactions as Filter, SubscribeRequestPing,
    SubscribeUpdate,
};

use crate::clients::{in_time, node_with, stays_pending, traffic};

trait Updates: Stream<Item = Result<SubscribeUpdate, Status>> + Unpin {}
impl<S: Stream<Item = Result<SubscribeUpdate, Status>> + Unpin> Updates for S {}

fn all<F: Default>() -> HashMap<String, F> {
    [("all".into(), F::default())].into()
}

fn metas() -> SubscribeRequest {
    SubscribeRequest {
        blocks_meta: all(),
        commitment: Some(CommitmentLevel::Confirmed.into()),
        ..Default::default()
    }
}

fn transactions_from(slot: u64) -> SubscribeRequest {
    SubscribeRequest { transactions: all(), from_slot: Some(slot), ..metas() }
}

async fn connect(node: &Node) -> GeyserGrpcClient {
    GeyserGrpcClient::build_from_shared(node.grpc_url()).unwrap().connect().await.unwrap()
}

async fn subscribe(node: &Node, request: SubscribeRequest) -> impl Updates + use<> {
    connect(node).await.subscribe_with_request(Some(request)).await.unwrap().1
}

async fn next(updates: &mut impl Updates) -> SubscribeUpdate {
    in_time(updates.next()).await.unwrap().unwrap()
}

async fn error(updates: &mut impl Updates) -> Status {
    in_time(updates.next()).await.unwrap().unwrap_err()
}

/// The next `count` updates, each as a word and its slot.
async fn outline(updates: &mut impl Updates, count: usize) -> Vec<String> {
    let mut words = Vec::new();
    for _ in 0..count {
        words.push(match next(updates).await.update_oneof.unwrap() {
            UpdateOneof::Transaction(update) => format!("transaction {}", update.slot),
            UpdateOneof::TransactionStatus(update) => format!("status {}", update.slot),
            UpdateOneof::Block(update) => format!("block {}", update.slot),
            UpdateOneof::BlockMeta(update) => format!("meta {}", update.slot),
            UpdateOneof::Slot(update) => format!("{:?} {}", update.status(), update.slot),
            UpdateOneof::Ping(_) => "ping".into(),
            UpdateOneof::Pong(pong) => format!("pong {}", pong.id),
            other => panic!("{other:?}"),
        });
    }
    words
}

#[tokio::test]
async fn a_slots_updates_come_in_the_documented_order_in_replay_and_live() {
    let (chain, node) = node_with([7], Settings::default());
    let mut updates =
        subscribe(&node, SubscribeRequest { blocks: all(), slots: all(), ..transactions_from(7) }).await;
    node.wait_for_subscriptions(1).await.unwrap();
    chain.publish_all(traffic().blocks([8]));
    for slot in [7, 8] {
        let mut words = outline(&mut updates, 25).await;
        words.dedup();
        let order = ["SlotProcessed", "transaction", "block", "meta", "SlotConfirmed", "SlotFinalized"];
        assert_eq!(words, order.map(|word| format!("{word} {slot}")));
    }
    drop(updates);
    node.wait_for_open_subscriptions(0).await.unwrap();
}

#[tokio::test]
async fn an_update_names_exactly_the_filters_that_match() {
    let (chain, node) = node_with(1..=5, Settings::default());
    let names =
        |addresses: &[slotkeep_simchain::Address]| addresses.iter().map(ToString::to_string).collect();
    let filters = [
        ("both", Filter { account_required: names(&[COMMON_PROGRAM, INNER_PROGRAM]), ..Filter::default() }),
        ("failed", Filter { failed: Some(true), ..Filter::default() }),
        ("loaded", Filter { account_include: names(&[LOADED_ADDRESS]), ..Filter::default() }),
        (
            "other",
            Filter { vote: Some(false), account_exclude: names(&[COMMON_PROGRAM]), ..Filter::default() },
        ),
    ];
    let transactions = filters.iter().map(|(name, filter)| (name.to_string(), filter.clone())).collect();
    let request = SubscribeRequest { transactions, from_slot: Some(1), ..Default::default() };
    let mut updates = subscribe(&node, request).await;
    for block in chain.blocks(..) {
        for (index, transaction) in block.transactions.iter().enumerate() {
            let matches = [
                transaction.mentions(&COMMON_PROGRAM) && transaction.mentions(&INNER_PROGRAM),
                transaction.failure().is_some(),
                transaction.mentions(&LOADED_ADDRESS),
                !transaction.is_vote() && !transaction.mentions(&COMMON_PROGRAM),
            ];
            let expected: Vec<_> =
                filters.iter().zip(matches).filter(|(_, hit)| *hit).map(|(named, _)| named.0).collect();
            if !expected.is_empty() {
                let update = next(&mut updates).await;
                assert!(update.filters == expected && update.created_at.is_some());
                let Some(UpdateOneof::Transaction(update)) = update.update_oneof else { panic!() };
                assert_eq!(
                    (update.slot, update.transaction),
                    (block.slot, Some(transaction.to_protobuf(index)))
                );
            }
        }
    }
}

#[tokio::test]
async fn spilled_blocks_stream_the_same_transactions() {
    let (chain, node) = node_with([], Settings::default());
    let spool = Spool::new_in(std::env::temp_dir()).unwrap();
    let spill = |block| Prepared::from(block).with_yellowstone().spill(&spool).unwrap();
    chain.publish_all(traffic().blocks(1..=2).map(spill));
    let mut updates = subscribe(&node, transactions_from(2)).await;
    for index in 0..20 {
        let Some(UpdateOneof::Transaction(update)) = next(&mut updates).await.update_oneof else { panic!() };
        assert_eq!(update.transaction, Some(traffic().transaction(2, index).to_protobuf(index)));
    }
    let Some(UpdateOneof::BlockMeta(meta)) = next(&mut updates).await.update_oneof else { panic!() };
    assert_eq!(meta.executed_transaction_count, 20);
}

#[tokio::test]
async fn a_ping_leaves_the_filters_alone_and_any_other_request_replaces_them() {
    let (chain, node) = node_with([], Settings::default());
    let (mut requests, mut updates) =
        connect(&node).await.subscribe_with_request(Some(metas())).await.unwrap();
    let statuses = SubscribeRequest { transactions_status: all(), ..Default::default() };
    requests
        .send(SubscribeRequest { ping: Some(SubscribeRequestPing { id: 4 }), ..statuses.clone() })
        .await
        .unwrap();
    assert_eq!(outline(&mut updates, 1).await, ["pong 4"]);
    chain.publish_all(traffic().blocks([1]));
    assert_eq!(outline(&mut updates, 1).await, ["meta 1"]);
    requests.send(statuses).await.unwrap();
    node.wait_for_subscriptions(2).await.unwrap();
    chain.publish_all(traffic().blocks([2]));
    assert_eq!(outline(&mut updates, 20).await, ["status 2"; 20]);
    assert_eq!((node.open_subscriptions(), node.subscribe_requests().len()), (1, 3));
}

#[tokio::test]
async fn replay_can_be_expired_disabled_or_empty() {
    let (chain, node) = node_with(1..=5, Settings { replay: Replay::Window(2), ..Settings::default() });
    assert_eq!(connect(&node).await.subscribe_replay_info().await.unwrap().first_available, Some(3));
    assert_eq!(error(&mut subscribe(&node, transactions_from(2)).await).await.code(), Code::OutOfRange);

    node.configure(|settings| settings.replay = Replay::Disabled);
    let refusal = error(&mut subscribe(&node, transactions_from(5)).await).await;
    assert_eq!((refusal.code(), refusal.message()), (Code::Internal, "from_slot is not supported"));

    node.configure(|settings| (settings.replay, settings.block_meta_first) = (Replay::Empty, true));
    let mut updates = subscribe(&node, transactions_from(2)).await;
    node.wait_for_subscriptions(1).await.unwrap();
    chain.publish_all(traffic().blocks([6]));
    assert_eq!(outline(&mut updates, 2).await, ["meta 6", "transaction 6"]);
}

#[tokio::test]
async fn each_break_comes_exactly_where_it_was_asked_for() {
    let (_chain, node) = node_with([1], Settings::default());
    for how in [Break::Disconnect, Break::End, Break::Lagged, Break::Silence] {
        node.inject(Fault::Break(how), Scope::update(Update::BlockMeta).times(1));
        let mut updates = subscribe(&node, transactions_from(1)).await;
        assert_eq!(outline(&mut updates, 20).await, ["transaction 1"; 20]);
        match how {
            Break::Disconnect => assert_eq!(error(&mut updates).await.code(), Code::Unknown),
            Break::End => assert!(in_time(updates.next()).await.is_none()),
            Break::Lagged => assert!(error(&mut updates).await.message().starts_with("lagged")),
            _ => assert!(stays_pending(updates.next()).await),
        }
    }
    node.wait_for_open_subscriptions(0).await.unwrap();
}

#[tokio::test]
async fn a_stalled_stream_pings_but_sends_no_data() {
    let (_chain, node) =
        node_with([1], Settings { ping_interval: Duration::from_millis(50), ..Settings::default() });
    node.inject(Fault::Break(Break::Stall), Scope::updates());
    assert_eq!(outline(&mut subscribe(&node, transactions_from(1)).await, 5).await, ["ping"; 5]);
}

#[tokio::test]
async fn a_reader_too_far_behind_is_dropped_but_a_replay_is_not() {
    let settings = Settings { max_reader_lag_slots: Some(2), lag_slots: 5, ..Settings::default() };
    let (_chain, node) = node_with(1..=10, settings);
    let mut updates = subscribe(&node, SubscribeRequest { from_slot: Some(1), ..metas() }).await;
    assert_eq!(outline(&mut updates, 5).await[4], "meta 5");
    node.configure(|settings| settings.lag_slots = 0);
    assert!(error(&mut updates).await.message().starts_with("lagged"));
}

#[tokio::test]
async fn a_relay_can_omit_a_block_and_send_a_message_past_the_decode_limit() {
    let (_chain, node) = node_with(1..=3, Settings::default());
    node.inject(Fault::Omit, Scope::updates().slots(1..=1));
    node.inject(
        Fault::Edit(Edit::PadLogs(5 << 20)),
        Scope::update(Update::Transaction).slots(2..=2).after(1),
    );
    let mut updates = subscribe(&node, transactions_from(1)).await;
    assert_eq!(outline(&mut updates, 1).await, ["transaction 2"]);
    assert_eq!(error(&mut updates).await.code(), Code::OutOfRange);
}

#[tokio::test]
async fn calls_over_tls_need_the_token() {
    let tls = Tls::generate().unwrap();
    let trust = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(tls.ca_pem()));
    let (_chain, node) =
        node_with([3], Settings { tls: Some(tls), token: Some("marker".into()), ..Settings::default() });
    let connect = async |token| {
        let builder =
            GeyserGrpcClient::build_from_shared(node.grpc_url()).unwrap().x_token(Some(token)).unwrap();
        builder.tls_config(trust.clone()).unwrap().connect().await.unwrap()
    };
    assert!(connect("other").await.subscribe_with_request(Some(metas())).await.is_err());
    let mut client = connect("marker").await;
    let latest = client.get_latest_blockhash(None).await.unwrap();
    assert!(latest.slot == 3 && client.is_blockhash_valid(latest.blockhash, None).await.unwrap().valid);
}
