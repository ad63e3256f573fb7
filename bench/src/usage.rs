//! What processes have used, from `/proc`.

use std::fs;

use anyhow::{Context, Result};

/// Of `/proc/PID/stat`.
struct Stat {
    parent: u32,
    own_ticks: u64,
    reaped_children_ticks: u64,
}

/// User and system time of all a process's threads.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    Ok(seconds(stat(pid)?.own_ticks))
}

/// The same, together with its children, running or ended.
pub fn family_cpu_seconds(pid: u32) -> Result<f64> {
    loop {
        let before = stat(pid)?;
        let pids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let children = pids.filter_map(|other| stat(other).ok()).filter(|other| other.parent == pid);
        let running: u64 = children.map(|child| child.own_ticks).sum();
        // A child that was reaped meanwhile may have been missed.
        if stat(pid)?.reaped_children_ticks == before.reaped_children_ticks {
            return Ok(seconds(before.own_ticks + before.reaped_children_ticks + running));
        }
    }
}

/// The highest resident size so far; `None` once the process has ended.
pub fn peak_memory_bytes(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

fn stat(pid: u32) -> Result<Stat> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = text.rsplit_once(')').context("a process without a name")?;
    let fields: Vec<_> = after_name.split_whitespace().collect();
    // Numbered as in proc(5), where the name is the second.
    let field = |number: usize| anyhow::Ok(fields.get(number - 3).context("a short stat")?.parse::<u64>()?);
    Ok(Stat {
        parent: field(4)?.try_into()?,
        own_ticks: field(14)? + field(15)?,
        reaped_children_ticks: field(16)? + field(17)?,
    })
}

fn seconds(ticks: u64) -> f64 {
    ticks as f64 / rustix::param::clock_ticks_per_second() as f64
}
