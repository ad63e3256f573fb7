//! The set of endpoints.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::join_all;
use serde_json::{Value, json};
use slotkeep_model::{Code, Network, Result, Slot};

use crate::{
    Ask, Budget, Endpoint,
    call::Call,
    lock,
    node::Node,
    wire::{self, Request},
};

/// How long each endpoint has to name its network in [`detect_network`].
const DETECTION_TIMEOUT: Duration = Duration::from_secs(5);

/// The network of the first of `endpoints` that gives a genesis hash, or has one assumed for it.
pub async fn detect_network(endpoints: &[Endpoint], budget: Arc<dyn Budget>) -> Result<Option<Network>> {
    for endpoint in endpoints {
        let node = Node::new(endpoint.clone(), None, wire::client()?, budget.clone());
        let nodes = [Arc::new(node.map_err(|error| error.within(format!("endpoint {}", endpoint.code)))?)];
        let call = Call::new(&nodes, Request::new("getGenesisHash", json!([])), &Ask::default(), None);
        if tokio::time::timeout(DETECTION_TIMEOUT, call.check_network()).await == Ok(Ok(()))
            && let Some(genesis) = nodes[0].get_genesis_hash()
        {
            return Network::from_genesis_hash(&genesis.hash).map(Some);
        }
    }
    Ok(None)
}

/// JSON-RPC endpoints in order of preference. Clones share them.
///
/// A call that fails after the pool's own attempts gives `source_failed`; one whose every endpoint is
/// on another network, and never was on the pool's, gives `network_mismatch`.
/// An error of the [`Budget`] is returned as it is.
#[derive(Clone)]
pub struct Pool {
    network: Arc<Network>,
    client: reqwest::Client,
    budget: Arc<dyn Budget>,
    nodes: Arc<Mutex<Arc<[Arc<Node>]>>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EndpointSummary {
    pub code: String,
    pub is_archive: bool,
}

impl Pool {
    /// Contacts nobody: each endpoint's network is checked before its first use.
    pub fn new(network: Network, endpoints: Vec<Endpoint>, budget: Arc<dyn Budget>) -> Result<Self> {
        let pool =
            Self { network: Arc::new(network), client: wire::client()?, budget, nodes: Arc::default() };
        pool.replace_endpoints(endpoints)?;
        Ok(pool)
    }

    /// Takes up a new list, or on an error keeps the old one. Unchanged endpoints keep their state,
    /// and calls under way finish on the list that they started with.
    pub fn replace_endpoints(&self, endpoints: Vec<Endpoint>) -> Result<()> {
        let mut nodes = lock(&self.nodes);
        let mut replacements: Vec<Arc<Node>> = Vec::new();
        for endpoint in endpoints {
            let place = format!("endpoint {}", endpoint.code);
            if replacements.iter().any(|node| node.code() == endpoint.code) {
                return Err(Code::SettingsInvalid.error("two endpoints have this code").within(place));
            }
            let node = match nodes.iter().find(|node| node.endpoint == endpoint) {
                Some(unchanged) => unchanged.clone(),
                None => Node::new(
                    endpoint,
                    Some(self.network().clone()),
                    self.client.clone(),
                    self.budget.clone(),
                )
                .map_err(|error| error.within(place))?
                .into(),
            };
            replacements.push(node);
        }
        *nodes = replacements.into();
        Ok(())
    }

    /// A pool of just the endpoint with this code, which keeps its place in the queues and its limits.
    #[must_use]
    pub fn only(&self, code: &str) -> Self {
        let nodes = self.nodes().iter().filter(|node| node.code() == code).cloned().collect();
        Self { nodes: Arc::new(Mutex::new(nodes)), ..self.clone() }
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    pub fn is_empty(&self) -> bool {
        self.nodes().is_empty()
    }

    pub fn endpoint_codes(&self) -> Vec<String> {
        self.nodes().iter().map(|node| node.code().into()).collect()
    }

    /// The endpoints in order of preference, without those that failed their last network check.
    pub fn list_endpoints_on_network(&self) -> Vec<EndpointSummary> {
        let nodes = self.nodes();
        nodes.iter().for_each(Node::spawn_recheck_if_due);
        let usable = nodes.iter().filter(|node| !node.has_failed_network_check());
        usable
            .map(|node| EndpointSummary { code: node.code().into(), is_archive: node.endpoint.archive })
            .collect()
    }

    /// The smoothed round-trip time of `method` at the most preferred endpoint that has answered it.
    /// It leaves out the wait for the rate limit.
    pub fn get_latency(&self, method: &str) -> Option<Duration> {
        let nodes = self.nodes();
        let measured =
            nodes.iter().filter_map(|node| Some((node.endpoint.archive, node.latencies.get(method)?)));
        measured.min_by_key(|(is_archive, _)| *is_archive).map(|(_, latency)| latency)
    }

    /// The sum of the current rates of the usable endpoints, archives included. It changes as they adapt.
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "rates are positive and bounded"
    )]
    pub fn total_calls_per_second(&self) -> u32 {
        let nodes = self.nodes();
        let usable = nodes.iter().filter(|node| !node.is_disqualified());
        usable.map(|node| node.gate.schedule().get_rate()).sum::<f64>().ceil() as u32
    }

    /// Whether the endpoint with `code` is used on the user's word, because it gives no genesis hash.
    pub fn is_network_assumed(&self, code: &str) -> bool {
        let nodes = self.nodes();
        let genesis = nodes.iter().find(|node| node.code() == code).and_then(|node| node.get_genesis_hash());
        genesis.is_some_and(|genesis| genesis.is_assumed)
    }

    /// Whether each endpoint is on the pool's network. One whose last check is valid is not asked again.
    pub async fn check_endpoints(&self) -> Vec<(String, Result<()>)> {
        let checks = self.endpoint_codes().into_iter().map(|code| async move {
            let ask = Ask { only: Some(code.clone()), ..Ask::default() };
            (code, self.call("getGenesisHash", json!([]), &ask, None).check_network().await)
        });
        join_all(checks).await
    }

    pub(crate) fn call(&self, method: &'static str, params: Value, ask: &Ask, slot: Option<Slot>) -> Call {
        Call::new(&self.nodes(), Request::new(method, params), ask, slot)
    }

    fn nodes(&self) -> Arc<[Arc<Node>]> {
        lock(&self.nodes).clone()
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("network", &self.network.name())
            .field("endpoints", &self.endpoint_codes())
            .finish()
    }
}
