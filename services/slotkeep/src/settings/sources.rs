//! The live sources: `--grpc` and `--ws` flags, then the file's `[[source]]` tables.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bytesize::ByteSize;
use clap::{ArgAction, Args, ValueEnum};
use secrecy::SecretString;
use serde::Deserialize;
use slotkeep_model::{Address, Code, Commitment, Filter, Result};
use slotkeep_signal::{Kind, Source};

use super::{
    Tables,
    values::{self, duration, size},
};

/// Each has a coverage row that every claim rewrites.
const MAX_ADDRESSES: usize = 10_000;
const DEFAULT_FILTER: &str = "default";

#[derive(Args, Clone)]
#[command(next_help_heading = "Sources")]
pub struct SourceOptions {
    /// A Yellowstone gRPC server; may be repeated
    #[arg(
        long,
        env = "SLOTKEEP_GRPC",
        value_name = "[CODE=]URL",
        value_delimiter = ' ',
        hide_env_values = true
    )]
    grpc: Vec<String>,
    /// The x-token for --grpc
    #[arg(long, env = "SLOTKEEP_GRPC_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    grpc_token: Option<String>,
    /// Which updates --grpc subscribes to
    #[arg(long, env = "SLOTKEEP_GRPC_UPDATES", default_value = "transactions", value_name = "KIND")]
    grpc_updates: GrpcUpdates,
    /// A WebSocket endpoint; may be repeated
    #[arg(
        long,
        env = "SLOTKEEP_WS",
        value_name = "[CODE=]URL",
        value_delimiter = ' ',
        hide_env_values = true
    )]
    ws: Vec<String>,
    /// Which subscription --ws uses
    #[arg(long, env = "SLOTKEEP_WS_METHOD", default_value = "logs", value_name = "METHOD")]
    ws_method: WsMethod,
    /// Poll the RPC endpoints for new transactions [default: when --rpc is the only source]
    #[arg(long, env = "SLOTKEEP_POLL", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    poll: Option<bool>,
    /// Take only the transactions that name this address; may be repeated [default: all]
    #[arg(long, env = "SLOTKEEP_ADDRESS", value_name = "ADDRESS", value_delimiter = ',', value_parser = values::typed::<Address>)]
    address: Vec<Address>,
    /// Take vote transactions too
    #[arg(long, env = "SLOTKEEP_VOTES", action = ArgAction::SetTrue)]
    votes: bool,
    /// confirmed or finalized
    #[arg(long, env = "SLOTKEEP_COMMITMENT", default_value = "confirmed", value_name = "LEVEL")]
    commitment: Commitment,
    /// Whether to take transactions as a source delivers them, or to fetch each over RPC
    #[arg(
        long,
        env = "SLOTKEEP_PAYLOAD",
        default_value = "direct",
        value_name = "HOW",
        hide_short_help = true
    )]
    payload: Payload,
    /// Have RPC confirm every slot of a stream; false takes its word [default: in full for up to 20 addresses, else by samples]
    #[arg(long, env = "SLOTKEEP_AUDIT", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", hide_short_help = true)]
    audit: Option<bool>,
    /// How often RPC is asked what a source should have by now [default: 2s for polling, else 10s; longer while nothing matches]
    #[arg(long, env = "SLOTKEEP_INTERVAL", value_name = "TIME", value_parser = period, hide_short_help = true)]
    interval: Option<Duration>,
    /// Reopen a stream that shows no new slot for this long
    #[arg(long, env = "SLOTKEEP_STALL_TIMEOUT", default_value = "20s", value_name = "TIME", value_parser = period, hide_short_help = true)]
    stall_timeout: Duration,
    /// The largest message that a stream may send
    #[arg(
        long,
        env = "SLOTKEEP_MAX_MESSAGE_SIZE",
        default_value = "128MiB",
        value_name = "SIZE",
        hide_short_help = true
    )]
    #[arg(value_parser = size(ByteSize::kib(64)..=ByteSize::gib(1)))]
    max_message_size: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum GrpcUpdates {
    Transactions,
    Status,
    Blocks,
}

#[derive(Clone, Copy, ValueEnum)]
enum WsMethod {
    /// logsSubscribe
    Logs,
    /// blockSubscribe
    Block,
    /// Helius's transactionSubscribe
    Transaction,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Payload {
    Direct,
    Hydrate,
}

/// What is left out is as the flags say.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SourceTable {
    code: String,
    provider: Option<String>,
    kind: Kind,
    url: Option<String>,
    token: Option<String>,
    commitment: Option<Commitment>,
    payload: Option<Payload>,
    addresses: Option<Vec<String>>,
    votes: Option<bool>,
    #[serde(default)]
    filters: BTreeMap<String, FilterTable>,
    audit: Option<bool>,
    interval: Option<String>,
    stall_timeout: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FilterTable {
    #[serde(default)]
    addresses: Vec<String>,
    votes: Option<bool>,
}

fn period(text: &str) -> Result<Duration, String> {
    duration(Duration::from_millis(50)..=Duration::from_secs(3600))(text)
}

fn schemes(kind: Kind) -> [&'static str; 2] {
    if kind.protocol() == "websocket" { ["wss", "ws"] } else { ["https", "http"] }
}

impl SourceOptions {
    /// `rpc_flag` tells whether `--rpc` was given, which polls when there is no other source.
    pub fn sources(&self, tables: &Tables, rpc_flag: bool) -> Result<Vec<Source>> {
        let grpc = match self.grpc_updates {
            GrpcUpdates::Transactions => Kind::Yellowstone,
            GrpcUpdates::Status => Kind::YellowstoneStatus,
            GrpcUpdates::Blocks => Kind::YellowstoneBlocks,
        };
        let ws = match self.ws_method {
            WsMethod::Logs => Kind::LogsSubscribe,
            WsMethod::Block => Kind::BlockSubscribe,
            WsMethod::Transaction => Kind::TransactionSubscribe,
        };
        let mut sources = Vec::new();
        for (flag, kind, texts, token) in
            [("grpc", grpc, &self.grpc, self.grpc_token.as_deref()), ("ws", ws, &self.ws, None)]
        {
            for text in texts.iter().filter(|text| !text.is_empty()) {
                let (code, url) = values::coded_url(flag, text, schemes(kind))?;
                let token = token
                    .filter(|token| !token.is_empty())
                    .map(|token| values::secret("--grpc-token", token))
                    .transpose()?;
                sources.push(Source { token, ..self.source(code, kind, url) });
            }
        }
        for table in &tables.sources {
            let code = values::code("a source's code", &table.code)?;
            sources.push(self.source_of(table).map_err(|error| error.within(format!("source {code}")))?);
        }
        if self.poll.unwrap_or(sources.is_empty() && (rpc_flag || !self.address.is_empty())) {
            sources.push(self.source("poll".into(), Kind::Poll, SecretString::default()));
        }
        check(&sources)?;
        Ok(sources)
    }

    /// A flag for a stream that is not there would be passed over, and RPC polled in its place.
    pub fn refuse_stray_flags(&self) -> Result<()> {
        if self.grpc.is_empty() && !matches!(self.grpc_updates, GrpcUpdates::Transactions) {
            return Err(Code::SettingsInvalid.error("--grpc-updates needs --grpc"));
        }
        if self.ws.is_empty() && !matches!(self.ws_method, WsMethod::Logs) {
            return Err(Code::SettingsInvalid.error("--ws-method needs --ws"));
        }
        Ok(())
    }

    /// Whether the only source is the poll that `--address` implies.
    pub fn has_only_addresses(&self, tables: &Tables) -> bool {
        self.poll.is_none() && tables.sources.is_empty()
    }

    fn source(&self, code: String, kind: Kind, url: SecretString) -> Source {
        let filter = Filter { addresses: self.address.iter().copied().collect(), votes: self.votes };
        Source {
            provider: code.clone(),
            code,
            kind,
            url,
            token: None,
            commitment: self.commitment,
            hydrate: self.payload == Payload::Hydrate,
            filters: BTreeMap::from([(DEFAULT_FILTER.into(), filter)]),
            audit: self.audit,
            interval: self.interval.unwrap_or(Duration::from_secs(if kind == Kind::Poll { 2 } else { 10 })),
            slows_when_idle: self.interval.is_none(),
            verifies_signatures: true,
            stall_timeout: self.stall_timeout,
            max_message_bytes: usize::try_from(self.max_message_size).unwrap_or(usize::MAX),
        }
    }

    fn source_of(&self, table: &SourceTable) -> Result<Source> {
        let url = match (table.kind, &table.url) {
            (Kind::Poll, None) => SecretString::default(),
            (Kind::Poll, Some(_)) => {
                return Err(Code::SettingsInvalid.error("polling uses the endpoints, and takes no url"));
            }
            (kind, url) => values::url("url", url.as_deref().unwrap_or_default(), schemes(kind))?,
        };
        let base = self.source(table.code.clone(), table.kind, url);
        Ok(Source {
            provider: values::code("provider", table.provider.as_ref().unwrap_or(&table.code))?,
            token: table.token.as_deref().map(|token| values::secret("token", token)).transpose()?,
            commitment: table.commitment.unwrap_or(self.commitment),
            hydrate: table.payload.unwrap_or(self.payload) == Payload::Hydrate,
            filters: self.filters_of(table)?,
            audit: table.audit.or(self.audit),
            interval: values::from_file("interval", table.interval.as_deref(), period)?
                .unwrap_or(base.interval),
            slows_when_idle: base.slows_when_idle && table.interval.is_none(),
            stall_timeout: values::from_file("stall_timeout", table.stall_timeout.as_deref(), period)?
                .unwrap_or(base.stall_timeout),
            ..base
        })
    }

    fn filters_of(&self, table: &SourceTable) -> Result<BTreeMap<String, Filter>> {
        let filter = |texts: &[String], votes: Option<bool>| {
            Ok(Filter {
                addresses: parse_addresses(texts)?,
                votes: votes.or(table.votes).unwrap_or(self.votes),
            })
        };
        if table.filters.is_empty() {
            let from_flags: Vec<_> = self.address.iter().map(Address::to_string).collect();
            return Ok(BTreeMap::from([(
                DEFAULT_FILTER.into(),
                filter(table.addresses.as_ref().unwrap_or(&from_flags), None)?,
            )]));
        }
        if table.addresses.is_some() {
            return Err(Code::SettingsInvalid.error("give addresses or filters, not both"));
        }
        let named = table.filters.iter().map(|(name, named)| {
            Ok((values::code("a filter's name", name)?, filter(&named.addresses, named.votes)?))
        });
        named.collect()
    }
}

fn parse_addresses(texts: &[String]) -> Result<BTreeSet<Address>> {
    let parse = |(position, text): (usize, &String)| {
        values::typed(text)
            .map_err(|why| Code::SettingsInvalid.error(format!("address {}: {why}", position + 1)))
    };
    texts.iter().enumerate().map(parse).collect()
}

impl Tables {
    /// The addresses of every `[[source]]` and of its filters.
    pub fn list_source_addresses(&self) -> Result<BTreeSet<Address>> {
        let mut addresses = BTreeSet::new();
        for table in &self.sources {
            for texts in table.addresses.iter().chain(table.filters.values().map(|filter| &filter.addresses))
            {
                addresses.append(&mut parse_addresses(texts)?);
            }
        }
        Ok(addresses)
    }
}

fn check(sources: &[Source]) -> Result<()> {
    for (position, source) in sources.iter().enumerate() {
        if sources[..position].iter().any(|other| other.code == source.code) {
            return Err(Code::SettingsInvalid.error(format!("two sources have the code {}", source.code)));
        }
        if source.filters.values().map(|filter| filter.addresses.len()).sum::<usize>() > MAX_ADDRESSES {
            return Err(Code::SettingsInvalid
                .error(format!("source {} has more than {MAX_ADDRESSES} addresses", source.code)));
        }
    }
    Ok(())
}
