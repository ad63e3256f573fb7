//! Runs a process under a limit on time and on resident memory.

use std::time::Duration;

use tokio::{
    process::Command,
    time::{Instant, sleep},
};

use super::{Finished, Running};

/// The resident memory that no process may exceed on valid input.
pub const MEMORY_LIMIT_BYTES: u64 = 256_000_000;

const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Measured {
    pub finished: Finished,
    pub peak_memory_bytes: u64,
}

/// Runs `command` to its end and prints its peak resident memory and duration. Kills it and panics as soon as
/// it exceeds `timeout` or [`MEMORY_LIMIT_BYTES`].
pub async fn run_with_limits(command: &mut Command, timeout: Duration) -> Measured {
    let arguments = format!("{:?}", command.as_std().get_args().collect::<Vec<_>>());
    let (mut running, started_at) = (Running::spawn(command), Instant::now());
    let mut peak_memory_bytes = 0;
    while running.ended().is_none() {
        peak_memory_bytes = read_peak_memory_bytes(running.pid()).unwrap_or(peak_memory_bytes);
        assert_within_memory_limit(&arguments, peak_memory_bytes);
        assert!(started_at.elapsed() < timeout, "{arguments} did not end within {timeout:?}");
        sleep(POLL_INTERVAL).await;
    }
    println!("{arguments}: {} MB at peak, {:.1?}", peak_memory_bytes / 1_000_000, started_at.elapsed());
    Measured { finished: running.wait().await, peak_memory_bytes }
}

impl Running {
    /// Prints and returns the peak resident memory so far, in bytes. Panics if it exceeds [`MEMORY_LIMIT_BYTES`].
    #[track_caller]
    pub fn check_peak_memory(&self) -> u64 {
        let peak_memory_bytes = read_peak_memory_bytes(self.pid()).expect("the process has ended");
        println!("background process: {} MB at peak", peak_memory_bytes / 1_000_000);
        assert_within_memory_limit("the background process", peak_memory_bytes);
        peak_memory_bytes
    }
}

#[track_caller]
fn assert_within_memory_limit(process_name: &str, peak_memory_bytes: u64) {
    assert!(
        peak_memory_bytes <= MEMORY_LIMIT_BYTES,
        "{process_name} used {peak_memory_bytes} bytes of memory; the limit is {MEMORY_LIMIT_BYTES}"
    );
}

/// The kernel's high-water mark, so a peak between two polls is not missed. `None` once the process has exited.
/// `ru_maxrss` is not usable here: a child inherits the test process's own peak.
fn read_peak_memory_bytes(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().strip_suffix(" kB")?;
    Some(kibibytes.parse::<u64>().unwrap() * 1024)
}
