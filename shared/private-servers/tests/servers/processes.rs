//! Finds and signals the processes of one data directory.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

/// The keeper, the servers and their children: all that have a file under `dir` open.
pub fn using(dir: &Path) -> Vec<Pid> {
    let has_open = |pid: &Pid| {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        descriptors.filter_map(|entry| entry.path().read_link().ok()).any(|file| file.starts_with(dir))
    };
    let entries = fs::read_dir("/proc").unwrap().flatten();
    entries
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(has_open)
        .collect()
}

pub fn command_line(pid: Pid) -> String {
    fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}

pub fn keeper(dir: &Path) -> Option<Pid> {
    using(dir).into_iter().find(|&pid| command_line(pid).contains("--keep-private-servers"))
}

pub fn nats(dir: &Path) -> Option<Pid> {
    using(dir).into_iter().find(|&pid| command_line(pid).contains("--store_dir"))
}

pub fn postgres(dir: &Path) -> Option<Pid> {
    let pid_file = fs::read_to_string(dir.join("postgres/data/postmaster.pid")).ok()?;
    Pid::from_raw(pid_file.lines().next()?.parse().ok()?)
}

pub fn kill(pid: Option<Pid>) {
    kill_process(pid.unwrap(), Signal::KILL).unwrap();
}

/// Stands for a crash of the machine: nothing gets to react to another's end.
pub async fn kill_everything(dir: &Path) {
    wait_until("everything is killed", async || {
        let processes = using(dir);
        for signal in [Signal::STOP, Signal::KILL] {
            for &pid in &processes {
                let _ = kill_process(pid, signal);
            }
        }
        processes.is_empty()
    })
    .await;
}

pub fn assert_stopped_cleanly(dir: &Path) {
    assert_eq!(postgres(dir), None);
    assert_eq!(nats(dir), None);
    let log = |name| fs::read_to_string(dir.join(name)).unwrap();
    assert!(log("postgres.log").trim_end().ends_with("database system is shut down"));
    assert!(log("nats.log").contains("JetStream Shutdown"));
}

pub async fn wait_until(what: &str, condition: impl AsyncFn() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(60), wait).await.is_ok(), "never happened: {what}");
}
