//! What the tests share.

mod bed;
#[allow(dead_code)]
#[path = "../../../examples/follow_extracted.rs"]
pub mod follow_extracted;
mod limits;
mod live;
mod process;

use std::{path::PathBuf, time::Duration};

pub use bed::Bed;
pub use limits::{MEMORY_LIMIT_BYTES, run_with_limits};
pub use live::{Live, START};
pub use process::{Finished, Running, slotkeep};
use slotkeep_simchain::Block;

/// Generous, since it only ends a test that has already failed.
const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `condition` holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    while !condition().await {
        assert!(tokio::time::Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub async fn connect_to_nats(url: &str) -> async_nats::Client {
    follow_extracted::connect(url).await.unwrap()
}

/// The directory of real transactions. A test that calls this is `#[ignore]`d, and has `corpus` in its path.
pub fn get_corpus_directory() -> PathBuf {
    std::env::var_os("SLOTKEEP_CORPUS").expect("SLOTKEEP_CORPUS is unset").into()
}

/// The Python that has the packages of `scripts/requirements.txt`.
pub fn python() -> tokio::process::Command {
    let path = std::env::var_os("SLOTKEEP_PYTHON").expect("SLOTKEEP_PYTHON is unset: run ./dev test");
    let mut command = tokio::process::Command::new(path);
    command.kill_on_drop(true);
    command
}

pub fn transaction_count(blocks: &[Block]) -> i64 {
    blocks.iter().map(|block| i64::try_from(block.transactions.len()).unwrap()).sum()
}
