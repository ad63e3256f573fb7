//! One endpoint in use, with what has been learnt about it: its network, its history and its health.

mod network_check;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::json;
use slotkeep_model::{Code, Error, Network, Result, Slot};
use tokio::time::Instant;

use crate::{
    Budget, Endpoint, Priority, RawJson, Route,
    fault::{Fault, code},
    gate::{Admission, Gate},
    genesis::GenesisState,
    health::Health,
    latency::Latencies,
    lock,
    wire::{DEFAULT_PAUSE, Exchange, Request, Wire},
};

/// A node prunes as it goes, so its first block is asked for again after this long.
const HISTORY_LIFETIME: Duration = Duration::from_secs(600);
const GET_GENESIS_HASH: &str = "getGenesisHash";

/// Why an attempt brought no result.
#[derive(Clone)]
pub enum Setback {
    /// The call was not sent, and should choose its endpoint again.
    Reroute,
    Fault(Fault),
    Budget(Error),
}

#[derive(Default)]
struct History {
    first_slot: u64,
    asked_at: Option<Instant>,
}

pub struct Node {
    pub endpoint: Endpoint,
    pub route: Arc<Route>,
    pub gate: Gate,
    pub health: Health,
    pub latencies: Latencies,
    wire: Wire,
    /// The network that it must serve. `None` accepts any.
    network: Option<Network>,
    genesis: Mutex<GenesisState>,
    history: Mutex<History>,
    genesis_inquiry: Inquiry,
    history_inquiry: Inquiry,
}

/// Held by the one caller who asks on behalf of all. Keeps the last failure to do so.
#[derive(Default)]
struct Inquiry(tokio::sync::Mutex<Option<(Instant, Setback)>>);

impl Inquiry {
    /// Runs one inquiry at a time. Those who waited behind a failed one share its failure.
    async fn run(&self, inquiry: impl Future<Output = Result<(), Setback>>) -> Result<(), Setback> {
        let since = Instant::now();
        let mut last_failure = self.0.lock().await;
        if let Some((failed_at, setback)) = &*last_failure
            && *failed_at > since
        {
            return Err(setback.clone());
        }
        inquiry.await.inspect_err(|setback| *last_failure = Some((Instant::now(), setback.clone())))
    }
}

impl Node {
    pub fn new(
        endpoint: Endpoint,
        network: Option<Network>,
        client: reqwest::Client,
        budget: Arc<dyn Budget>,
    ) -> Result<Self> {
        endpoint.check_limits()?;
        Ok(Self {
            route: Arc::new(Route { code: endpoint.code.clone(), provider: endpoint.provider.clone() }),
            gate: Gate::new(&endpoint, budget),
            health: Health::default(),
            latencies: Latencies::default(),
            wire: Wire::new(client, &endpoint)?,
            network,
            genesis: Mutex::default(),
            history: Mutex::default(),
            genesis_inquiry: Inquiry::default(),
            history_inquiry: Inquiry::default(),
            endpoint,
        })
    }

    pub fn code(&self) -> &str {
        &self.endpoint.code
    }

    pub fn error(&self, method: &str, fault: Fault) -> Error {
        let (code, was_accepted) = (self.code(), self.get_genesis_hash().is_some());
        if let (Fault::WrongNetwork { served }, Some(network)) = (fault, &self.network) {
            let served = served.unwrap_or("another network");
            // An endpoint that has served the right network may do so again, so the process goes on.
            let (error_code, advice) = match was_accepted {
                true => (Code::SourceFailed, "it is not used until it serves that network again"),
                false => (
                    Code::NetworkMismatch,
                    "check the URL, or give --network with a new --data-dir or database",
                ),
            };
            return error_code.error(format!(
                "endpoint {code} serves {served}, but this store belongs to {network}: {advice}"
            ));
        }
        // Until its network is known, an endpoint is asked for nothing else.
        let method = if was_accepted { method } else { GET_GENESIS_HASH };
        Code::SourceFailed.error(format!("endpoint {code}: {method}: {fault}"))
    }

    /// Why it cannot be used now.
    pub fn obstacle(&self, priority: Priority) -> Option<Fault> {
        let capped = self.gate.schedule().is_capped(priority);
        if capped { Some(Fault::CapSpent) } else { self.health.obstacle() }
    }

    pub fn has_pruned(&self, slot: Slot) -> bool {
        !self.history_is_stale() && slot.get() < lock(&self.history).first_slot
    }

    pub fn note_pruned(&self, slot: Slot) {
        let mut history = lock(&self.history);
        history.first_slot = history.first_slot.max(slot.get() + 1);
    }

    pub fn history_is_stale(&self) -> bool {
        lock(&self.history).asked_at.is_none_or(|asked_at| asked_at.elapsed() > HISTORY_LIFETIME)
    }

    pub async fn learn_history(&self, leave_at: Instant) -> Result<(), Setback> {
        self.history_inquiry
            .run(async {
                if self.history_is_stale() {
                    let request = Request::new("getFirstAvailableBlock", json!([]));
                    let first_slot = match self.send(&request, Priority::Live, leave_at).await {
                        Ok(reply) => reply.decode().unwrap_or(0),
                        // Some providers withhold the method; their refusals of old slots still teach us.
                        Err(Setback::Fault(Fault::Rpc(_) | Fault::Http(400..500))) => 0,
                        Err(setback) => return Err(setback),
                    };
                    *lock(&self.history) = History { first_slot, asked_at: Some(Instant::now()) };
                }
                Ok(())
            })
            .await
    }

    /// Makes one attempt. The reply, even an error, is returned only if it came from the right network.
    pub async fn send(
        &self,
        request: &Request,
        priority: Priority,
        leave_at: Instant,
    ) -> Result<RawJson, Setback> {
        let (Exchange { outcome, connection }, _) = self.exchange(request, priority, leave_at).await?;
        if matches!(outcome, Ok(_) | Err(Fault::Rpc(_)))
            && !matches!(outcome, Err(Fault::Rpc(code::NODE_UNHEALTHY | code::SERVER_BUSY)))
        {
            self.confirm_reply(connection).await?;
        }
        outcome.map_err(Setback::Fault)
    }

    /// Sends `request` within the rate limit, and updates the rate and health. Also returns when it was sent.
    async fn exchange(
        &self,
        request: &Request,
        priority: Priority,
        leave_at: Instant,
    ) -> Result<(Exchange, Instant), Setback> {
        let permit = self.health.permit().ok_or(Setback::Reroute)?;
        let queued_at = Instant::now();
        let admission = match request.method {
            GET_GENESIS_HASH => self.gate.admit_check(leave_at, || permit.holds()).await,
            _ => self.gate.admit(priority, leave_at, || permit.holds()).await,
        };
        if admission.map_err(Setback::Budget)? == Admission::TurnedAway {
            return Err(Setback::Reroute);
        }
        let sent_at = Instant::now();
        let exchange = self.wire.exchange(request).await;
        match exchange.outcome {
            Err(Fault::Throttled { pause }) => self.throttle(sent_at, pause).await?,
            Err(Fault::QuotaSpent) => {
                self.note_failure(request.method, Fault::QuotaSpent);
                self.gate.set_quota_spent(true).await;
            }
            Err(fault) if fault.blames_endpoint() => {
                lock(&self.genesis).record_failure();
                self.note_failure(request.method, fault);
            }
            // A gateway can answer a network check for a node that serves nothing, so it shows no health.
            _ if request.method == GET_GENESIS_HASH || self.has_failed_network_check() => {}
            Err(Fault::Rpc(code::SERVER_BUSY)) => self.throttle(sent_at, DEFAULT_PAUSE).await?,
            _ => {
                self.note_success();
                self.gate.schedule().record_success(sent_at - queued_at);
                if exchange.outcome.is_ok() {
                    self.latencies.record(request.method, sent_at.elapsed());
                }
                self.gate.set_quota_spent(false).await;
            }
        }
        Ok((exchange, sent_at))
    }

    async fn throttle(&self, sent_at: Instant, pause: Duration) -> Result<(), Setback> {
        if self.gate.schedule().is_in_slow_start() {
            tracing::info!(
                endpoint = self.code(),
                "an RPC endpoint limits the calls, so its rate is lowered"
            );
        }
        self.gate.throttle(sent_at, pause).await.map_err(Setback::Budget)
    }

    fn note_failure(&self, method: &str, fault: Fault) {
        if self.health.failed(fault) {
            tracing::warn!(endpoint = self.code(), method, %fault, "an RPC endpoint is failing");
        }
    }

    fn note_success(&self) {
        if self.health.succeeded() {
            tracing::info!(endpoint = self.code(), "an RPC endpoint answers again");
        }
    }
}
