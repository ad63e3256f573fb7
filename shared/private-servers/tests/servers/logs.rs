//! The servers' logs are bounded.

use std::fs::{self, File};
use std::io::Write;

use tempfile::tempdir;

use crate::clients::execute;
use crate::holders::Holder;
use crate::processes::wait_until;

const MAX_LOG_BYTES: u64 = 4 << 20;

#[tokio::test]
async fn each_log_is_rotated_and_its_server_keeps_writing_to_it() {
    let directory = tempdir().unwrap();
    let get_size = |name: &str| directory.path().join(name).metadata().map_or(0, |metadata| metadata.len());
    let (holder, report) = Holder::start(directory.path()).await;
    let log_megabytes = |count: u32| {
        format!("DO $$ BEGIN FOR n IN 1..{count} LOOP RAISE LOG '%', repeat('x', 1 << 20); END LOOP; END $$")
    };
    for megabytes in [5, 50] {
        execute(&report.database_url, log_megabytes(megabytes).leak()).await.unwrap();
        for name in ["nats.log", "keeper.log"] {
            let mut log = File::options().append(true).open(directory.path().join(name)).unwrap();
            log.write_all(&vec![b'x'; (megabytes as usize) << 20]).unwrap();
        }
        for name in ["postgres.log", "nats.log", "keeper.log"] {
            wait_until("the log is rotated", async || {
                get_size(name) < MAX_LOG_BYTES && get_size(&format!("{name}.1")) == MAX_LOG_BYTES
            })
            .await;
        }
    }
    holder.release().await;
    let read_log = |name: &str| fs::read_to_string(directory.path().join(name)).unwrap();
    assert!(read_log("postgres.log").trim_end().ends_with("database system is shut down"));
    assert!(read_log("nats.log").contains("JetStream Shutdown") && get_size("nats.log") < MAX_LOG_BYTES);
}
