//! Asks a node for its genesis hash whenever its [`GenesisState`](crate::genesis::GenesisState) requires it.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use serde_json::json;
use slotkeep_model::{Address, Error, Network};
use tokio::time::Instant;

use super::{GET_GENESIS_HASH, Node, Setback};
use crate::{
    Priority,
    fault::{Fault, code},
    genesis::GenesisHash,
    lock,
    wire::{Exchange, Request},
};

/// How long a check that no call waits to send may queue. A reply that waits for it is then discarded.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);

impl Node {
    /// The hash from the last check that passed.
    pub fn get_genesis_hash(&self) -> Option<GenesisHash> {
        lock(&self.genesis).accepted.clone()
    }

    pub fn has_failed_network_check(&self) -> bool {
        lock(&self.genesis).rejection.is_some()
    }

    pub fn is_disqualified(&self) -> bool {
        lock(&self.genesis).rejection.is_some_and(Fault::disqualifies_endpoint)
    }

    /// Why no call may go to it.
    pub fn get_disqualification(&self) -> Option<Error> {
        let rejection = lock(&self.genesis).rejection.filter(|fault| fault.disqualifies_endpoint())?;
        Some(self.error(GET_GENESIS_HASH, rejection))
    }

    /// Checks a node that failed its last check again, once its cooldown has passed. No call waits for that.
    pub fn spawn_recheck_if_due(self: &Arc<Self>) {
        if self.has_failed_network_check()
            && self.obstacle(Priority::Live).is_none()
            && self.genesis_inquiry.0.try_lock().is_ok()
        {
            let node = self.clone();
            tokio::spawn(async move { node.ensure_network(Instant::now() + QUEUE_TIMEOUT).await.is_ok() });
        }
    }

    /// Succeeds if a call may be sent.
    pub async fn ensure_network(&self, leave_at: Instant) -> Result<(), Setback> {
        let min_check_time = lock(&self.genesis).get_min_check_time(None);
        self.ensure_checked_since(min_check_time, leave_at).await
    }

    /// Succeeds if a reply that has just arrived over `connection` may be used.
    pub(super) async fn confirm_reply(&self, connection: Option<SocketAddr>) -> Result<(), Setback> {
        let min_check_time = lock(&self.genesis).get_min_check_time(connection);
        let deadline = Instant::now() + QUEUE_TIMEOUT;
        loop {
            match self.ensure_checked_since(min_check_time, deadline).await {
                // The reply is paid for, so it is kept through a short pause.
                Err(Setback::Fault(Fault::Throttled { pause })) if Instant::now() + pause < deadline => {}
                outcome => return outcome,
            }
        }
    }

    async fn ensure_checked_since(
        &self,
        min_check_time: Option<Instant>,
        leave_at: Instant,
    ) -> Result<(), Setback> {
        let is_checked = || lock(&self.genesis).is_checked_since(min_check_time);
        if is_checked() {
            return Ok(());
        }
        let check = async { if is_checked() { Ok(()) } else { self.check_genesis_hash(leave_at).await } };
        self.genesis_inquiry.run(check).await
    }

    async fn check_genesis_hash(&self, leave_at: Instant) -> Result<(), Setback> {
        let request = Request::new(GET_GENESIS_HASH, json!([]));
        let (Exchange { outcome, connection }, sent_at) =
            self.exchange(&request, Priority::Live, leave_at).await?;
        let is_permanent = matches!(outcome, Err(Fault::Rpc(code::METHOD_UNKNOWN)));
        let reported = match outcome {
            Ok(reply) => reply.decode::<String>().ok().filter(|hash| hash.parse::<Address>().is_ok()),
            Err(fault @ Fault::Rpc(_)) if !fault.blames_endpoint() => None,
            Err(fault) => return Err(Setback::Fault(fault)),
        };
        if is_permanent && self.get_genesis_hash().is_none() && self.lacks_get_slot(leave_at).await? {
            return Err(self.reject(Fault::NoHistoryMethods));
        }
        let is_assumed = reported.is_none();
        let Some(hash) = reported.or_else(|| self.endpoint.assumed_genesis_hash.clone()) else {
            return Err(self.reject(Fault::GenesisRefused { is_permanent }));
        };
        if self.network.as_ref().is_some_and(|network| network.genesis_hash() != hash) {
            return Err(self.reject(Fault::WrongNetwork { served: Network::name_of(&hash) }));
        }
        lock(&self.genesis).accept(GenesisHash { hash, is_assumed }, sent_at, connection);
        Ok(())
    }

    async fn lacks_get_slot(&self, leave_at: Instant) -> Result<bool, Setback> {
        let (exchange, _) =
            self.exchange(&Request::new("getSlot", json!([])), Priority::Live, leave_at).await?;
        Ok(matches!(exchange.outcome, Err(Fault::Rpc(code::METHOD_UNKNOWN))))
    }

    fn reject(&self, cause: Fault) -> Setback {
        let is_new = lock(&self.genesis).rejection != Some(cause);
        lock(&self.genesis).reject(cause);
        if !cause.disqualifies_endpoint() {
            self.note_failure(GET_GENESIS_HASH, cause);
            return Setback::Fault(cause);
        }
        self.health.failed(cause);
        if is_new {
            tracing::error!(error = %self.error(GET_GENESIS_HASH, cause), "an RPC endpoint will not be used");
        }
        Setback::Reroute
    }
}
