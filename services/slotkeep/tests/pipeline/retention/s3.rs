//! An archive on a real S3 server: SeaweedFS, named by `SLOTKEEP_WEED`, on loopback.

use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::json;
use tokio::process::Command;

use super::*;
use crate::harness::{Running, eventually};

const SECRET: &str = "the-secret-of-this-test";
const PORT_FLAGS: [&str; 8] = [
    "s3.port",
    "filer.port",
    "s3.port.grpc",
    "filer.port.grpc",
    "master.port",
    "master.port.grpc",
    "volume.port",
    "volume.port.grpc",
];

struct S3 {
    server: Running,
    endpoint: String,
    bucket_url: String,
}

impl S3 {
    async fn start(bed: &Bed, program: &std::ffi::OsStr) -> Self {
        let credentials = [json!({"accessKey": "slotkeep", "secretKey": SECRET})];
        let identity = json!({"name": "slotkeep", "credentials": credentials, "actions": ["Admin"]});
        let config = bed.write("weed/s3.json", json!({"identities": [identity]}).to_string());
        let ports = PORT_FLAGS
            .map(|_| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|listener| listener.local_addr().unwrap().port());
        let mut command = Command::new(program);
        command.current_dir(config.parent().unwrap()).kill_on_drop(true);
        command.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none"]);
        command.args(["-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=32"]);
        command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
        command.args(["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]);
        command.args(PORT_FLAGS.iter().zip(ports).map(|(flag, port)| format!("-{flag}={port}")));
        let s3 = Self {
            server: Running::spawn(&mut command),
            endpoint: format!("http://127.0.0.1:{}", ports[0]),
            bucket_url: format!("http://127.0.0.1:{}/buckets/cold/", ports[1]),
        };
        eventually("SeaweedFS has a bucket", async || {
            let made = client().post(&s3.bucket_url).send().await;
            made.is_ok() && client().get(&s3.endpoint).send().await.is_ok()
        })
        .await;
        s3
    }

    async fn slotkeep(&self, bed: &Bed, secret: &str, args: &[&str]) -> Finished {
        let mut command = bed.command(args);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.envs([("AWS_ENDPOINT_URL", self.endpoint.as_str()), ("AWS_ALLOW_HTTP", "true")]);
        command.envs([("AWS_ACCESS_KEY_ID", "slotkeep"), ("AWS_SECRET_ACCESS_KEY", secret)]);
        let finished = Finished::of(command.env("NO_PROXY", "127.0.0.1")).await;
        assert!(
            !finished.stderr.contains(secret) && !finished.stderr.contains(&self.endpoint),
            "{finished:#?}"
        );
        finished
    }

    async fn has_file(&self, key: &str) -> bool {
        client().get(format!("{}{key}", self.bucket_url)).send().await.unwrap().status().is_success()
    }
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

#[tokio::test]
#[ignore = "needs SLOTKEEP_WEED"]
async fn a_bucket_serves_reads_loses_what_is_purged_and_fails_clearly() {
    let program = std::env::var_os("SLOTKEEP_WEED").expect("SLOTKEEP_WEED is unset");
    let blocks = blocks(500..502);
    let bed = bed_with(&blocks).await;
    let s3 = S3::start(&bed, &program).await;
    let before = get(&bed, &blocks[1]).await.ok().json();
    let archive = ["retain", "--archive-before", "9000", "--archive-to", "s3://cold/some/prefix"];
    let get = ["get", &blocks[1].transactions[3].signature().to_string()];

    s3.slotkeep(&bed, "another-secret", &archive).await.failed_with("refused the credentials");
    assert_eq!(states(&bed).await, ["full|40"]);
    s3.slotkeep(&bed, SECRET, &archive).await.ok();
    assert_eq!(states(&bed).await, ["archived|40"]);
    assert_eq!(s3.slotkeep(&bed, SECRET, &get).await.ok().json(), before);

    let keys = "SELECT 'some/prefix/' || s.id || '/' || file_name FROM raw.packs, ops.store s";
    let first_key = &bed.rows(keys).await[0];
    assert!(s3.has_file(first_key).await);
    s3.slotkeep(&bed, SECRET, &["retain", "--purge-before", "501"]).await.ok();
    assert!(!s3.has_file(first_key).await);
    s3.slotkeep(&bed, SECRET, &["verify"]).await.ok();

    s3.server.signal(Signal::STOP);
    s3.slotkeep(&bed, SECRET, &get).await.failed_with("did not answer in time");
}
