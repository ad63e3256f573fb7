//! Settings: flags, then `SLOTKEEP_*` variables, then `slotkeep.toml`.
//!
//! Each setting is defined once, as a flag with a variable. The file supplies the flags' defaults, so
//! all three pass the same checks.

mod console;
mod endpoints;
mod layers;
mod nats;
mod picking;
mod retention;
mod sources;
pub mod values;

use std::{path::PathBuf, time::Duration};

use clap::{ArgAction, Args, builder::BoolishValueParser};
pub use console::ConsoleOptions;
pub use endpoints::RpcOptions;
pub use layers::{Tables, config_path, load};
use nats::NatsOptions;
pub use picking::{ListOptions, Which};
pub use retention::RetentionOptions;
use slotkeep_model::{Code, Network, Result};
use slotkeep_runtime::trace::LogFormat;
use slotkeep_store::DEFAULT_PARTITION_SLOTS;
pub use sources::SourceOptions;
use values::{count, duration};

/// What every command needs to reach its store.
#[derive(Args, Clone)]
#[command(next_help_heading = "Store")]
pub struct StoreOptions {
    /// Where the private PostgreSQL and NATS keep their data
    #[arg(long, global = true, env = "SLOTKEEP_DATA_DIR", default_value = "data", value_name = "DIR")]
    pub data_dir: PathBuf,
    /// mainnet, devnet, testnet, simulated, or a name of your own with --genesis-hash [default: the store's, or the first endpoint's]
    #[arg(long, global = true, env = "SLOTKEEP_NETWORK", value_name = "NAME")]
    network: Option<String>,
    /// The genesis hash of a network of your own
    #[arg(long, global = true, env = "SLOTKEEP_GENESIS_HASH", value_name = "HASH", hide_short_help = true)]
    genesis_hash: Option<String>,
    /// Whether each transaction's first signature is verified; only a network of your own may turn it off
    #[arg(
        long,
        global = true,
        env = "SLOTKEEP_VERIFY_SIGNATURES",
        value_name = "BOOL",
        hide_short_help = true
    )]
    #[arg(default_value_t = true, action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub verify_signatures: bool,
    /// The settings file [default: slotkeep.toml, if there is one]
    #[arg(long, global = true, env = "SLOTKEEP_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The slots in one partition of a new store, a multiple of 1024
    #[arg(long, global = true, env = "SLOTKEEP_PARTITION_SLOTS", value_name = "N", hide_short_help = true)]
    #[arg(default_value_t = DEFAULT_PARTITION_SLOTS, value_parser = partition_slots)]
    pub partition_slots: i64,
    /// Whether private servers may be started when DATABASE_URL and NATS_URL are unset
    #[arg(
        long,
        global = true,
        env = "SLOTKEEP_PRIVATE_SERVERS",
        value_name = "BOOL",
        hide_short_help = true
    )]
    #[arg(default_value_t = true, action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub private_servers: bool,
    /// error, warn, info or debug
    #[arg(
        long,
        global = true,
        env = "SLOTKEEP_LOG_LEVEL",
        default_value = "info",
        value_name = "LEVEL",
        hide_short_help = true
    )]
    pub log_level: tracing::Level,
    /// text, or json for one object per line
    #[arg(long, global = true, env = "SLOTKEEP_LOG_FORMAT", value_name = "FORMAT", hide_short_help = true)]
    #[arg(default_value = "text", value_parser = log_format)]
    pub log_format: LogFormat,
    #[command(flatten)]
    pub nats: NatsOptions,
}

impl StoreOptions {
    pub fn network(&self) -> Result<Option<Network>> {
        if self.network.is_none() && self.genesis_hash.is_some() {
            return Err(Code::SettingsInvalid.error("--genesis-hash needs --network, to name that network"));
        }
        self.network.as_deref().map(|name| Network::new(name, self.genesis_hash.as_deref())).transpose()
    }
}

fn log_format(text: &str) -> Result<LogFormat, &'static str> {
    text.parse().map_err(|_| "it must be text or json")
}

fn partition_slots(text: &str) -> Result<i64, String> {
    let slots = text.parse().ok().filter(|slots| (1024..=1 << 32).contains(slots) && slots % 1024 == 0);
    slots.ok_or_else(|| "it must be a multiple of 1024, up to 4294967296".into())
}

/// How the services behind the sources work.
#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Pipeline")]
pub struct PipelineOptions {
    /// Commits under way at once, in each of raw-persist and core-extract
    #[arg(long, env = "SLOTKEEP_WORKERS", default_value = "2", value_name = "N", value_parser = count(1..=8))]
    pub workers: usize,
    /// How long a stop waits for the work in hand
    #[arg(long, env = "SLOTKEEP_SHUTDOWN_DRAIN_TIMEOUT", default_value = "20s", value_name = "TIME")]
    #[arg(value_parser = duration(Duration::from_millis(1)..=Duration::from_secs(3600)))]
    pub shutdown_drain_timeout: Duration,
}
