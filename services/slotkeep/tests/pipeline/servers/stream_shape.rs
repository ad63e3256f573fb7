//! The streams' size and replicas: kept, checked at the start, and changed by `migrate`.

use std::net::TcpListener;

use async_nats::jetstream::{self, stream::Info};
use futures::future::join_all;
use slotkeep_bus::Lane;

use super::{assert_refused, import, own_nats::OwnNats};
use crate::harness::{Bed, Finished, eventually};

async fn jetstream(url: &str) -> jetstream::Context {
    let parsed = url::Url::parse(url).unwrap();
    let options = async_nats::ConnectOptions::with_user_and_password(
        parsed.username().into(),
        parsed.password().unwrap_or_default().into(),
    );
    jetstream::new(options.connect(url).await.unwrap())
}

async fn stream(url: &str, lane: Lane) -> Info {
    jetstream(url).await.get_stream(format!("slotkeep_mainnet_{lane}")).await.unwrap().cached_info().clone()
}

#[tokio::test]
async fn a_size_is_kept_by_other_commands_and_changed_only_by_migrate() {
    let mut bed = Bed::new().await;
    let url = bed.nats.url();
    let mebibytes = async |lane| stream(&url, lane).await.config.max_bytes >> 20;
    let older = bed.run(&["--role=hydration", "--stream-size=16MiB"]).await;
    Finished::of(&mut import(&bed)).await.ok();
    assert_eq!(mebibytes(Lane::Ingress).await, 16);

    assert_refused(&bed, &[("SLOTKEEP_STREAM_SIZE", "64MiB")], "run `slotkeep migrate`").await;
    let doctor = bed.slotkeep(&["doctor", "--stream-size=64MiB"]).await;
    assert!(
        doctor.stdout.contains("has size 16.0 MiB, replicas 1, but the settings ask for size 64.0 MiB"),
        "{doctor:?}"
    );
    assert_refused(&bed, &[("SLOTKEEP_STREAM_REPLICAS", "3")], "needs a NATS cluster").await;

    bed.slotkeep(&["migrate", "--stream-size=64MiB"]).await.ok();
    eventually("the running service sees the new size", async || {
        older.snapshot("hydration").await["queue_capacity_bytes"] == 16 << 20
    })
    .await;
    older.stop().await.ok();
    Finished::of(import(&bed).arg("--stream-size=64MiB")).await.ok();

    bed.nats.wipe().await.unwrap();
    bed.nats.restart().await.unwrap();
    Finished::of(&mut import(&bed)).await.ok();
    assert_eq!((mebibytes(Lane::Ingress).await, mebibytes(Lane::Signal).await), (64, 16));
}

#[tokio::test]
async fn no_stream_is_made_smaller_than_the_work_in_it() {
    let bed = Bed::new().await;
    let url = bed.nats.url();
    bed.slotkeep(&["migrate", "--stream-size=64MiB"]).await.ok();
    let context = jetstream(&url).await;
    for _ in 0..5 {
        context.publish("slotkeep.mainnet.ingress", vec![0; 1_000_000].into()).await.unwrap().await.unwrap();
    }
    bed.slotkeep(&["migrate", "--stream-size=4MiB"]).await.failed_with("let the services empty it first");
    assert_eq!(stream(&url, Lane::Signal).await.config.max_bytes, 16 << 20);
    bed.slotkeep(&["migrate", "--stream-size=8MiB"]).await.ok();
    let ingress = stream(&url, Lane::Ingress).await;
    assert_eq!((ingress.config.max_bytes, ingress.state.messages), (8 << 20, 5));
}

#[tokio::test]
async fn migrate_gives_the_streams_of_a_cluster_more_replicas() {
    let bed = Bed::new().await;
    let ports =
        [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|held| held.local_addr().unwrap());
    let routes = ports.map(|address| format!("\"nats://{address}\"")).join(", ");
    let settings =
        ports.map(|address| format!("cluster {{ name: three, listen: \"{address}\", routes: [{routes}] }}"));
    let nodes = join_all(settings.iter().map(|settings| OwnNats::start(&bed, settings))).await;
    let url = format!("nats://{}", nodes[0].address);
    if !nodes[0].is_at_least(2, 12) {
        return assert_refused(&bed, &[("NATS_URL", &url)], "clustered NATS must be 2.12").await;
    }
    // A cluster that has just started turns requests away until it has a leader.
    let migrate = async |replicas| {
        eventually("migrate succeeds", async || {
            let finished = Finished::of(bed.command(&["migrate", replicas]).env("NATS_URL", &url)).await;
            assert_ne!(finished.code, Some(2), "{finished:?}");
            finished.code == Some(0)
        })
        .await;
    };
    migrate("--stream-replicas=1").await;
    assert_refused(&bed, &[("NATS_URL", &url), ("SLOTKEEP_STREAM_REPLICAS", "3")], "replicas 1, but").await;

    migrate("--stream-replicas=3").await;
    let mut run = bed.command(&["run", "--stream-replicas=3"]);
    let _running = crate::harness::Running::ready(run.env("NATS_URL", &url)).await;
    eventually("an import succeeds", async || {
        Finished::of(import(&bed).env("NATS_URL", &url)).await.code == Some(0)
    })
    .await;
    let ingress = stream(&url, Lane::Ingress).await;
    assert_eq!((ingress.config.num_replicas, ingress.cluster.unwrap().replicas.len()), (3, 2));
    assert!(ingress.state.last_sequence > 0);
}
