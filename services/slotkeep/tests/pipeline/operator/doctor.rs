//! `slotkeep doctor`: it names what is wrong, changes nothing, and repeats no secret.

use std::time::Duration;

use serde_json::json;
use slotkeep_simchain::{Chain, Fault, Method, Node, Replay, Scope, Settings, Traffic};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::small_block;
use crate::harness::{Bed, Finished, eventually};

const SECRET: &str = "hunter2hunter2";

/// Checks that the report has this check, with this outcome and `text` in its detail.
#[track_caller]
pub fn assert_check(doctor: &Finished, name: &str, outcome: &str, text: &str) {
    let report = doctor.json();
    let is_named = |it: &&serde_json::Value| {
        format!("{} {}", it["subject"].as_str().unwrap(), it["check"].as_str().unwrap()) == name
    };
    let check = report["checks"].as_array().unwrap().iter().find(is_named);
    let fits =
        check.is_some_and(|it| it["outcome"] == outcome && it["detail"].as_str().unwrap().contains(text));
    assert!(fits, "expected {name} to be {outcome} with {text:?}: {}{}", doctor.stdout, doctor.stderr);
}

#[track_caller]
fn assert_discreet(doctor: &Finished) {
    let output = format!("{}{}", doctor.stdout, doctor.stderr);
    assert!(!output.contains(SECRET) && !output.contains("127.0.0.1"), "{output}");
}

fn guarded() -> Settings {
    Settings { token: Some(SECRET.into()), errors_echo_url: true, ..Settings::default() }
}

#[tokio::test]
async fn a_healthy_setup_passes_and_is_left_untouched() {
    let (bed, chain) = (Bed::new().await, Chain::new());
    chain.publish_all((490..500).map(small_block));
    let node = Node::start(&chain, Settings { first_available_slot: 492, ..guarded() }).unwrap();
    let _clock = chain.play((500..).map(small_block), Duration::from_millis(400));
    let settings =
        format!("rpc = 'main={}'\nws = 'logs={}'\ngrpc_token = '{SECRET}'", node.rpc_url(), node.ws_url());
    bed.write("slotkeep.toml", settings);
    let args = ["doctor", "--grpc", &format!("ys={}", node.grpc_url()), "--timeout", "90s", "--json"];

    let doctor = bed.slotkeep(&args).await;
    assert_discreet(doctor.ok());
    assert_check(&doctor, "postgres store", "ok", "empty");
    assert_check(&doctor, "nats ingress stream", "ok", "next start");
    assert_check(&doctor, "endpoint main history", "ok", "from slot 492");
    assert_check(&doctor, "endpoint main blocks", "ok", "version 1");
    assert_check(&doctor, "source ys replay", "ok", "reaches back");
    assert_check(&doctor, "source ys network", "ok", "");
    assert_check(&doctor, "source logs data", "ok", "arrive");
    assert_eq!(bed.count("pg_tables WHERE schemaname IN ('public', 'ops')").await, 0);

    bed.import_blocks(&[small_block(1)]).await;
    let doctor = bed.slotkeep(&args).await;
    assert_check(doctor.ok(), "postgres store", "ok", "current");
    assert_check(&doctor, "nats ingress stream", "ok", "used");
}

#[tokio::test]
async fn each_bad_endpoint_is_named_with_its_cause() {
    let (bed, chain) = (Bed::new().await, Chain::new());
    chain.publish_all([100, 500].map(small_block));
    let start = |settings| Node::start(&chain, settings).unwrap();
    let (good, behind, blockless) =
        (start(guarded()), start(Settings { lag_slots: 400, ..guarded() }), start(guarded()));
    let foreign =
        start(Settings { genesis_hash: "EtWTRABZaYq6iMfeYKouRu166VU2xqa1wcaWoxPkrZBG".into(), ..guarded() });
    blockless.inject(Fault::Error(-32602), Scope::call(Method::GetBlock));
    blockless.inject(Fault::Error(-32601), Scope::call(Method::GetFirstAvailableBlock));
    let endpoints = [
        format!("good={}", good.rpc_url()),
        format!("keyless={}", good.rpc_url().replace(SECRET, "hunter")),
        format!("behind={}", behind.rpc_url()),
        format!("foreign={}", foreign.rpc_url()),
        format!("blockless={}", blockless.rpc_url()),
    ];
    let doctor = bed.slotkeep(&["doctor", "--rpc", &endpoints.join(" "), "--timeout", "90s", "--json"]).await;
    assert_eq!((doctor.code, &doctor.json()["failed"]), (Some(1), &json!(4)), "{doctor:#?}");
    assert_discreet(&doctor);
    assert_check(&doctor, "endpoint good tip", "ok", "slot 500");
    assert_check(&doctor, "endpoint keyless access", "failed", "credentials were refused");
    assert_check(&doctor, "endpoint behind tip", "failed", "400 behind");
    assert_check(&doctor, "endpoint foreign access", "failed", "serves devnet");
    assert_check(&doctor, "endpoint blockless blocks", "failed", "refused the parameters");
    assert_check(&doctor, "endpoint blockless history", "warning", "unknown");
}

#[tokio::test]
async fn each_bad_source_is_named_with_its_cause() {
    let (bed, chain, other_chain) = (Bed::new().await, Chain::new(), Chain::new());
    chain.publish(small_block(499));
    let good = Node::start(&chain, guarded()).unwrap();
    let forgetful =
        Node::start(&chain, Settings { replay: Replay::Disabled, ..Settings::default() }).unwrap();
    let picky = Node::start(&chain, guarded()).unwrap();
    picky.inject(Fault::Error(-32602), Scope::calls());
    let foreign = Node::start(&other_chain, Settings::default()).unwrap();
    let _clock = chain.play((500..).map(small_block), Duration::from_millis(400));
    let _other_clock = other_chain.play(Traffic::new(2).blocks(9_000_000..), Duration::from_millis(400));
    let grpc = format!(
        "keyless={} forgetful={} foreign={}",
        good.grpc_url(),
        forgetful.grpc_url(),
        foreign.grpc_url()
    );
    let (ws, rpc) = (format!("picky={}", picky.ws_url()), good.rpc_url());
    let doctor = bed
        .slotkeep(&["doctor", "--grpc", &grpc, "--ws", &ws, "--rpc", &rpc, "--timeout", "90s", "--json"])
        .await;
    assert_eq!(doctor.code, Some(1));
    assert_discreet(&doctor);
    assert_check(&doctor, "source keyless stream", "failed", "refused the token");
    assert_check(&doctor, "source forgetful replay", "warning", "no replay window");
    assert_check(&doctor, "source foreign network", "failed", "is not on mainnet");
    assert_check(&doctor, "source picky stream", "failed", "refused the subscription");
}

#[tokio::test]
async fn what_never_answers_fails_at_the_timeout() {
    let (mut bed, chain) = (Bed::new().await, Chain::new());
    let node = Node::start(&chain, Settings::default()).unwrap();
    node.inject(Fault::Never, Scope::call(Method::GetGenesisHash));
    bed.postgres.stop().await.unwrap();
    bed.nats.stop().await.unwrap();
    let (rpc, grpc) = (format!("mute={}", node.rpc_url()), format!("still={}", node.grpc_url()));
    let doctor = bed.slotkeep(&["doctor", "--rpc", &rpc, "--grpc", &grpc, "--timeout", "1s", "--json"]).await;
    assert_discreet(&doctor);
    assert_check(&doctor, "postgres server", "failed", "store_unavailable");
    assert_check(&doctor, "nats server", "failed", "bus_unavailable");
    assert_check(&doctor, "endpoint mute access", "failed", "within --timeout");
    assert_check(&doctor, "source still stream", "failed", "source_failed");
}

#[tokio::test]
async fn an_unfit_database_is_named_and_not_migrated() {
    let bed = Bed::new().await;
    let doctor_of =
        async |url: String| Finished::of(bed.command(&["doctor", "--json"]).env("DATABASE_URL", url)).await;
    bed.slotkeep(&["migrate", "--network", "mainnet"]).await.ok();
    let doctor = bed.slotkeep(&["doctor", "--network", "devnet", "--json"]).await;
    assert_check(&doctor, "postgres store", "failed", "belongs to mainnet");

    bed.execute("CREATE ROLE visitor").await;
    let doctor = doctor_of(format!("{}?options=-c%20role%3Dvisitor", without_query(&bed))).await;
    assert_check(&doctor, "postgres privileges", "failed", "ownership");

    bed.execute("DELETE FROM slotkeep_migrations WHERE version > 1; ALTER DATABASE slotkeep SET synchronous_commit = off").await;
    let doctor = doctor_of(bed.postgres.url()).await;
    assert_eq!(doctor.code, Some(1));
    assert_check(&doctor, "postgres store", "failed", "slotkeep migrate");
    assert_check(&doctor, "postgres durability", "failed", "synchronous_commit");
    assert_eq!(bed.count("slotkeep_migrations").await, 1);

    bed.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0").await;
    let doctor = doctor_of(format!("{}?dbname=latin", without_query(&bed))).await;
    assert_check(&doctor, "postgres server", "failed", "must be UTF8");
}

#[tokio::test]
async fn streams_that_another_store_is_using_are_named() {
    let bed = Bed::new().await;
    let _services = bed.run(&[]).await;
    bed.import_blocks(&[small_block(1)]).await;
    bed.execute("CREATE DATABASE second").await;
    let mut command = bed.command(&["doctor", "--json"]);
    command.env("DATABASE_URL", format!("{}?dbname=second", without_query(&bed)));
    // A consumer shows itself only while it waits for a message.
    eventually("doctor sees the other store", async || {
        Finished::of(&mut command).await.stdout.contains("another mainnet store is running")
    })
    .await;
    assert_check(bed.slotkeep(&["doctor", "--json"]).await.ok(), "nats ingress stream", "ok", "used");
}

fn without_query(bed: &Bed) -> String {
    bed.postgres.url().split('?').next().unwrap().to_owned()
}

/// Greets as a NATS server with `info`, and answers pings.
async fn pretend_nats(info: serde_json::Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("nats://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        loop {
            let (reader, mut writer) = listener.accept().await.unwrap().0.into_split();
            writer.write_all(format!("INFO {info}\r\n").as_bytes()).await.unwrap();
            let mut lines = BufReader::new(reader).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                if line == "PING" {
                    let _ = writer.write_all(b"PONG\r\n").await;
                }
            }
        }
    });
    url
}

#[tokio::test]
async fn an_unfit_nats_server_is_refused_by_doctor_and_by_run() {
    let bed = Bed::new().await;
    for (info, cause) in [
        (
            json!({"version": "2.10.27", "cluster": "c", "jetstream": true}),
            "clustered NATS must be 2.12 or later, not 2.10",
        ),
        (json!({"version": "2.8.4", "jetstream": true}), "NATS must be 2.9"),
        (json!({"version": "2.12.0", "cluster": "c"}), "no JetStream"),
    ] {
        let url = pretend_nats(info).await;
        let doctor = Finished::of(bed.command(&["doctor", "--json"]).env("NATS_URL", &url)).await;
        assert_check(&doctor, "nats server", "failed", cause);
        Finished::of(bed.command(&["run", "--listen", "127.0.0.1:0"]).env("NATS_URL", &url))
            .await
            .failed_with(cause);
    }
}
