//! Each way of getting in to NATS, and what a wrong one says.

use base64_simd::URL_SAFE_NO_PAD;
use nkeys::KeyPair;
use serde_json::{Value, json};

use super::{SECRET, assert_refused, authority::Authority, import, own_nats::OwnNats};
use crate::harness::{Bed, Finished};

#[tokio::test]
async fn a_password_or_a_token_goes_in_the_url() {
    let bed = Bed::new().await;
    for (settings, right, wrong) in [
        ("user: me, password: \"p@ss,/word\"", "me:p%40ss%2C%2Fword", format!("me:{SECRET}")),
        ("token: \"t0ken\"", "t0ken", SECRET.into()),
    ] {
        let nats = OwnNats::start(&bed, &format!("authorization {{ {settings} }}")).await;
        let url = |credentials| format!("nats://{credentials}@{}", nats.address);
        Finished::of(import(&bed).env("NATS_URL", url(right))).await.ok();
        assert_refused(&bed, &[("NATS_URL", &url(&wrong))], "NATS refused the credentials in NATS_URL").await;
    }
}

#[tokio::test]
async fn both_sides_of_a_tls_handshake_are_checked() {
    let (bed, ours, other) = (Bed::new().await, Authority::new(), Authority::new());
    bed.write("ca.pem", ours.pem());
    bed.write("other.pem", other.pem());
    ours.save(&bed, "server", "127.0.0.1");
    ours.save(&bed, "misnamed", &format!("{SECRET}.invalid"));
    ours.save(&bed, "client", "client.invalid");
    other.save(&bed, "stranger", "client.invalid");
    let serve = async |name: &str| {
        let files = format!("cert_file: \"{name}.crt\", key_file: \"{name}.key\", ca_file: \"ca.pem\"");
        OwnNats::start(&bed, &format!("tls {{ {files}, verify: true, timeout: 30 }}")).await
    };
    let (nats, misnamed) = (serve("server").await, serve("misnamed").await);
    let (url, misnamed_url) = (format!("tls://{}", nats.address), format!("tls://{}", misnamed.address));
    let (ca, cert, key) = ("SLOTKEEP_NATS_CA", "SLOTKEEP_NATS_CERT", "SLOTKEEP_NATS_KEY");
    let right = [("NATS_URL", url.as_str()), (ca, "ca.pem"), (cert, "client.crt"), (key, "client.key")];
    Finished::of(import(&bed).envs(right)).await.ok();
    assert!(bed.count("core.transactions").await > 0);
    Finished::of(bed.command(&["doctor"]).envs(right)).await.ok();

    let plain_url = bed.nats.url();
    let cases: [(&[(&str, &str)], &str); 7] = [
        (&[(ca, "other.pem")], "not from a trusted authority"),
        (&[("NATS_URL", &misnamed_url)], "for another host name"),
        (&[("NATS_URL", &plain_url)], "does not offer TLS"),
        (&[(cert, "stranger.crt"), (key, "stranger.key")], "client certificate"),
        (&[(key, "stranger.key")], "the key is not its own"),
        (&[(ca, "client.key")], "--nats-ca must hold a certificate"),
        (&[(key, SECRET)], "the file of --nats-key cannot be read"),
    ];
    for (change, cause) in cases {
        assert_refused(&bed, &[&right, change].concat(), cause).await;
    }
    assert_refused(&bed, &right[..2], "client certificate").await;
    assert_refused(&bed, &right[..3], "must be given together").await;
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut nats: Value) -> String {
    nats["version"] = 2.into();
    let claims = json!({"iat": 1, "iss": issuer.public_key(), "sub": subject.public_key(), "nats": nats});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode_to_string(part.to_string())).join(".");
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode_to_string(issuer.sign(signed.as_bytes()).unwrap()))
}

fn creds(account: &KeyPair) -> String {
    let user = KeyPair::new_user();
    let jwt = jwt(account, &user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}));
    let block = |label, text| format!("-----BEGIN {label}-----\n{text}\n------END {label}------\n\n");
    block("NATS USER JWT", jwt) + &block("USER NKEY SEED", user.seed().unwrap())
}

#[tokio::test]
async fn a_credentials_file_admits_a_user_of_a_known_account() {
    let bed = Bed::new().await;
    let (operator, system, account) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account());
    let unlimited = ["subs", "data", "payload", "conn", "mem_storage", "disk_storage", "streams", "consumer"];
    let limits = Value::from_iter(unlimited.map(|limit| (limit, -1)));
    let settings = format!(
        "operator: \"{}\"\nsystem_account: \"{}\"\nresolver: MEMORY\nresolver_preload {{ {}: \"{}\", {}: \"{}\" }}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        system.public_key(),
        system.public_key(),
        jwt(&operator, &system, json!({"type": "account"})),
        account.public_key(),
        jwt(&operator, &account, json!({"type": "account", "limits": limits})),
    );
    let nats = OwnNats::start(&bed, &settings).await;
    let url = format!("nats://{}", nats.address);
    bed.write("right.creds", creds(&account));
    bed.write("unknown.creds", creds(&KeyPair::new_account()));
    bed.write("damaged.creds", SECRET);
    Finished::of(import(&bed).env("NATS_URL", &url).arg("--nats-creds=right.creds")).await.ok();

    for (url, file, cause) in [
        (&url, "unknown.creds", "NATS refused the credentials in --nats-creds"),
        (&url, "damaged.creds", "must hold a user's JWT and its seed"),
        (&bed.nats.url(), "right.creds", "not both"),
    ] {
        assert_refused(&bed, &[("NATS_URL", url), ("SLOTKEEP_NATS_CREDS", file)], cause).await;
    }
}
