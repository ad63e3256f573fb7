//! Who gets in, and what the console's queries can and cannot do.

use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use sqlx::Executor;

use super::{api, loaded_bed};
use crate::harness::{Bed, Running, eventually};

const TOKEN: &str = "0123456789abcdef:with-a-colon";
const GUARDED: [&str; 6] = ["/", "/assets/main.js", "/api/programs", "/api/openapi.json", "/rpc", "/nothing"];

fn request(console: &Running, path: &str) -> RequestBuilder {
    Client::builder().no_proxy().build().unwrap().get(console.url(path))
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn with_a_token_only_the_probes_are_open() {
    let bed = Bed::new().await;
    bed.write("token", format!("{TOKEN}\n"));
    let console = bed.run(&["--role", "console", "--console-token", "file:token"]).await;
    for path in GUARDED {
        assert_eq!(status(request(&console, path)).await, 401, "{path}");
        assert_eq!(status(request(&console, path).bearer_auth(&TOKEN[..16])).await, 401, "{path}");
        assert_eq!(status(request(&console, path).basic_auth(TOKEN, Some(""))).await, 401, "{path}");
    }
    for path in ["/healthz", "/readyz", "/metrics", "/snapshot"] {
        assert_eq!(status(request(&console, path)).await, 200, "{path}");
    }
    let by_name = || request(&console, "/api/programs").header("host", "slotkeep.example");
    assert_eq!(status(by_name().bearer_auth(TOKEN)).await, 200);
    assert_eq!(status(by_name().basic_auth("anyone", Some(TOKEN))).await, 200);
    assert!(console.get("/").await.headers()["www-authenticate"].as_bytes().starts_with(b"Basic "));
    assert!(!console.log().contains(TOKEN));
}

#[tokio::test]
async fn without_a_token_only_this_machines_names_are_answered() {
    let bed = Bed::new().await;
    let console = bed.run(&["--role", "console"]).await;
    for host in ["localhost:7878", "127.0.0.1", "[::1]:7878"] {
        assert_eq!(status(request(&console, "/").header("host", host)).await, 200, "{host}");
    }
    for (path, host) in
        GUARDED.iter().zip(["rebound.example", "localhost.example", "127.0.0.1.example"].iter().cycle())
    {
        assert_eq!(status(request(&console, path).header("host", *host)).await, 403, "{path}");
    }
    let page = console.get("/").await;
    assert!(page.headers()["content-security-policy"].as_bytes().starts_with(b"default-src 'none'"));
}

#[tokio::test]
async fn the_console_is_not_served_beyond_loopback_without_a_good_token() {
    let bed = Bed::new().await;
    bed.slotkeep(&["run", "--listen", "0.0.0.0:0"]).await.failed_with("the console needs a token");
    bed.slotkeep(&["run", "--listen", "127.0.0.1:0", "--console-token", "short"])
        .await
        .failed_with("at least 16");
    let other_role = bed.run(&["--role", "raw-persist"]).await;
    assert_eq!(other_role.get("/api/programs").await.status(), 404);
}

#[tokio::test]
async fn postgresql_refuses_a_write_from_the_console() {
    let (bed, _) = loaded_bed().await;
    // A view that writes stands in for a statement that should not be there.
    bed.execute(
        "CREATE TABLE written (n integer);
         CREATE FUNCTION write() RETURNS bigint LANGUAGE sql AS 'INSERT INTO written VALUES (1) RETURNING 0';
         ALTER TABLE ops.summary_marks RENAME TO marks;
         CREATE VIEW ops.summary_marks AS SELECT write() AS span",
    )
    .await;
    let console = bed.run(&["--role", "console"]).await;
    let refusal = console.get("/api/programs").await.text().await.unwrap();
    assert!(refusal.contains("read-only transaction"), "{refusal}");
    assert_eq!(bed.count("written").await, 0);
}

#[tokio::test]
async fn stuck_queries_take_few_connections_and_are_ended_by_the_server() {
    let (bed, _) = loaded_bed().await;
    let console = bed.run(&["--role", "console", "--console-timeout", "3s"]).await;
    let mut holder = bed.connect().await;
    holder.execute("BEGIN; LOCK ops.summary_keys").await.unwrap();
    let stuck = "pg_stat_activity WHERE wait_event_type = 'Lock'";

    let mut most_stuck = 0;
    let responses = tokio::select! {
        responses = futures::future::join_all((0..20).map(|_| console.get("/api/mints"))) => responses,
        () = async { loop { most_stuck = most_stuck.max(bed.count(stuck).await) } } => unreachable!(),
    };
    assert!((1..=6).contains(&most_stuck), "{most_stuck}");
    for response in responses {
        assert_eq!(response.status(), 503);
        assert!(response.json::<Value>().await.unwrap()["message"].is_string());
    }
    eventually("PostgreSQL has ended the statements", async || bed.count(stuck).await == 0).await;
    holder.execute("ROLLBACK").await.unwrap();
    assert!(api(&console, "mints").await["rows"][0].is_object());
}
