//! TLS and credentials with PostgreSQL, and what a wrong one says.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
};

use super::{SECRET, assert_refused, authority::Authority, import};
use crate::harness::{Bed, Finished};

/// Restarts the server with a certificate for `host`. It then wants TLS, a client certificate and the password.
async fn demand_tls(bed: &mut Bed, authority: &Authority, host: &str) {
    let data = bed.dir.path().join("servers/postgres/data");
    let (owner, (certificate, key)) = (data.metadata().unwrap(), authority.issue(host));
    for (name, content) in [
        ("server.crt", certificate.as_str()),
        ("server.key", &key),
        ("ca.pem", &authority.pem()),
        ("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'ca.pem'\n"),
        ("pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca\n"),
    ] {
        let path = data.join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(&path, Some(owner.uid()), Some(owner.gid())).unwrap();
    }
    bed.postgres.restart().await.unwrap();
}

#[tokio::test]
async fn verify_full_checks_the_server_and_the_server_checks_us() {
    let (mut bed, ours, other) = (Bed::new().await, Authority::new(), Authority::new());
    bed.write("ca.pem", ours.pem());
    bed.write("other.pem", other.pem());
    ours.save(&bed, "client", "client.invalid");
    other.save(&bed, "stranger", "client.invalid");
    let mut url = url::Url::parse(&bed.postgres.url()).unwrap();
    url.set_query(Some("sslmode=verify-full&sslrootcert=ca.pem&sslcert=client.crt&sslkey=client.key"));
    let (right, password) = (url.as_str(), url.password().unwrap());
    assert_refused(&bed, &[("DATABASE_URL", right)], "does not offer TLS").await;
    demand_tls(&mut bed, &ours, &format!("{SECRET}.invalid")).await;
    assert_refused(&bed, &[("DATABASE_URL", right)], "for another host name").await;

    demand_tls(&mut bed, &ours, "127.0.0.1").await;
    Finished::of(import(&bed).env("DATABASE_URL", right)).await.ok();
    let status = Finished::of(bed.command(&["status", "--json"]).env("DATABASE_URL", right)).await;
    assert!(status.ok().json()["transactions"].as_u64() > Some(0));

    for (from, to, cause) in [
        ("ca.pem", "other.pem", "not from a trusted authority"),
        ("ca.pem", "absent.pem", "the file of sslrootcert in DATABASE_URL cannot be read"),
        ("client.", "stranger.", "client certificate"),
        ("client.key", "stranger.key", "the key is not its own"),
        ("&sslcert=client.crt&sslkey=client.key", "", "a client certificate"),
        ("verify-full", "require", "add sslmode=verify-full"),
        ("verify-full&sslrootcert=ca.pem", "disable", "pg_hba.conf wants TLS"),
        ("sslmode", "sslmod", "the TLS parameters of DATABASE_URL are"),
        (password, SECRET, "refused the user or password"),
    ] {
        assert_refused(&bed, &[("DATABASE_URL", &right.replace(from, to))], cause).await;
    }
}
