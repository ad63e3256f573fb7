//! `--address` of a backfill, which also takes the addresses that `run` is configured with.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};
use slotkeep_model::Address;

use crate::settings::values;

const ID: &str = "address";

/// Written by hand, because the derived form does not tell a flag from a setting: only the flag conflicts
/// with `--all` and `--signatures`.
pub(super) struct AddressOption {
    pub addresses: Vec<Address>,
    pub is_flag: bool,
}

impl Args for AddressOption {
    fn augment_args(command: Command) -> Command {
        command.arg(
            Arg::new(ID)
                .long(ID)
                .env("SLOTKEEP_ADDRESS")
                .value_name("ADDRESS")
                .value_delimiter(',')
                .action(ArgAction::Append)
                .value_parser(values::typed::<Address>)
                .help("The transactions that name this address; may be repeated [default: those of slotkeep.toml]"),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for AddressOption {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self {
            addresses: matches.get_many(ID).into_iter().flatten().copied().collect(),
            is_flag: matches.value_source(ID) == Some(ValueSource::CommandLine),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|option| *self = option)
    }
}
