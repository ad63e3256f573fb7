//! A node: one view of a chain, served over three protocols.

pub mod calls;
pub mod faults;
mod filter;
mod grpc;
pub mod provider;
mod rpc;
mod session;
pub mod settings;
mod socket;
mod state;
pub mod tls;
pub mod usage;
mod websocket;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::serve::Listener as _;
use tokio::runtime::{self, Runtime};
use yellowstone_grpc_proto::geyser::SubscribeRequest;

use self::faults::Rule;
pub use self::grpc::limits::FilterLimits;
use self::socket::Listener;
use self::state::{State, Subscriptions};
use crate::{Break, Call, Chain, Fault, Method, Scope, Settings};

/// Long enough for a loaded machine, short enough that a broken test ends.
const WAIT_LIMIT: Duration = Duration::from_secs(60);

/// Serves until it is dropped. It runs on threads of its own, so a test may block while it answers.
pub struct Node {
    state: Arc<State>,
    rpc: SocketAddr,
    ws: SocketAddr,
    grpc: SocketAddr,
    runtime: Option<Runtime>,
}

impl Node {
    pub fn start(chain: &Chain, settings: Settings) -> Result<Self> {
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("simchain")
            .enable_all()
            .build()?;
        let mut node = Self {
            rpc: settings.rpc_listen,
            ws: settings.ws_listen,
            grpc: settings.grpc_listen,
            state: Arc::new(State::new(chain.clone(), settings)),
            runtime: None,
        };
        let handle = node.runtime.insert(runtime).handle().clone();
        let _inside = handle.enter();
        let state = &node.state;
        let bind = |address: &mut SocketAddr, protocol| -> Result<Listener> {
            let listener = Listener::bind(state, *address, protocol)
                .with_context(|| format!("listening on {address}"))?;
            *address = listener.local_addr()?;
            Ok(listener)
        };
        bind(&mut node.rpc, "http/1.1")?.serve(rpc::router(state.clone()));
        bind(&mut node.grpc, "h2")?.serve(grpc::router(state.clone()));
        tokio::spawn(websocket::serve(bind(&mut node.ws, "http/1.1")?, state.clone()));
        Ok(node)
    }

    /// With the token, if there is one, in its query.
    pub fn rpc_url(&self) -> String {
        self.origin("http", self.rpc) + &self.token_query()
    }

    /// With the token, if there is one, in its query.
    pub fn ws_url(&self) -> String {
        self.origin("ws", self.ws) + &self.token_query()
    }

    pub fn grpc_url(&self) -> String {
        self.origin("http", self.grpc)
    }

    /// Changes settings, with effect from now on.
    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        self.state.settings.send_modify(change);
        if self.state.setting(|settings| settings.down) {
            std::mem::take(&mut self.state.records().connections).cancel();
        }
    }

    /// Adds a fault to those in force.
    pub fn inject(&self, fault: Fault, scope: Scope) {
        self.state.records().rules.push(Rule::new(fault, scope));
    }

    /// Withdraws every injected fault. Settings stay.
    pub fn heal(&self) {
        self.state.records().rules.clear();
    }

    /// How often the faults in force have struck, for a test to prove that they did.
    pub fn faults_struck(&self) -> u64 {
        self.state.records().rules.iter().map(|rule| rule.struck).sum()
    }

    /// Breaks every open stream now.
    pub fn interrupt(&self, how: Break) {
        self.state.interruptions.send(how).ok();
    }

    /// Every call so far, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        self.state.records().calls.clone()
    }

    pub fn calls_to(&self, method: Method) -> Vec<Call> {
        self.state.records().calls.iter().filter(|call| call.method == method).cloned().collect()
    }

    /// Every Yellowstone subscribe request so far, pings included.
    pub fn subscribe_requests(&self) -> Vec<SubscribeRequest> {
        self.state.records().subscribe_requests.clone()
    }

    /// What the [provider](Settings::provider) has billed so far.
    pub fn get_billed_credits(&self) -> u64 {
        self.state.records().usage.billed_credits
    }

    /// How many TCP connections have been made, those turned away while down included.
    pub fn connection_count(&self) -> usize {
        self.state.records().connection_count
    }

    /// Yellowstone streams that have filters, plus WebSocket subscriptions.
    pub fn open_subscriptions(&self) -> usize {
        self.state.subscriptions.borrow().open
    }

    /// Waits until `count` subscriptions have been accepted since the node started: 2 awaits a lone client's
    /// first reconnection. Blocks published afterwards reach them.
    pub async fn wait_for_subscriptions(&self, count: usize) -> Result<()> {
        self.wait_for(|subscriptions| subscriptions.accepted >= count).await
    }

    /// Waits until at least one subscription is open.
    pub async fn wait_for_any_subscription(&self) -> Result<()> {
        self.wait_for(|subscriptions| subscriptions.open > 0).await
    }

    /// Waits until exactly `count` subscriptions are open.
    pub async fn wait_for_open_subscriptions(&self, count: usize) -> Result<()> {
        self.wait_for(|subscriptions| subscriptions.open == count).await
    }

    async fn wait_for(&self, reached: impl FnMut(&Subscriptions) -> bool) -> Result<()> {
        let mut subscriptions = self.state.subscriptions.subscribe();
        let waiting = tokio::time::timeout(WAIT_LIMIT, subscriptions.wait_for(reached));
        waiting.await.context("the awaited number of subscriptions never came")??;
        Ok(())
    }

    fn origin(&self, scheme: &str, address: SocketAddr) -> String {
        let secure = if self.state.setting(|settings| settings.tls.is_some()) { "s" } else { "" };
        format!("{scheme}{secure}://{address}")
    }

    fn token_query(&self) -> String {
        let token = self.state.setting(|settings| settings.token.clone());
        token.map(|token| format!("/?api-key={token}")).unwrap_or_default()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // A plain drop blocks, which is not allowed inside an asynchronous test.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
