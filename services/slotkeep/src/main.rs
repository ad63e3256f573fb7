//! The `slotkeep` command line.

mod budget;
mod cli;
mod commands;
mod help;
mod instance;
mod postgres_client;
mod roles;
mod settings;
mod terminal;

use std::process::ExitCode;

use slotkeep_model::{Code, Error, Result};
use slotkeep_runtime::{
    arm_failpoints,
    trace::{self, LogFormat},
};

use crate::cli::Cli;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    slotkeep_private_servers::keeper_main_if_asked();
    let _failpoints = arm_failpoints();
    let cli = match settings::load() {
        Ok(cli) => cli,
        Err(error) => return report(&error, LogFormat::Text),
    };
    let format = cli.store.log_format;
    run(cli).unwrap_or_else(|error| report(&error, format))
}

fn run(cli: Cli) -> Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|error| Code::RuntimeInvalid.error(format!("the async runtime could not start: {error}")))?;
    let _context = runtime.enter();
    let _telemetry = trace::init(cli.store.log_level, cli.store.log_format, terminal::log_writer)?;
    runtime.block_on(commands::dispatch(cli))
}

fn report(error: &Error, format: LogFormat) -> ExitCode {
    if format == LogFormat::Json && tracing::enabled!(tracing::Level::ERROR) {
        tracing::error!(code = %error.code, "{}", error.message);
    } else {
        eprintln!("error: {error}");
    }
    ExitCode::from(if error.code == Code::SettingsInvalid { 2 } else { 1 })
}
