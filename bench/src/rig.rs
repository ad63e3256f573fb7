//! One scenario's PostgreSQL and NATS. Nothing of an earlier scenario, not even its vacuum, runs beside them.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use slotkeep_private_servers::{Nats, Postgres};
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool};

use crate::process::Process;

pub struct Rig {
    pub database: PgPool,
    pub postgres: Postgres,
    pub nats: Nats,
    folder: PathBuf,
}

impl Rig {
    /// The servers have the settings that `slotkeep` gives its own, and also record when each commit was made.
    pub async fn start(folder: &Path) -> Result<Self> {
        let data = folder.join("data");
        let (mut postgres, nats) = tokio::try_join!(Postgres::start(&data), Nats::start(&data))?;
        let mut connection = PgConnection::connect(&postgres.url()).await?;
        sqlx::raw_sql("ALTER SYSTEM SET track_commit_timestamp = on").execute(&mut connection).await?;
        connection.close().await?;
        postgres.restart().await?;
        Ok(Self { database: PgPool::connect(&postgres.url()).await?, postgres, nats, folder: folder.into() })
    }

    pub async fn stop(mut self) -> Result<()> {
        self.database.close().await;
        tokio::try_join!(self.postgres.stop(), self.nats.stop())?;
        Ok(())
    }

    /// Starts `slotkeep` in the background; `name` labels its log and its figures.
    /// `SLOTKEEP_*` variables reach it, so that a setting can be tried.
    pub fn spawn(&self, name: &str, args: &[&str]) -> Result<Process> {
        let mut command = Command::new(slotkeep_binary()?);
        command.args(args).current_dir(&self.folder);
        command.env("DATABASE_URL", self.postgres.url()).env("NATS_URL", self.nats.url());
        command.env("SLOTKEEP_NETWORK", "simulated").env("SLOTKEEP_LISTEN", "127.0.0.1:0");
        // The developer's own endpoints must not be called.
        for endpoints in ["CONFIG", "RPC", "ARCHIVE_RPC", "GRPC", "GRPC_TOKEN", "WS"] {
            command.env_remove(format!("SLOTKEEP_{endpoints}"));
        }
        Process::spawn(name, command, &self.folder)
    }

    /// Runs a command, which must succeed, and gives its standard output.
    pub async fn slotkeep(&self, args: &[&str]) -> Result<String> {
        let process = self.spawn(args.first().context("no command")?, args)?;
        process.succeeded().await?;
        process.output()
    }

    /// Starts `slotkeep run` with `args`, and waits until its services are running.
    pub async fn run(&self, name: &str, args: &[&str]) -> Result<Process> {
        let process = self.spawn(name, &[&["run"], args].concat())?;
        process.address().await?;
        Ok(process)
    }

    pub async fn execute(&self, sql: &str) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.database).await?;
        Ok(())
    }

    /// How many rows `FROM relation` gives; it may go on with `WHERE`.
    pub async fn count(&self, relation: &str) -> Result<i64> {
        let sql = AssertSqlSafe(format!("SELECT count(*) FROM {relation}"));
        Ok(sqlx::query_scalar(sql).fetch_one(&self.database).await?)
    }

    /// Writes out what preparation left in memory, so that the timed work does not pay for it.
    pub async fn flush(&self) -> Result<()> {
        self.execute("CHECKPOINT").await?;
        Ok(rustix::fs::syncfs(File::open(&self.folder)?)?)
    }
}

fn slotkeep_binary() -> Result<PathBuf> {
    let binary = std::env::current_exe()?.with_file_name("slotkeep");
    ensure!(binary.exists(), "{} is missing: build it with `cargo build --workspace`", binary.display());
    Ok(binary)
}
