//! The hardware and the versions that a report's figures belong to.

use anyhow::{Context, Result};
use serde::Serialize;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
};

use crate::{bench::Bench, rig::Rig};

#[derive(Serialize)]
pub struct Machine {
    pub hardware: String,
    pub versions: String,
}

impl Machine {
    pub async fn describe(bench: &Bench) -> Result<Self> {
        let hardware = Self::hardware()?;
        let folder = tempfile::tempdir_in(bench.folder())?;
        let rig = Rig::start(folder.path()).await?;
        let versions = Self::versions(&rig).await?;
        rig.stop().await?;
        Ok(Self { hardware, versions })
    }

    fn hardware() -> Result<String> {
        let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        let system = System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::everything()))?;
        let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
        Ok(format!(
            "{} cores of {}, {:.1} GiB, {}; load average {:.1} at the start",
            std::thread::available_parallelism()?,
            system.cpus().first().map_or("an unknown processor", |cpu| cpu.brand()),
            memory as f64 / f64::from(1 << 30),
            System::kernel_long_version()?,
            System::load_average()?.one,
        ))
    }

    async fn versions(rig: &Rig) -> Result<String> {
        let postgres: String = sqlx::query_scalar(
            "SELECT format('%s with shared_buffers %s, fsync %s, synchronous_commit %s',
                           split_part(current_setting('server_version'), ' ', 1), current_setting('shared_buffers'),
                           current_setting('fsync'), current_setting('synchronous_commit'))",
        )
        .fetch_one(&rig.database)
        .await?;
        let slotkeep = rig.slotkeep(&["--version"]).await?;
        let build = if cfg!(debug_assertions) { "DEBUG build" } else { "release build" };
        Ok(format!("{} ({build}); PostgreSQL {postgres}; NATS {}", slotkeep.trim(), nats_version(rig).await?))
    }
}

/// From the greeting that the server sends to each client.
async fn nats_version(rig: &Rig) -> Result<String> {
    let url = rig.nats.url();
    let (_, address) = url.rsplit_once('@').context("the NATS URL has no user")?;
    let mut greeting = String::new();
    BufReader::new(TcpStream::connect(address).await?).read_line(&mut greeting).await?;
    let info: serde_json::Value = serde_json::from_str(greeting.trim_start_matches("INFO"))?;
    Ok(info["version"].as_str().context("NATS gave no version")?.into())
}
