//! A NATS cluster of three nodes.

use async_nats::jetstream::{self, stream::Info};
use slotkeep_private_servers::Nats;
use slotkeep_simchain::{Settings, Traffic};

use crate::harness::{Bed, Live, Running, START, connect_to_nats, eventually};

/// `None` while the stream has no leader.
async fn ingress(node: &Nats) -> Option<Info> {
    let jetstream = jetstream::new(connect_to_nats(&node.url()).await);
    let info = jetstream.get_stream("slotkeep_mainnet_ingress").await.ok()?.cached_info().clone();
    info.cluster.as_ref()?.leader.is_some().then_some(info)
}

#[tokio::test]
#[ignore = "needs nats-server 2.12"]
async fn full_streams_outlive_the_loss_of_their_leader() {
    let bed = Bed::new().await;
    let is_compatible = connect_to_nats(&bed.nats.url()).await.is_server_compatible(2, 12, 0);
    assert!(is_compatible, "a cluster needs nats-server 2.12: name one in SLOTKEEP_NATS_SERVER");
    let mut nodes = Nats::start_cluster(&bed.dir.path().join("cluster"), 3).await.unwrap();
    let urls = nodes.iter().map(Nats::url).collect::<Vec<_>>().join(",");
    let run = async |args: &[&str]| {
        let mut command = bed.command(&["run", "--stream-replicas", "3", "--stream-size", "4MiB"]);
        Running::ready(command.args(args).env("NATS_URL", &urls)).await
    };
    // No RPC endpoint and no replay, so nothing that the bus lost could be fetched again.
    let traffic = Traffic { transactions_per_block: 20, ..Traffic::new(6).unbroken() };
    let live =
        Live::with(traffic, Settings { replay: slotkeep_simchain::Replay::Disabled, ..Settings::default() });
    let signal = run(&["--role", "signal", "--grpc", &live.node.grpc_url()]).await;
    live.subscribed().await;
    live.publish_bulky(START + 1..=START + 20);
    eventually("the stream refuses batches", async || signal.total("signal", "backpressure_waits").await > 0)
        .await;

    let mut full = None;
    eventually("the stream has a leader", async || {
        full = ingress(&nodes[0]).await;
        full.is_some()
    })
    .await;
    let Info { config, state, cluster, .. } = full.unwrap();
    assert!(config.num_replicas == 3 && state.bytes > 3 << 20, "{config:?} {state:?}");
    let mut lost = nodes.remove(cluster.unwrap().leader.unwrap().parse().unwrap());
    lost.kill().await.unwrap();
    live.publish_bulky(START + 21..=START + 25);
    eventually("the other two have all that it had", async || {
        ingress(&nodes[0]).await.is_some_and(|info| info.state.messages >= state.messages)
    })
    .await;

    let storing = run(&["--role", "raw-persist,core-extract"]).await;
    bed.wait_for_exactly(live.signatures()).await;
    assert_eq!(bed.count("raw.observations").await, 20 * 25);
    bed.wait_for_count(&format!("ops.coverage WHERE covered @> int8range({START}, {START} + 25, '(]')"), 1)
        .await;
    signal.stop().await.ok();
    storing.stop().await.ok();
    bed.slotkeep(&["verify"]).await.ok();
}
