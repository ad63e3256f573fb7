use axum::http::header::{AUTHORIZATION, LOCATION};
use futures::future::join_all;
use secrecy::ExposeSecret;
use tokio::net::TcpSocket;

use crate::mock::*;

#[tokio::test]
async fn the_token_goes_to_its_endpoint_and_follows_no_redirect() {
    let (node, elsewhere) = (Mock::start("node").await, Mock::start("elsewhere").await);
    node.on("getSlot", [Reply::HttpWith(307, LOCATION, elsewhere.endpoint.url.expose_secret().into())]);
    let error = pool([&node]).get_slot(&live()).await.unwrap_err();
    assert!(error.message.contains("redirects (HTTP 307)"), "{error}");
    assert_eq!(node.headers()[0][AUTHORIZATION], format!("Bearer {SECRET}"));
    assert!(elsewhere.headers().is_empty());
}

#[tokio::test]
async fn no_error_log_or_debug_text_carries_a_url_a_token_or_remote_text() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber =
        tracing_subscriber::fmt().with_env_filter("slotkeep_rpc=trace").with_writer(log.reopen().unwrap());
    tracing::subscriber::set_global_default(subscriber.finish()).unwrap();

    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://me:{SECRET}@{}/{SECRET}", not_listening.local_addr().unwrap());
    let mut endpoints = vec![endpoint("closed", &url)];
    for reply in [Reply::Http(403), Reply::Http(200), Reply::Error(-32015), Reply::Error(-1), result(SECRET)]
    {
        let mock = Mock::start("leaky").await;
        mock.on("getGenesisHash", [reply]);
        endpoints.push(mock.endpoint);
    }
    let outputs = join_all(endpoints.into_iter().map(async |endpoint| {
        let pool = pool_of(vec![endpoint.clone()]);
        format!("{endpoint:?} {pool:?} {:?}", pool.get_slot(&live()).await.unwrap_err())
    }));

    let output = outputs.await.concat() + &std::fs::read_to_string(log.path()).unwrap();
    assert!(output.contains("could not connect") && output.contains("an RPC endpoint is failing"));
    assert!(!output.contains(SECRET) && !output.contains("127.0.0.1"), "{output}");
}
