//! Lays the flags over the variables over the file, and refuses what none of them knows.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use clap::{Arg, Command, CommandFactory, FromArgMatches};
use serde::{Deserialize, de::DeserializeOwned};
use slotkeep_model::{Code, Error, Result};
use toml::{Table, Value};

use super::{StoreOptions, endpoints::EndpointTable, sources::SourceTable};
use crate::{cli::Cli, help::add_help};

const DEFAULT_FILE: &str = "slotkeep.toml";
/// Read by the private servers, not by a flag.
const OTHER_VARIABLES: [&str; 2] = ["SLOTKEEP_POSTGRES_BIN", "SLOTKEEP_NATS_SERVER"];
/// A variable this close to a setting's is a misspelling. Others may be another program's, such as
/// those that Kubernetes sets for a service called slotkeep.
const MISSPELT_FROM: f64 = 0.85;

/// What only the file can say.
#[derive(Default)]
pub struct Tables {
    pub(super) endpoints: Vec<EndpointTable>,
    pub(super) sources: Vec<SourceTable>,
}

pub fn config_path(options: &StoreOptions) -> PathBuf {
    options.config.clone().unwrap_or_else(|| DEFAULT_FILE.into())
}

/// Reads this process's settings; called again, it sees a changed file.
pub fn load() -> Result<Cli> {
    // Flags and variables alone first, so that help never shows a secret from the file.
    let without_file = add_help(Cli::command())
        .try_get_matches()
        .and_then(|matches| Cli::from_arg_matches(&matches))
        .unwrap_or_else(|error| exit_with_usage(&error));
    let mut command = Cli::command();
    check_variables(&command)?;
    let path = config_path(&without_file.store);
    if without_file.store.config.is_none() && !path.exists() {
        return Ok(without_file);
    }
    let in_file = |error: Error| error.within(path.display());
    let mut file = read_file(&path).map_err(in_file)?;
    let tables = Tables {
        endpoints: take_tables(&mut file, "endpoint").map_err(in_file)?,
        sources: take_tables(&mut file, "source").map_err(in_file)?,
    };
    for (key, value) in &file {
        command = with_default(command, key, value).map_err(in_file)?;
    }
    let cli =
        command.try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)).map_err(|error| {
            let text = without_urls(&error);
            in_file(
                Code::SettingsInvalid
                    .error(text.lines().next().unwrap_or_default().trim_start_matches("error: ")),
            )
        })?;
    Ok(Cli { tables, ..cli })
}

fn exit_with_usage(error: &clap::Error) -> ! {
    if !error.use_stderr() || !error.to_string().contains("://") {
        error.exit();
    }
    eprint!("{}", without_urls(error));
    std::process::exit(error.exit_code())
}

/// The parser quotes a misplaced argument, and a URL may hold a key.
fn without_urls(error: &clap::Error) -> String {
    let text = error.to_string();
    text.split('\'')
        .map(|part| if part.contains("://") { "<a URL>" } else { part })
        .collect::<Vec<_>>()
        .join("'")
}

/// Every flag that has a variable is a setting.
fn settings(command: &Command) -> impl Iterator<Item = &Arg> {
    let all = std::iter::once(command).chain(command.get_subcommands()).flat_map(Command::get_arguments);
    all.filter(|arg| arg.get_env().is_some())
}

fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = known.into_iter().map(|known| (strsim::jaro(word, known), known));
    scored
        .filter(|(score, _)| *score >= MISSPELT_FROM)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}

fn check_variables(command: &Command) -> Result<()> {
    let known = settings(command).filter_map(|arg| arg.get_env()?.to_str()).chain(OTHER_VARIABLES);
    let known: BTreeSet<_> = known.filter_map(|name| name.strip_prefix("SLOTKEEP_")).collect();
    for (name, _) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let unknown = name
            .strip_prefix("SLOTKEEP_")
            .filter(|name| !known.contains(name) && !name.contains("_PORT") && !name.contains("SERVICE_"));
        if let Some(meant) =
            unknown.and_then(|name| closest(name.trim_end_matches("_URL"), known.iter().copied()))
        {
            return Err(Code::SettingsInvalid
                .error(format!("{name} is not a setting: did you mean SLOTKEEP_{meant}?")));
        }
    }
    Ok(())
}

/// The parser's own rendering quotes the line, which may hold a token.
fn read_file(path: &Path) -> Result<Table> {
    let text = super::values::read_text_file(path)
        .map_err(|error| Code::SettingsInvalid.error(error.to_string()))?;
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        Code::SettingsInvalid.error(format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
    })
}

fn take_tables<T: DeserializeOwned>(file: &mut Table, name: &str) -> Result<Vec<T>> {
    let tables = file.remove(name).map(Vec::deserialize).transpose().map_err(|error: toml::de::Error| {
        // A misplaced string is quoted in full; only names are safe to repeat.
        let message = error.to_string().replace('\n', " ");
        let mut parts: Vec<_> = message.split('"').collect();
        if parts.len() > 2 {
            parts.splice(1..parts.len() - 1, ["…"]);
        }
        Code::SettingsInvalid.error(format!("[[{name}]]: {}", parts.join("\"").trim()))
    })?;
    Ok(tables.unwrap_or_default())
}

fn with_default(command: Command, key: &str, value: &Value) -> Result<Command> {
    let names: BTreeSet<_> =
        settings(&command).filter_map(Arg::get_long).map(|long| long.replace('-', "_")).collect();
    let long = key.replace('_', "-");
    if !names.contains(&key.replace('-', "_")) || key == "config" {
        let hint = closest(key, names.iter().map(String::as_str).chain(["endpoint", "source"]));
        let hint = hint.map(|meant| format!(": did you mean {meant}?")).unwrap_or_default();
        return Err(Code::SettingsInvalid.error(format!("{key} is not a setting{hint}")));
    }
    let values =
        value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(|value| match value {
            Value::String(text) => Ok(text.clone()),
            Value::Table(_) | Value::Array(_) => {
                Err(Code::SettingsInvalid.error(format!("{key} takes plain values")))
            }
            other => Ok(other.to_string()),
        });
    let values = values.collect::<Result<Vec<_>>>()?;
    let takes_many = |arg: &Arg| matches!(arg.get_action(), clap::ArgAction::Append);
    if values.len() != 1 && !settings(&command).any(|arg| arg.get_long() == Some(&long) && takes_many(arg)) {
        return Err(Code::SettingsInvalid.error(format!("{key} takes one value")));
    }
    let set = |arg: Arg| match arg.get_env().is_some() && arg.get_long() == Some(&long) {
        true => arg.default_values(values.clone()),
        false => arg,
    };
    Ok(command.mut_args(set).mut_subcommands(|subcommand| subcommand.mut_args(set)))
}
