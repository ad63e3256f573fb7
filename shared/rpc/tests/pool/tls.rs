use std::sync::Arc;

use secrecy::ExposeSecret;
use tokio::{
    net::{TcpListener, TcpStream},
    process::Command,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs},
};
use url::Url;

use crate::mock::*;

const URL_VARIABLE: &str = "SLOTKEEP_TEST_TLS_URL";

/// Puts TLS in front of `mock`. Returns the URL, and the self-signed certificate as PEM.
async fn behind_tls(mock: &Mock) -> (String, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into());
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let port = Url::parse(mock.endpoint.url.expose_secret()).unwrap().port().unwrap();
    tokio::spawn(async move {
        loop {
            if let Ok(mut client) = acceptor.accept(listener.accept().await.unwrap().0).await {
                let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
            }
        }
    });
    (url, identity.cert.pem())
}

#[tokio::test]
async fn an_untrusted_certificate_is_passed_over_before_anything_is_sent() {
    let (untrusted, spare) = (Mock::start("untrusted").await, Mock::start("spare").await);
    let (url, _) = behind_tls(&untrusted).await;
    let pool = pool_of(vec![endpoint("untrusted", &url), spare.endpoint]);
    assert_eq!(served_by(&pool, &live()).await, "spare");
    assert!(untrusted.headers().is_empty());
}

/// Trust comes from the environment, so the test runs itself again as the client.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_trusted_certificate_is_accepted() {
    if let Ok(url) = std::env::var(URL_VARIABLE) {
        assert_eq!(served_by(&pool_of(vec![endpoint("tls", &url)]), &live()).await, "tls");
        return;
    }
    let node = Mock::start("tls").await;
    let (url, certificate) = behind_tls(&node).await;
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, certificate).unwrap();
    let mut client = Command::new(std::env::current_exe().unwrap());
    client.arg("a_trusted_certificate_is_accepted").env(URL_VARIABLE, url).env("SSL_CERT_FILE", roots.path());
    let output = client.output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    assert_eq!(node.calls("getSlot"), 1);
}
