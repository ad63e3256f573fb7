//! `slotkeep sql`

use std::{
    io::{self, IsTerminal, Write},
    os::unix::process::ExitStatusExt,
    process::ExitCode,
};

use clap::Args;
use slotkeep_model::{Code, Error, Result};
use slotkeep_store::psql::{READ_ONLY_CHECK, READ_ONLY_OPTION};
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
};

use crate::{instance::Instance, postgres_client::build_client_command};

#[derive(Args)]
#[command(after_help = "Exits with psql's status.")]
pub struct Options {
    /// SQL to run [default: an interactive session, or standard input]
    query: Option<String>,
    /// Allow statements that change the store
    #[arg(long)]
    write: bool,
    /// Print results as CSV
    #[arg(long)]
    csv: bool,
}

pub async fn run(instance: &Instance, options: Options) -> Result<ExitCode> {
    let is_interactive = options.query.is_none() && io::stdin().is_terminal();
    let mut psql = build_psql_command(instance).await?;
    if !options.write {
        make_read_only(instance, &mut psql).await?;
    }
    if !is_interactive {
        psql.args(["--set=ON_ERROR_STOP=1", "--no-psqlrc"]);
    }
    psql.args(options.csv.then_some("--csv")).args(options.query.map(|query| format!("--command={query}")));

    // Ctrl-C reaches psql too, and cancels its statement. This process must keep the private servers running.
    let _interrupt = signal(SignalKind::interrupt()).map_err(build_run_error)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(build_run_error)?;
    let mut child = psql.spawn().map_err(build_run_error)?;
    let status = tokio::select! {
        status = child.wait() => status,
        _ = terminate.recv() => child.kill().await.and(child.wait().await),
    };
    let status = status.map_err(build_run_error)?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

async fn build_psql_command(instance: &Instance) -> Result<Command> {
    let mut command = Command::from(build_client_command("psql", instance.database_url(), None).await?);
    command.kill_on_drop(true);
    Ok(command)
}

/// Fails unless the startup option reaches the server. Behind a pooler, a session-level `SET` would apply to
/// other clients, and a read-only transaction would end at the user's first `COMMIT`.
async fn make_read_only(instance: &Instance, psql: &mut Command) -> Result<()> {
    let from_url =
        psql.as_std().get_envs().find(|(name, _)| *name == "PGOPTIONS").and_then(|(_, value)| value);
    let mut options = from_url.map(Into::into).or_else(|| std::env::var_os("PGOPTIONS")).unwrap_or_default();
    options.push(format!(" {READ_ONLY_OPTION}"));

    let mut check = build_psql_command(instance).await?;
    check.env("PGOPTIONS", &options).args(["--no-psqlrc", "--no-password", "--no-align", "--tuples-only"]);
    let output = check.args(["--command", READ_ONLY_CHECK]).output().await.map_err(build_run_error)?;
    if output.stdout.trim_ascii() == b"on" {
        psql.env("PGOPTIONS", options);
        return Ok(());
    }
    io::stderr().write_all(&output.stderr).map_err(build_run_error)?;
    Err(Code::SettingsInvalid.error(
        "psql cannot open a read-only session. Behind a connection pooler, put PostgreSQL's own port in \
         DATABASE_URL, or add default_transaction_read_only to PgBouncer's track_extra_parameters",
    ))
}

fn build_run_error(cause: io::Error) -> Error {
    Code::RuntimeInvalid.error(format!("cannot run psql: {cause}"))
}
