//! Hosted NATS: limits on consumers, and a leaf node whose hub has the streams.

use super::{import, own_nats::OwnNats};
use crate::harness::{Bed, Finished};

#[tokio::test]
async fn an_account_may_limit_pending_acknowledgements() {
    let bed = Bed::new().await;
    let settings =
        "accounts { hosted { users: [{ user: a, password: b }], jetstream { max_ack_pending: 100 } } }";
    let nats = OwnNats::start(&bed, settings).await;
    Finished::of(import(&bed).env("NATS_URL", format!("nats://a:b@{}", nats.address))).await.ok();
    assert_eq!(bed.count("core.transactions").await, 4);
}

#[tokio::test]
async fn a_leaf_node_without_jetstream_uses_that_of_its_hub() {
    let bed = Bed::new().await;
    let hub = OwnNats::start(&bed, "leafnodes { listen: \"127.0.0.1:-1\" }").await;
    let leaf = OwnNats::start_leaf_node(&bed, &hub).await;
    let run_on_leaf = async |mut command: tokio::process::Command| {
        Finished::of(command.env("NATS_URL", format!("nats://{}", leaf.address))).await
    };
    run_on_leaf(import(&bed)).await.ok();
    assert_eq!(bed.count("core.transactions").await, 4);
    run_on_leaf(bed.command(&["doctor"])).await.ok();
}
