//! Liveness and readiness through outages.

use rustix::process::{Pid, Signal, kill_process};
use slotkeep_simchain::{Break, Fault, Scope};

use super::{scrape, scrape_with, value};
use crate::harness::{Bed, Live, Running, START, eventually};

async fn wait_for_readiness(running: &Running, expected: &str) {
    eventually(&format!("/readyz says {expected}"), async || {
        assert_eq!(running.get("/healthz").await.status(), 200);
        let answer = running.get("/readyz").await;
        answer.status() == if expected == "ready" { 200 } else { 503 }
            && answer.text().await.unwrap().starts_with(expected)
    })
    .await;
}

#[tokio::test]
async fn a_provider_that_is_away_from_the_start_or_later_fails_no_probe() {
    let (bed, live) = (Bed::new().await, Live::new());
    let fail = || live.node.inject(Fault::Error(-32603), Scope::calls());
    fail();
    let running =
        bed.run(&["--grpc", &live.node.grpc_url(), "--rpc", &live.node.rpc_url(), "--rpc-rate=500"]).await;
    // Far more failures in a row than the supervisor would allow an actor.
    let sit_out_failures = async || {
        let before = running.total("signal", "source_failures").await;
        eventually("the outage has gone on", async || {
            assert_eq!(running.get("/healthz").await.status(), 200);
            running.total("signal", "source_failures").await >= before + 14
        })
        .await;
        wait_for_readiness(&running, "ready").await;
        let waiting = r#"faults{role="signal",code="source_failed"}"#;
        eventually("the outage shows", async || value(&scrape(&running).await, waiting) >= Some(1.0)).await;
    };
    sit_out_failures().await;

    live.node.heal();
    // The stream's first block is taken only once RPC can confirm its network.
    running.wait_for_log("an RPC endpoint answers again").await;
    live.subscribed().await;
    live.publish(START + 1..=START + 2);
    bed.wait_for_exactly(live.signatures()).await;
    fail();
    live.node.interrupt(Break::Disconnect);
    sit_out_failures().await;
    assert_eq!(running.total("signal", "actor_restarts").await, 0);
    running.stop().await.ok();
}

#[tokio::test]
async fn even_an_idle_process_is_ready_only_while_its_servers_answer() {
    let mut bed = Bed::new().await;
    let (signal, console) = (bed.run(&["--role=signal"]).await, bed.run(&["--role=console"]).await);
    wait_for_readiness(&signal, "ready").await;

    // A server that hangs keeps its connections open.
    let nats = Pid::from_raw(bed.nats.pid().cast_signed()).unwrap();
    kill_process(nats, Signal::STOP).unwrap();
    wait_for_readiness(&signal, "bus_unavailable").await;
    scrape_with(&console, "nats_up", 0.0).await;
    wait_for_readiness(&console, "ready").await;
    kill_process(nats, Signal::CONT).unwrap();
    wait_for_readiness(&signal, "ready").await;

    bed.postgres.stop().await.unwrap();
    wait_for_readiness(&signal, "store_unavailable").await;
    wait_for_readiness(&console, "store_unavailable").await;
    let scraped = scrape_with(&console, "store_readable", 0.0).await;
    let series = ["postgres_up", "ready", r#"healthy{role="console"}"#, "open_dead_letters"];
    assert_eq!(series.map(|series| value(&scraped, series)), [Some(0.0), Some(0.0), Some(1.0), None]);

    bed.postgres.restart().await.unwrap();
    wait_for_readiness(&signal, "ready").await;
    scrape_with(&console, "store_readable", 1.0).await;
}
