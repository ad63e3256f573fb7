//! A full disk is reported, and ingestion resumes by itself when space returns. `./dev disk-full` runs these.

use std::{
    collections::BTreeSet,
    os::unix::fs::{MetadataExt, chown},
    time::{Duration, Instant},
};

use async_nats::jetstream::{self, consumer::pull};
use slotkeep_private_servers::Nats;
use sqlx::{Connection, Executor, PgConnection};
use tokio::process::Command;

use super::{get_check, small_disk::SmallDisk};
use crate::harness::{
    Bed, Finished, Live, Running, START, connect_to_nats, eventually, follow_extracted, slotkeep,
};

const RECOVERY_TIME_LIMIT: Duration = Duration::from_secs(60);
const FEED_STREAM: &str = "slotkeep_mainnet_extracted";

/// A `slotkeep run` that follows a simulated chain, with its servers' data on `disk`.
struct Scenario<'a> {
    disk: &'a SmallDisk,
    build_command: &'a dyn Fn(&[&str]) -> Command,
    nats_url: String,
    live: Live,
    services: Running,
}

impl<'a> Scenario<'a> {
    /// Stores a few blocks, whose feed messages wait for a consumer that reads nothing yet.
    async fn start(
        disk: &'a SmallDisk,
        build_command: &'a dyn Fn(&[&str]) -> Command,
        get_nats_url: impl FnOnce() -> String,
    ) -> Self {
        let live = Live::new();
        let sources = ["run", "--grpc", &live.node.grpc_url(), "--rpc", &live.node.rpc_url()];
        let services = Running::ready(&mut build_command(&sources)).await;
        let scenario = Self { disk, build_command, nats_url: get_nats_url(), live, services };
        let config = pull::Config { durable_name: Some("example".into()), ..Default::default() };
        scenario.get_feed_stream().await.create_consumer(config).await.unwrap();
        scenario.live.subscribed().await;
        scenario.live.publish(START + 1..=START + 3);
        scenario.wait_until_all_is_extracted().await;
        eventually("the feed has messages", async || {
            scenario.get_feed_stream().await.cached_info().state.messages > 0
        })
        .await;
        scenario
    }

    async fn run_command(&self, args: &[&str]) -> Finished {
        Finished::of(&mut (self.build_command)(args)).await
    }

    async fn get_feed_stream(&self) -> jetstream::stream::Stream {
        jetstream::new(connect_to_nats(&self.nats_url).await).get_stream(FEED_STREAM).await.unwrap()
    }

    async fn wait_until_all_is_extracted(&self) {
        let expected = self.live.signatures().len();
        eventually("every transaction is extracted", async || {
            let status = self.run_command(&["status", "--json"]).await;
            status.code == Some(0) && {
                let report = status.json();
                report["transactions"] == expected && report["awaiting_extraction"] == 0
            }
        })
        .await;
    }

    /// Fills the disk, makes writes to the ingress and feed streams fail, and waits until `/readyz` says so.
    async fn fill_disk(&self) {
        self.disk.fill();
        self.live.publish_bulky(START + 4..=START + 8);
        // A valid message with no transactions, and one unknown field of 65,536 bytes.
        let padding = [&[0x7a, 0x80, 0x80, 0x04][..], &[0; 1 << 16]].concat();
        let nats = connect_to_nats(&self.nats_url).await;
        nats.publish("slotkeep.mainnet.extracted", padding.into()).await.unwrap();
        nats.flush().await.unwrap();
        eventually("doctor fails", async || {
            self.disk.fill();
            let doctor = self.run_command(&["doctor", "--json"]).await;
            // NATS 2.9 may hang after a failed write, and then fails another check.
            let is_nats_reported = || get_check(&doctor, "nats", "disk").contains("NATS's disk is full");
            doctor.code == Some(1) && (!nats.is_server_compatible(2, 10, 0) || is_nats_reported())
        })
        .await;
        eventually("the process is not ready", async || self.services.get("/readyz").await.status() == 503)
            .await;
        let metrics = self.services.get("/metrics").await.text().await.unwrap();
        assert!(metrics.contains("\nslotkeep_ready 0"), "{metrics}");
    }

    async fn free_disk_and_check_recovery(&self) {
        self.disk.free();
        let freed_at = Instant::now();
        self.live.publish(START + 9..=START + 10);
        self.wait_until_all_is_extracted().await;
        let ingestion_time = freed_at.elapsed();
        eventually("the process is ready", async || self.services.get("/readyz").await.status() == 200).await;
        eprintln!(
            "after space returned: all stored in {ingestion_time:.1?}, ready in {:.1?}",
            freed_at.elapsed()
        );
        assert!(freed_at.elapsed() < RECOVERY_TIME_LIMIT);
        self.run_command(&["doctor"]).await.ok();
        self.run_command(&["verify"]).await.ok();
        let slots = format!("{}..{}", START + 1, START + 9);
        eventually("the slots are covered", async || {
            self.run_command(&["coverage", "--slots", &slots]).await.code == Some(0)
        })
        .await;
        self.check_that_feed_is_complete().await;
    }

    async fn check_that_feed_is_complete(&self) {
        self.get_feed_stream().await.consumer_info("example").await.unwrap();
        let mut unseen: BTreeSet<_> = self.live.signatures().iter().map(ToString::to_string).collect();
        let (sender, mut lines) = tokio::sync::mpsc::unbounded_channel();
        let nats = connect_to_nats(&self.nats_url).await;
        let receive_all = eventually("the feed has listed every transaction", async || {
            while let Ok(line) = lines.try_recv() {
                unseen.remove(String::as_str(&line).split(' ').next().unwrap());
            }
            unseen.is_empty()
        });
        tokio::select! {
            ended = follow_extracted::follow(nats, "mainnet", |line| sender.send(line).unwrap()) => panic!("{ended:?}"),
            () = receive_all => {}
        }
    }
}

#[tokio::test]
#[ignore = "needs permission to create a mount namespace"]
async fn external_nats_resumes_without_a_restart() {
    let Some(disk) = SmallDisk::mount_or_rerun_test(32) else { return };
    let mut bed = Bed::new().await;
    bed.nats = Nats::start(disk.path()).await.unwrap();
    let build_command = |args: &[&str]| bed.command(args);
    let scenario = Scenario::start(&disk, &build_command, || bed.nats.url()).await;

    scenario.fill_disk().await;
    eventually("status names the cause", async || {
        bed.slotkeep(&["status"]).await.ok().stdout.contains("its disk is full")
    })
    .await;
    // An older server keeps no write error, so nothing needs replacing.
    if connect_to_nats(&bed.nats.url()).await.is_server_compatible(2, 15, 0) {
        eventually("doctor names the streams that keep an error", async || {
            disk.fill();
            let doctor = bed.slotkeep(&["doctor", "--json"]).await;
            ["ingress stream", "extracted stream"]
                .iter()
                .all(|name| get_check(&doctor, "nats", name).starts_with("failed"))
        })
        .await;
    }
    scenario.free_disk_and_check_recovery().await;
    scenario.services.stop().await.ok();
}

#[tokio::test]
#[ignore = "needs permission to create a mount namespace"]
async fn private_servers_resume_after_postgres_has_crashed_too() {
    let Some(disk) = SmallDisk::mount_or_rerun_test(200) else { return };
    let build_command = |args: &[&str]| slotkeep(disk.path(), args);
    let read_url = |scheme: &str| {
        let text = std::fs::read(disk.path().join(format!("data/{scheme}.json"))).unwrap();
        let access: serde_json::Value = serde_json::from_slice(&text).unwrap();
        format!("{scheme}://slotkeep:{}@127.0.0.1:{}", access["password"].as_str().unwrap(), access["port"])
    };
    let scenario = Scenario::start(&disk, &build_command, || read_url("nats")).await;

    let mut connection = PgConnection::connect(&read_url("postgres")).await.unwrap();
    scenario.fill_disk().await;
    // A write to the WAL that fails ends the whole server, and its crash recovery needs space as well.
    eventually("PostgreSQL is down, and status names the cause", async || {
        disk.fill();
        let _ = connection.execute("SELECT pg_logical_emit_message(true, '', repeat('x', 1 << 20))").await;
        let error = scenario.run_command(&["status"]).await.stderr;
        // If crash recovery finds enough space, each new session fails instead.
        let is_down =
            error.contains("PostgreSQL is unreachable") || error.contains("PostgreSQL ended the session");
        is_down && error.contains("the disk of data is full")
    })
    .await;
    let doctor = scenario.run_command(&["doctor", "--json"]).await;
    assert!(get_check(&doctor, "postgres", "disk").starts_with("failed"), "{doctor:#?}");
    scenario.free_disk_and_check_recovery().await;
    let log = scenario.services.log();
    assert!(!log.contains("replaced a stream") && !log.contains("store_failed"), "{log}");
    scenario.services.stop().await.ok();
}

#[tokio::test]
#[ignore = "needs permission to create a mount namespace"]
async fn doctor_finds_that_an_external_postgres_cannot_write() {
    let Some(disk) = SmallDisk::mount_or_rerun_test(8) else { return };
    let bed = Bed::new().await;
    let (tablespace, owner) =
        (disk.path().join("tables"), bed.dir.path().join("servers/postgres").metadata().unwrap());
    std::fs::create_dir(&tablespace).unwrap();
    chown(&tablespace, Some(owner.uid()), Some(owner.gid())).unwrap();
    // Only the tables are on the small disk, so the server stays up.
    bed.execute(&format!("CREATE TABLESPACE small LOCATION '{}'", tablespace.display())).await;
    bed.execute("ALTER DATABASE slotkeep SET temp_tablespaces = small").await;
    bed.slotkeep(&["doctor"]).await.ok();
    disk.fill();
    let doctor = bed.slotkeep(&["doctor", "--json"]).await;
    assert!(
        get_check(&doctor, "postgres", "disk")
            .contains("failed: store_unavailable: PostgreSQL's disk is full")
    );
}
