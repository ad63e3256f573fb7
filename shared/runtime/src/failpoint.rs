//! Places where tests inject faults: from the start through `FAILPOINTS`, or at any time through a trap.
//!
//! A trap is a file in the folder `FAILPOINT_TRAPS`, named for its failpoint and holding `error`, `kill` or
//! `pause`. The first process to get there removes it, so it fires once however many replicas run.
//!
//! Only test builds turn on the `fail` crate's `failpoints` feature; elsewhere these do nothing.

use std::{fs, path::PathBuf, sync::LazyLock, time::Duration};

use rustix::process::{Signal, getpid, kill_process};
use slotkeep_model::{Code, Error, Result};

static TRAPS: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("FAILPOINT_TRAPS").map(PathBuf::from));

/// Reads `FAILPOINTS`. Keep the result for the life of the process.
pub fn arm_failpoints() -> Option<impl Drop> {
    fail::has_failpoints().then(fail::FailScenario::setup)
}

/// The action `return` makes this an outage of the store.
pub fn failpoint(name: &str) -> Result<()> {
    fail::fail_point!(name, |_| Err(outage(name)));
    let signal = match fail::has_failpoints().then(|| take_trap(name)).flatten().as_deref() {
        None => return Ok(()),
        Some("kill") => Signal::KILL,
        Some("pause") => Signal::STOP,
        Some(_) => return Err(outage(name)),
    };
    kill_process(getpid(), signal).map_err(|_| outage(name))?;
    // A stop takes hold only once the thread that was given it runs, and this one would go on meanwhile.
    std::thread::sleep(Duration::from_secs(1));
    Ok(())
}

/// Runs `commit` between the failpoints `NAME.before_commit` and `NAME.after_commit`.
pub async fn between_failpoints<T>(name: &str, commit: impl Future<Output = Result<T>>) -> Result<T> {
    failpoint(&format!("{name}.before_commit"))?;
    let committed = commit.await?;
    failpoint(&format!("{name}.after_commit")).map(|()| committed)
}

fn take_trap(name: &str) -> Option<String> {
    let trap = TRAPS.as_ref()?.join(name);
    let action = fs::read_to_string(&trap).ok()?;
    fs::remove_file(trap).is_ok().then_some(action)
}

fn outage(name: &str) -> Error {
    Code::StoreUnavailable.error(format!("injected at {name}"))
}
