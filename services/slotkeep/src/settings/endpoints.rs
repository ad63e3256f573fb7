//! The RPC endpoints: `--rpc` flags, then the file's `[[endpoint]]` tables.

use std::time::Duration;

use clap::Args;
use serde::Deserialize;
use slotkeep_model::{Address, Network, Result};
use slotkeep_rpc::Endpoint;

use super::{
    Tables,
    values::{self, count, duration},
};

const SCHEMES: [&str; 2] = ["https", "http"];

#[derive(Args, Clone)]
#[command(next_help_heading = "RPC")]
pub struct RpcOptions {
    /// A JSON-RPC endpoint; repeat it, in order of preference. CODE names it in logs and observations
    #[arg(
        long,
        env = "SLOTKEEP_RPC",
        value_name = "[CODE=]URL",
        value_delimiter = ' ',
        hide_env_values = true
    )]
    pub rpc: Vec<String>,
    /// An endpoint for the old slots that the others lack
    #[arg(
        long,
        env = "SLOTKEEP_ARCHIVE_RPC",
        value_name = "[CODE=]URL",
        value_delimiter = ' ',
        hide_env_values = true
    )]
    archive_rpc: Vec<String>,
    /// The most calls a second to each endpoint, for all processes together [default: what the endpoint allows]
    #[arg(long, env = "SLOTKEEP_RPC_RATE", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    rpc_rate: Option<u32>,
    /// The most calls to each endpoint in one UTC day; live work may use all of it, other work 80%
    #[arg(long, env = "SLOTKEEP_RPC_DAILY_CAP", value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    rpc_daily_cap: Option<u64>,
    /// Vouches for endpoints that give no genesis hash: the name or genesis hash of their network
    #[arg(long, env = "SLOTKEEP_RPC_NETWORK", value_name = "NAME", value_parser = parse_genesis_hash, hide_short_help = true)]
    rpc_network: Option<String>,
    /// With several endpoints, compare each signature list with a second one's; false saves those calls
    #[arg(long, env = "SLOTKEEP_CROSS_CHECK", value_name = "BOOL", default_value_t = true)]
    #[arg(action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    cross_check: bool,
    /// How long one call may take
    #[arg(long, env = "SLOTKEEP_RPC_TIMEOUT", default_value = "30s", value_name = "TIME", value_parser = timeout)]
    rpc_timeout: Duration,
    /// How long a signalled transaction may stay missing before it becomes a dead letter
    #[arg(
        long,
        env = "SLOTKEEP_HYDRATION_DEADLINE",
        default_value = "1h",
        value_name = "TIME",
        hide_short_help = true
    )]
    #[arg(value_parser = duration(Duration::from_secs(1)..=Duration::from_secs(30 * 86_400)))]
    hydration_deadline: Duration,
    /// From this many wanted transactions in one slot on, fetch the block instead [default: 32, or 2 while calls are scarce]
    #[arg(long, env = "SLOTKEEP_BLOCK_THRESHOLD", value_name = "N", hide_short_help = true)]
    #[arg(value_parser = count(1..=1_000_000))]
    block_threshold: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EndpointTable {
    code: String,
    provider: Option<String>,
    url: String,
    token: Option<String>,
    rate: Option<u32>,
    daily_cap: Option<u64>,
    #[serde(default)]
    archive: bool,
    timeout: Option<String>,
    network: Option<String>,
}

fn timeout(text: &str) -> Result<Duration, String> {
    duration(Duration::from_millis(10)..=Duration::from_secs(3600))(text)
}

fn parse_genesis_hash(text: &str) -> Result<String, String> {
    let text = text.trim();
    let network = Network::new(text, None).map(|network| network.genesis_hash().to_owned());
    network
        .or_else(|_| text.parse::<Address>().map(|hash| hash.to_string()))
        .map_err(|_| "it must be mainnet, devnet, testnet, simulated or a genesis hash".into())
}

impl RpcOptions {
    pub fn endpoints(&self, tables: &Tables) -> Result<Vec<Endpoint>> {
        let mut endpoints = Vec::new();
        for (flag, texts, archive) in [("rpc", &self.rpc, false), ("archive-rpc", &self.archive_rpc, true)] {
            for text in texts.iter().filter(|text| !text.is_empty()) {
                let (code, url) = values::coded_url(flag, text, SCHEMES)?;
                let (max_rate, daily_cap, timeout) = (self.rpc_rate, self.rpc_daily_cap, self.rpc_timeout);
                endpoints.push(Endpoint {
                    provider: code.clone(),
                    code,
                    url,
                    token: None,
                    max_rate,
                    daily_cap,
                    archive,
                    timeout,
                    assumed_genesis_hash: self.rpc_network.clone(),
                });
            }
        }
        for table in &tables.endpoints {
            let code = values::code("an endpoint's code", &table.code)?;
            endpoints.push(self.endpoint(table).map_err(|error| error.within(format!("endpoint {code}")))?);
        }
        Ok(endpoints)
    }

    fn endpoint(&self, table: &EndpointTable) -> Result<Endpoint> {
        Ok(Endpoint {
            code: table.code.clone(),
            provider: values::code("provider", table.provider.as_ref().unwrap_or(&table.code))?,
            url: values::url("url", &table.url, SCHEMES)?,
            token: table.token.as_deref().map(|token| values::secret("token", token)).transpose()?,
            max_rate: table.rate.or(self.rpc_rate),
            daily_cap: table.daily_cap.or(self.rpc_daily_cap),
            archive: table.archive,
            timeout: values::from_file("timeout", table.timeout.as_deref(), timeout)?
                .unwrap_or(self.rpc_timeout),
            assumed_genesis_hash: values::from_file("network", table.network.as_deref(), parse_genesis_hash)?
                .or_else(|| self.rpc_network.clone()),
        })
    }

    pub fn make_chain_reader(&self, pool: &slotkeep_rpc::Pool) -> slotkeep_history::ChainReader {
        slotkeep_history::ChainReader::new(pool.clone(), self.cross_check)
    }

    pub fn hydration(&self) -> slotkeep_hydration::Settings {
        slotkeep_hydration::Settings {
            deadline: self.hydration_deadline,
            block_threshold: self.block_threshold,
        }
    }
}
