//! How a node behaves as a whole.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use crate::{FilterLimits, MAINNET_GENESIS_HASH, Provider, RateLimit, Tls};

/// The default is a healthy mainnet node on free loopback ports. All but the addresses and `tls` can be
/// changed while it runs, through [`Node::configure`](crate::Node::configure).
#[derive(Clone)]
pub struct Settings {
    pub rpc_listen: SocketAddr,
    pub ws_listen: SocketAddr,
    pub grpc_listen: SocketAddr,
    pub tls: Option<Tls>,
    /// Required as `x-token` over gRPC, and anywhere in the path or query otherwise.
    pub token: Option<String>,
    pub genesis_hash: String,
    /// Earlier slots are pruned.
    pub first_available_slot: u64,
    /// How far the node is behind the chain's tip.
    pub lag_slots: u64,
    /// Closes every connection, and each new one as soon as it is made.
    pub down: bool,
    /// Whose errors, prices and missing methods the node has. [`Provider::get_settings`] also sets the limits.
    pub provider: Provider,
    /// JSON-RPC calls, over HTTP or WebSocket, that exceed any of these are refused.
    pub rate_limits: Vec<RateLimit>,
    /// A further limit, on the calls in any one second.
    pub calls_per_second: Option<usize>,
    /// Calls are refused once this many credits are billed.
    pub quota_credits: Option<u64>,
    pub filter_limits: FilterLimits,
    /// Whether `failed: true` in `transactionSubscribe` means "failed ones too", or "only failed ones".
    pub failed_includes_successes: bool,
    /// Error texts quote the request's URL, token included.
    pub errors_echo_url: bool,
    /// What Yellowstone does with `from_slot`.
    pub replay: Replay,
    pub ping_interval: Duration,
    /// A subscriber that falls further behind is dropped as lagged. With `None` it is waited for.
    pub max_reader_lag_slots: Option<u64>,
    /// Yellowstone sends a slot's block meta before its transactions.
    pub block_meta_first: bool,
    /// The log of calls grows without bound, so a long-lived node turns it off.
    pub record_calls: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Replay {
    /// Reaches back this many slots. Anything older is `OutOfRange`.
    Window(u64),
    /// Refused with `Internal`.
    Disabled,
    /// Accepted from any slot, but only live updates follow.
    Empty,
}

impl Default for Settings {
    fn default() -> Self {
        let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        Self {
            rpc_listen: any_port,
            ws_listen: any_port,
            grpc_listen: any_port,
            tls: None,
            token: None,
            genesis_hash: MAINNET_GENESIS_HASH.into(),
            first_available_slot: 0,
            lag_slots: 0,
            down: false,
            provider: Provider::default(),
            rate_limits: Vec::new(),
            calls_per_second: None,
            quota_credits: None,
            filter_limits: FilterLimits::default(),
            failed_includes_successes: true,
            errors_echo_url: false,
            replay: Replay::Window(150),
            ping_interval: Duration::from_secs(10),
            max_reader_lag_slots: None,
            block_meta_first: false,
            record_calls: true,
        }
    }
}
