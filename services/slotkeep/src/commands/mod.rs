//! One module for each command. Each returns whether it wholly succeeded, and `sql` returns psql's exit status.

pub mod backfill;
pub mod backup;
pub mod conflicts;
pub mod coverage;
pub mod dead_letters;
pub mod doctor;
pub mod export;
pub mod get;
pub mod import;
pub mod jobs;
pub mod replay;
pub mod restore;
pub mod retain;
pub mod run;
pub mod sql;
pub mod status;
pub mod verify;
pub mod why;

use std::{os::unix::process::CommandExt, process::ExitCode};

use slotkeep_model::{Code, Error, Result};

use crate::{
    cli::{Cli, Command},
    instance::Instance,
    settings::{StoreOptions, Tables},
    terminal::say,
};

pub async fn dispatch(cli: Cli) -> Result<ExitCode> {
    let Cli { command, store, tables } = cli;
    let mut endpoints = Vec::new();
    if let Command::Run(options) = &command {
        // Before any server is started for nothing.
        endpoints = options.acquisition(&tables)?.endpoints;
        options.retention.policy()?;
    }
    if let Command::Retain(options) = &command {
        options.policy()?;
    }
    if let Command::Backfill(options) = &command {
        endpoints = options.endpoints(&tables)?;
    }
    let may_create = matches!(
        command,
        Command::Run(_)
            | Command::Import(_)
            | Command::Backfill(_)
            | Command::Doctor(_)
            | Command::Restore(_)
            | Command::Migrate
    );
    let instance = Instance::find(&store, may_create, endpoints).await?;
    let is_service = matches!(command, Command::Run(_));
    let outcome = tokio::select! {
        outcome = execute(&instance, command, &store, &tables) => outcome,
        error = instance.wait_for_network_change() => Err(error),
        never = instance.renew_endpoint_limits() => never,
    };
    let must_restart = match &outcome {
        Err(error) if is_service => instance.is_network_outdated(error).await,
        _ => false,
    };
    let outcome = outcome.map_err(|error| instance.explain_outage(error));
    let released = instance.release().await;
    if must_restart {
        return Err(restart_process());
    }
    outcome.and_then(|exit_code| released.map(|()| exit_code))
}

/// Replaces this process with a new run of the same command line, and returns only if that fails.
fn restart_process() -> Error {
    tracing::info!("restarting, because the empty store takes another network than the provisional one");
    let error = match std::env::current_exe() {
        Ok(program) => std::process::Command::new(program).args(std::env::args_os().skip(1)).exec(),
        Err(error) => error,
    };
    Code::RuntimeInvalid.error(format!("the store's network changed, and the restart failed: {error}"))
}

async fn execute(
    instance: &Instance,
    command: Command,
    store: &StoreOptions,
    tables: &Tables,
) -> Result<ExitCode> {
    let succeeded = match command {
        Command::Sql(options) => return sql::run(instance, options).await,
        Command::Run(options) => run::run(instance, &options, store, tables).await,
        Command::Import(options) => import::run(instance, options).await,
        Command::Backfill(options) => backfill::run(instance, &options, tables).await,
        Command::Jobs(options) => jobs::run(instance, options).await,
        Command::Coverage(options) => coverage::run(instance, options).await,
        Command::Replay(options) => replay::run(instance, options).await,
        Command::Get(options) => get::run(instance, options).await,
        Command::Status(options) => status::run(instance, options).await,
        Command::Why(options) => why::run(instance, options).await,
        Command::Conflicts(options) => conflicts::run(instance, options).await,
        Command::DeadLetters(options) => dead_letters::run(instance, options).await,
        Command::Doctor(options) => doctor::run(instance, &options, tables).await,
        Command::Export(options) => export::run(instance, &options, &store.data_dir).await,
        Command::Verify(options) => verify::run(instance, options).await,
        Command::Retain(options) => retain::run(instance, *options).await,
        Command::Backup(options) => backup::run(instance, options).await,
        Command::Restore(options) => restore::run(instance, options, &store.data_dir).await,
        Command::Migrate => migrate(instance).await,
    }?;
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn migrate(instance: &Instance) -> Result<bool> {
    let (store, applied) = instance.migrate().await?;
    say(format!("Applied {applied} migrations; the {} store is up to date.", store.identity().network));
    if let Some(changed) = instance.reshape_streams(&store).await? {
        say(format!("Changed {changed} streams; all have the size and the replicas that were asked for."));
    }
    Ok(true)
}
