//! Many concurrent requests to `/rpc` and the API, from clients that read and clients that do not.

use std::time::Duration;

use futures::future::join_all;
use reqwest::Client;
use serde_json::{Value, json};
use slotkeep_simchain::addresses::COMMON_PROGRAM;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    time::{Instant, timeout},
};

use super::workload::{LARGE_TRANSACTION_BYTES, Metadata, send_transactions};
use crate::harness::{Bed, Running, eventually};

const BATCH_CALL_COUNT: usize = 100;

async fn start_console(transaction_count: u64, metadata: Metadata, args: &[&str]) -> (Bed, Running) {
    let bed = Bed::new().await;
    let pipeline = bed.run(&["--role", "raw-persist", "--role", "core-extract"]).await;
    send_transactions(&bed, 0..transaction_count, metadata).await;
    bed.wait_for_count("ops.extraction_queue", 0).await;
    pipeline.stop().await.ok();
    let console = bed.run(&[&["--role", "console"], args].concat()).await;
    (bed, console)
}

fn build_batch(method: &str, params: &Value) -> String {
    let calls = (0..BATCH_CALL_COUNT)
        .map(|id| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
    calls.collect::<Value>().to_string()
}

fn build_client() -> Client {
    Client::builder().no_proxy().build().unwrap()
}

/// Sends `batch` and reads no more than the status line. The small receive buffer stalls the server early.
async fn send_without_reading(console: &Running, batch: &str) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut stream =
        socket.connect(console.url("").trim_start_matches("http://").parse().unwrap()).await.unwrap();
    let request =
        format!("POST /rpc HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{batch}", batch.len());
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

/// Each of `client_count` clients asks 100 times for the newest `limit` of as many signatures.
async fn check_signature_batches(client_count: u32, limit: u32) {
    let (_bed, console) = start_console(limit.into(), Metadata::Small, &[]).await;
    let batch = build_batch("getSignaturesForAddress", &json!([COMMON_PROGRAM, {"limit": limit}]));
    let (client, started_at) = (build_client(), Instant::now());
    let send_batch = async || client.post(console.url("/rpc")).body(batch.clone()).send().await.unwrap();
    let expected = send_batch().await.bytes().await.unwrap();
    let replies: Vec<Value> = serde_json::from_slice(&expected).unwrap();
    let lengths =
        replies.iter().map(|reply| (reply["id"].clone(), reply["result"].as_array().unwrap().len()));
    assert!(lengths.eq((0..BATCH_CALL_COUNT).map(|id| (json!(id), limit as usize))));

    let clients = join_all((0..client_count).map(async |_| {
        let (mut response, mut remaining) = (send_batch().await, &expected[..]);
        while let Some(chunk) = response.chunk().await.unwrap() {
            remaining = remaining.strip_prefix(&chunk[..]).expect("the reply differs from the first one");
        }
        assert!(remaining.is_empty());
    }));
    let time_limit = Duration::from_secs(120) + Duration::from_millis(30) * client_count * limit;
    timeout(time_limit, clients).await.expect("the batches timed out");
    println!("{client_count} replies of {} bytes: {:.1?}", expected.len(), started_at.elapsed());
    console.check_peak_memory();
}

#[tokio::test]
async fn concurrent_batches_are_streamed_whole_and_in_order() {
    check_signature_batches(4, 10).await;
}

#[tokio::test]
#[ignore = "takes minutes: ./dev bounds"]
async fn usual_size_signature_batches() {
    check_signature_batches(16, 1000).await;
}

/// Ten times the clients with a tenth of the signatures, which is the same work.
#[tokio::test]
#[ignore = "takes minutes: ./dev bounds"]
async fn tenfold_size_signature_batches() {
    check_signature_batches(160, 100).await;
}

/// Each client asks for 60 MB and reads none of it.
async fn check_stalled_clients(client_count: usize) {
    let (bed, console) = start_console(1, Metadata::Compressible, &["--console-timeout", "2s"]).await;
    let signature = bed.rows("SELECT signature FROM raw.transactions").await.remove(0);
    let batch = build_batch("getTransaction", &json!([signature]));
    let mut stalled = join_all((0..client_count).map(|_| send_without_reading(&console, &batch))).await;

    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "getTransaction", "params": [signature]});
    for stream in &mut stalled {
        assert_eq!(stream.read_u8().await.unwrap(), b'H');
    }
    let request = build_client().post(console.url("/rpc")).json(&call).timeout(Duration::from_secs(120));
    assert!(request.send().await.unwrap().bytes().await.unwrap().len() > LARGE_TRANSACTION_BYTES);
    for stream in &mut stalled {
        let (local_port, server_port) =
            (stream.local_addr().unwrap().port(), stream.peer_addr().unwrap().port());
        // State 01 is ESTABLISHED. The client cannot see the close, since it is queued behind unread data.
        let established = format!(":{server_port:04X} 0100007F:{local_port:04X} 01 ");
        eventually("the server has closed the stalled connection", async || {
            !std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&established)
        })
        .await;
    }
    console.check_peak_memory();
}

#[tokio::test]
async fn clients_that_stop_reading_are_disconnected_and_others_are_answered() {
    check_stalled_clients(16).await;
}

#[tokio::test]
#[ignore = "takes a minute: ./dev bounds"]
async fn tenfold_size_stalled_clients() {
    check_stalled_clients(160).await;
}

#[tokio::test]
async fn requests_past_the_limit_are_refused_until_others_end() {
    const MAX_REQUESTS: usize = 512;
    let (bed, console) = start_console(1, Metadata::Small, &["--console-timeout", "600s"]).await;
    let mut blocker = bed.connect().await;
    sqlx::raw_sql("BEGIN; LOCK ops.summary_keys").execute(&mut blocker).await.unwrap();
    let client = build_client();
    let mut requests = tokio::task::JoinSet::new();
    for _ in 0..=MAX_REQUESTS {
        requests.spawn(client.get(console.url("/api/mints")).send());
    }
    assert_eq!(requests.join_next().await.unwrap().unwrap().unwrap().status(), 429);
    let health =
        client.post(console.url("/rpc")).json(&json!({"jsonrpc": "2.0", "id": 1, "method": "getHealth"}));
    assert_eq!(health.send().await.unwrap().json::<Value>().await.unwrap()["result"], "ok");
    drop(blocker);
    for response in requests.join_all().await {
        assert_eq!(response.unwrap().status(), 200);
    }
    console.check_peak_memory();
}

#[tokio::test]
async fn a_reply_past_the_limit_is_an_error_that_names_it() {
    let (bed, console) = start_console(1, Metadata::Small, &["--console-timeout", "120s"]).await;
    bed.execute("UPDATE core.transaction_rows SET error = to_jsonb(repeat('a', 17000000))").await;
    let signature = &bed.rows("SELECT signature FROM raw.transactions").await[0];
    let problem: Value = console.get(&format!("/api/transactions/{signature}")).await.json().await.unwrap();
    assert!(problem["message"].as_str().unwrap().contains("16777216 bytes"), "{problem}");
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "getSignaturesForAddress", "params": [COMMON_PROGRAM]});
    let reply =
        build_client().post(console.url("/rpc")).json(&call).send().await.unwrap().text().await.unwrap();
    assert!(reply.contains("-32603") && reply.contains("16777216 bytes"), "{reply:.200}");
}

/// Each client reads a transaction of 60,000 log lines, which is 7 MB of JSON.
async fn check_large_api_replies(client_count: usize) {
    let (bed, console) = start_console(1, Metadata::ShortLines, &["--console-timeout", "600s"]).await;
    let path = format!("/api/transactions/{}", bed.rows("SELECT signature FROM raw.transactions").await[0]);
    join_all((0..client_count).map(async |_| {
        assert!(console.get(&path).await.bytes().await.unwrap().len() > 6_000_000);
    }))
    .await;
    console.check_peak_memory();
}

#[tokio::test]
#[ignore = "takes a minute: ./dev bounds"]
async fn usual_size_api_replies() {
    check_large_api_replies(16).await;
}

#[tokio::test]
#[ignore = "takes minutes: ./dev bounds"]
async fn tenfold_size_api_replies() {
    check_large_api_replies(160).await;
}
