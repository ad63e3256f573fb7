//! TLS on every protocol, and a planted secret that must turn up nowhere.

use slotkeep_simchain::{Break, Fault, Scope, Settings, Tls, Traffic};

use crate::harness::{Bed, Live, Running, START, eventually};

const SECRET: &str = "planted5ecret";

#[tokio::test]
async fn over_tls_and_through_failures_the_secret_is_in_no_output_message_or_row() {
    let (bed, tls) = (Bed::new().await, Tls::generate().unwrap());
    let authority = bed.write("ca.pem", tls.ca_pem());
    let settings =
        Settings { tls: Some(tls), token: Some(SECRET.into()), errors_echo_url: true, ..Settings::default() };
    let live = Live::with(Traffic { fee_only_percent: 0, ..Traffic::new(3).unbroken() }, settings);
    let (grpc, ws, rpc) = (live.node.grpc_url(), live.node.ws_url(), live.node.rpc_url());
    assert!(grpc.starts_with("https:") && ws.starts_with("wss:") && rpc.starts_with("https:"));
    bed.write("token", format!("{SECRET}\r\n"));
    bed.write("rpc-url", format!("{rpc}/{SECRET}\n"));
    let args = [
        "run",
        "--grpc",
        &grpc,
        "--grpc-token=file:token",
        "--rpc=file:rpc-url",
        "--rpc-rate=500",
        "--log-level=debug",
    ];
    let mut command = bed.command(&args);
    command
        .env("SLOTKEEP_WS", format!("{ws}/?api-key={SECRET}"))
        .env("SSL_CERT_FILE", authority)
        .env("RUST_LOG", "trace");
    let running = Running::ready(&mut command).await;
    live.node.wait_for_open_subscriptions(2).await.unwrap();
    live.publish(START + 1..=START + 1);
    bed.wait_for_count("raw.observations WHERE raw_transaction_id IS NOT NULL", 40).await;

    live.node.inject(Fault::Error(-32602), Scope::calls());
    live.publish(START + 2..=START + 2);
    live.node.interrupt(Break::Disconnect);
    eventually("the sources have failed", async || running.total("signal", "source_failures").await >= 6)
        .await;
    live.node.configure(|settings| settings.token = Some("another".into()));
    running.wait_for_log("the server refused the token").await;

    let mut seen = vec![
        running.get("/snapshot").await.text().await.unwrap(),
        running.get("/metrics").await.text().await.unwrap(),
    ];
    seen.push(format!("{:?}", bed.slotkeep(&["status"]).await.ok()));
    for table in bed
        .rows("SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname IN ('raw', 'ops')")
        .await
    {
        seen.extend(bed.rows(&format!("SELECT t::text FROM {table} t")).await);
    }
    seen.push(format!("{:?}", running.stop().await));
    let port = rpc.rsplit(':').next().unwrap();
    for text in seen {
        assert!(!text.contains(SECRET) && !text.contains(&format!(":{port}/")), "{text}");
    }
    // The servers' files hold every bus message and every row, in whatever column.
    bed.execute("CHECKPOINT").await;
    let search = std::process::Command::new("grep")
        .args(["-rl", SECRET])
        .arg(bed.dir.path().join("servers"))
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&search.stdout), "");
}

#[tokio::test]
async fn a_certificate_from_an_unknown_authority_is_refused() {
    let bed = Bed::new().await;
    let live =
        Live::with(Traffic::new(3), Settings { tls: Some(Tls::generate().unwrap()), ..Settings::default() });
    let authority = bed.write("other.pem", Tls::generate().unwrap().ca_pem());
    let args =
        ["run", "--grpc", &live.node.grpc_url(), "--ws", &live.node.ws_url(), "--rpc", &live.node.rpc_url()];
    let running = Running::ready(bed.command(&args).env("SSL_CERT_FILE", authority)).await;
    eventually("both sources have failed", async || {
        running.log().matches("TLS handshake failed").count() >= 2
    })
    .await;
    assert!(live.node.calls().is_empty());
}
