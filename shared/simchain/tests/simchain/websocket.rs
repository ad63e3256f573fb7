use std::sync::Arc;

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use slotkeep_simchain::addresses::COMMON_PROGRAM;
use slotkeep_simchain::{Break, Edit, Encoding, Fault, Node, Scope, Settings, Signature, Tls, Update};
use tokio::net::TcpStream;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{
    Connector, MaybeTlsStream, WebSocketStream, connect_async, connect_async_tls_with_config,
};

use crate::clients::{base64, in_time, node_with, request, stays_pending, traffic};

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

async fn receive(socket: &mut Socket) -> Value {
    loop {
        if let Message::Text(text) = in_time(socket.next()).await.unwrap().unwrap() {
            return serde_json::from_str(&text).unwrap();
        }
    }
}

async fn notified(socket: &mut Socket) -> Value {
    receive(socket).await["params"]["result"].take()
}

async fn subscribe(node: &Node, method: &str, params: Value) -> Socket {
    let (mut socket, _) = connect_async(node.ws_url()).await.unwrap();
    socket.send(Message::text(request(method, params).to_string())).await.unwrap();
    assert_eq!(receive(&mut socket).await["result"], 1);
    socket
}

#[tokio::test]
async fn logs_are_never_notified_for_fee_only_transactions() {
    let (chain, node) = node_with([], Settings::default());
    let mut socket = subscribe(&node, "logsSubscribe", json!(["all", {"commitment": "confirmed"}])).await;
    chain.publish_all(traffic().blocks(1..=10));
    assert!(!chain.signatures(1..=9, |transaction| transaction.logs().is_none()).is_empty());
    for signature in
        chain.signatures(.., |transaction| !transaction.is_vote() && transaction.logs().is_some())
    {
        assert_eq!(notified(&mut socket).await["value"]["signature"], json!(signature));
    }
    drop(socket);
    node.wait_for_open_subscriptions(0).await.unwrap();
}

#[tokio::test]
async fn log_notifications_can_be_dropped_misnamed_or_invented() {
    let (chain, node) = node_with([], Settings::default());
    let mut socket = subscribe(&node, "logsSubscribe", json!([{"mentions": [COMMON_PROGRAM]}])).await;
    let nth = |skipped| Scope::update(Update::Logs).after(skipped).times(1);
    node.inject(Fault::Omit, nth(0));
    node.inject(Fault::Edit(Edit::PlaceholderSignature), nth(1));
    node.inject(Fault::Phantoms(2), nth(2));
    chain.publish_all(traffic().blocks([1]));
    let real = chain
        .signatures(.., |transaction| transaction.mentions(&COMMON_PROGRAM) && transaction.logs().is_some());
    for expected in [Signature::PLACEHOLDER, real[2], real[2].phantom(0), real[2].phantom(1), real[3]] {
        assert_eq!(notified(&mut socket).await["value"]["signature"], json!(expected));
    }
}

#[tokio::test]
async fn blocks_and_transactions_hold_only_what_matches() {
    let (chain, node) = node_with([], Settings::default());
    let mentions = json!({"mentionsAccountOrProgram": COMMON_PROGRAM});
    let mut blocks = subscribe(&node, "blockSubscribe", json!([mentions, base64()])).await;
    let mut outdated = subscribe(&node, "blockSubscribe", json!(["all", {"encoding": "base64"}])).await;
    let mut helius = subscribe(
        &node,
        "transactionSubscribe",
        json!([{"accountInclude": [COMMON_PROGRAM], "failed": true}, base64()]),
    )
    .await;
    let mut block = traffic().block(4).unwrap();
    chain.publish(block.clone());
    block.transactions.retain(|transaction| transaction.mentions(&COMMON_PROGRAM));
    let expected = block.to_json(Encoding::Base64);

    assert_eq!(notified(&mut blocks).await["value"], json!({"slot": 4, "block": expected, "err": null}));
    assert!(notified(&mut outdated).await["value"]["err"]["UnsupportedTransactionVersion"].is_u64());
    for transaction in expected["transactions"].as_array().unwrap() {
        assert_eq!(&notified(&mut helius).await["transaction"], transaction);
    }
}

#[tokio::test]
async fn a_stalled_socket_answers_pings_and_a_silent_one_does_not() {
    let (chain, node) = node_with([], Settings::default());
    let mut socket = subscribe(&node, "rootSubscribe", json!([])).await;
    node.interrupt(Break::Stall);
    chain.publish_all(traffic().blocks([1]));
    socket.send(Message::Ping("a".into())).await.unwrap();
    assert_eq!(in_time(socket.next()).await.unwrap().unwrap(), Message::Pong("a".into()));
    node.interrupt(Break::Silence);
    socket.send(Message::Ping("b".into())).await.unwrap();
    assert!(stays_pending(socket.next()).await);
    node.interrupt(Break::Disconnect);
    assert!(in_time(socket.next()).await.unwrap().is_err());

    let mut socket = subscribe(&node, "slotSubscribe", json!([])).await;
    node.interrupt(Break::End);
    assert!(in_time(socket.next()).await.unwrap().unwrap().is_close());
}

#[tokio::test]
async fn the_handshake_over_tls_needs_the_token() {
    let tls = Tls::generate().unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(tls.ca_pem().as_bytes()).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let trust = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let connector = Connector::Rustls(Arc::new(trust.with_no_client_auth()));
    let (_chain, node) =
        node_with([], Settings { tls: Some(tls), token: Some("marker".into()), ..Settings::default() });
    let connect = |url| connect_async_tls_with_config(url, None, true, Some(connector.clone()));
    assert!(connect(node.ws_url().replace("marker", "other")).await.unwrap_err().to_string().contains("401"));
    assert_eq!(connect(node.ws_url()).await.unwrap().1.status(), 101);
}
