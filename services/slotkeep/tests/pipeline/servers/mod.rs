//! An operator's own servers: TLS, credentials, a pooler, and the shape of the streams.

pub mod authority;
mod nats_access;
mod nats_topology;
mod own_nats;
mod pgbouncer;
mod postgres_access;
mod stream_shape;

use slotkeep_simchain::{Encoding, Traffic};
use tempfile::TempDir;
use tokio::process::Command;

use crate::harness::{Bed, Finished, slotkeep};

/// In every wrong credential.
const SECRET: &str = "planted5ecret";

/// The command that imports one small block.
pub fn import(bed: &Bed) -> Command {
    let traffic = Traffic { transactions_per_block: 4, ..Traffic::new(1).unbroken() };
    bed.write_blocks("blocks", &[traffic.block(7).unwrap()], Encoding::Base64);
    bed.command(&["import", "blocks"])
}

/// `run` waits out whatever it takes for an outage, so its end shows that a setting was blamed.
async fn assert_refused(bed: &Bed, variables: &[(&str, &str)], cause: &str) {
    let mut run = bed.command(&["run", "--listen=127.0.0.1:0", "--log-level=debug"]);
    let finished = Finished::of(run.envs(variables.iter().copied())).await;
    assert_eq!(finished.failed_with(cause).code, Some(2));
    let said = finished.stdout + &finished.stderr;
    assert!(!said.contains(SECRET) && !said.contains("127.0.0.1"), "{said}");
}

#[tokio::test]
async fn both_urls_may_be_files() {
    let bed = Bed::new().await;
    bed.write("database-url", format!("{}\n", bed.postgres.url()));
    bed.write("nats-url", format!("{}\n", bed.nats.url()));
    Finished::of(import(&bed).env("DATABASE_URL", "file:database-url").env("NATS_URL", "file:nats-url"))
        .await
        .ok();
    assert!(bed.count("core.transactions").await > 0);
    assert_refused(&bed, &[("NATS_URL", "file:absent")], "NATS_URL: cannot read absent").await;
}

#[tokio::test]
async fn private_servers_can_be_turned_off() {
    let dir = TempDir::new().unwrap();
    let finished =
        Finished::of(slotkeep(dir.path(), &["status"]).env("SLOTKEEP_PRIVATE_SERVERS", "false")).await;
    finished.failed_with("set DATABASE_URL and NATS_URL");
    assert!(!dir.path().join("data").exists());
}
