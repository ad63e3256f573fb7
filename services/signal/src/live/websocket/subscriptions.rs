//! The subscriptions of one socket: which requests to send when, and what the replies mean. No I/O.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use slotkeep_model::{Code, Error, Filter, Result};
use slotkeep_rpc::LimitError;
use tokio::time::Instant;

use crate::{Kind, Source};

/// A reply is far shorter than this, so a longer frame is not parsed as one.
const MAX_REPLY_BYTES: usize = 8 << 10;
/// Rate limits count calls in a second.
const BATCH_INTERVAL: Duration = Duration::from_millis(1100);
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;

struct Request {
    /// `None` for a request to unsubscribe, whose failure costs only duplicates.
    filter_name: Option<String>,
    method: &'static str,
    params: Value,
}

impl Request {
    fn get_failed_flag(&self) -> Option<bool> {
        self.params[0]["failed"].as_bool()
    }
}

/// Requests go out in batches. The first holds all; if the rate limit refuses some, each further batch is
/// as large as the part that was accepted.
pub(super) struct Subscriptions {
    /// By request id.
    requests: Vec<Request>,
    unsent: VecDeque<usize>,
    /// The requests of the current batch that are not confirmed, and how many replies it still lacks. The
    /// two differ because an error may have no `id`.
    unconfirmed: BTreeSet<usize>,
    missing_reply_count: usize,
    batch_size: usize,
    next_batch_at: Instant,
    /// By subscription id.
    filter_names: Arc<HashMap<u64, String>>,
    /// The `transactionSubscribe` subscriptions with `failed: false` and with `failed: true`.
    success_subscriptions: Vec<u64>,
    failure_subscriptions: HashSet<u64>,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    id: Value,
    #[serde(default)]
    result: Value,
    error: Option<Value>,
    method: Option<IgnoredAny>,
}

impl Subscriptions {
    pub fn new(source: &Source) -> Self {
        let mut requests = Vec::new();
        for (name, filter) in &source.filters {
            let calls = build_calls(source, filter).into_iter();
            requests.extend(calls.map(|(method, params)| Request {
                filter_name: Some(name.clone()),
                method,
                params,
            }));
        }
        Self {
            unsent: (0..requests.len()).collect(),
            batch_size: requests.len(),
            requests,
            unconfirmed: BTreeSet::new(),
            missing_reply_count: 0,
            next_batch_at: Instant::now(),
            filter_names: Arc::default(),
            success_subscriptions: Vec::new(),
            failure_subscriptions: HashSet::new(),
        }
    }

    pub fn get_filter_names(&self) -> Arc<HashMap<u64, String>> {
        self.filter_names.clone()
    }

    pub fn is_awaiting_replies(&self) -> bool {
        self.missing_reply_count > 0
    }

    pub fn get_next_send_time(&self) -> Option<Instant> {
        (!self.unsent.is_empty() && !self.is_awaiting_replies()).then_some(self.next_batch_at)
    }

    /// The next batch, which the caller must send.
    pub fn take_requests(&mut self) -> Vec<Value> {
        self.batch_size = self.batch_size.min(self.unsent.len());
        self.unconfirmed = self.unsent.drain(..self.batch_size).collect();
        self.missing_reply_count = self.batch_size;
        let serialize = |&id: &usize| {
            let Request { method, params, .. } = &self.requests[id];
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        };
        self.unconfirmed.iter().map(serialize).collect()
    }

    /// Returns whether `text` is a reply, as opposed to a notification. Fails if a subscription is refused.
    pub fn handle_frame(&mut self, text: &str) -> Result<bool> {
        let reply =
            (text.len() <= MAX_REPLY_BYTES).then(|| serde_json::from_str::<Reply>(text).ok()).flatten();
        let Some(reply) = reply.filter(|reply| reply.error.is_some() || reply.method.is_none()) else {
            self.drop_redundant_subscriptions(text);
            return Ok(false);
        };
        let id = reply
            .id
            .as_u64()
            .and_then(|id| usize::try_from(id).ok())
            .filter(|id| self.unconfirmed.contains(id));
        match (id, reply.result.as_u64(), &reply.error) {
            (Some(id), ..) if self.requests[id].filter_name.is_none() => drop(self.unconfirmed.remove(&id)),
            (Some(id), Some(subscription), None) => self.confirm(id, subscription),
            (Some(_), None, None) => return Err(build_refusal("its reply has no subscription id")),
            (_, _, Some(error)) => self.check_error(error)?,
            (None, _, None) => return Ok(true),
        }
        self.missing_reply_count = self.missing_reply_count.saturating_sub(1);
        if !self.is_awaiting_replies() {
            self.finish_batch()?;
        }
        Ok(true)
    }

    fn confirm(&mut self, id: usize, subscription: u64) {
        self.unconfirmed.remove(&id);
        let request = &self.requests[id];
        Arc::make_mut(&mut self.filter_names)
            .extend(request.filter_name.clone().map(|name| (subscription, name)));
        match request.get_failed_flag() {
            Some(true) => drop(self.failure_subscriptions.insert(subscription)),
            Some(false) => self.success_subscriptions.push(subscription),
            None => {}
        }
    }

    /// Only a rate limit on a request of the current batch is worth a retry on this socket.
    fn check_error(&self, error: &Value) -> Result<()> {
        let code = error["code"].as_i64().unwrap_or_default();
        let method = self.requests.first().map_or("", |request| request.method);
        let cause = match (LimitError::classify(code, error["message"].as_str().unwrap_or_default()), code) {
            (Some(LimitError::Rate), _) if self.is_awaiting_replies() => return Ok(()),
            (Some(limit), _) => limit.to_string(),
            (None, METHOD_NOT_FOUND) => format!("it does not offer {method}; choose another --ws-method"),
            (None, INVALID_PARAMS) => format!("it does not accept this filter for {method}"),
            (None, _) => {
                format!("check that the plan includes {method}, and how many subscriptions it allows")
            }
        };
        Err(build_refusal(&format!("{cause} (JSON-RPC error {code})")))
    }

    fn finish_batch(&mut self) -> Result<()> {
        self.batch_size -= self.unconfirmed.len();
        if self.batch_size == 0 {
            return Err(build_refusal(&LimitError::Rate.to_string()));
        }
        self.unsent.extend(std::mem::take(&mut self.unconfirmed));
        self.next_batch_at = Instant::now() + BATCH_INTERVAL;
        Ok(())
    }

    /// A successful transaction under `failed: true` shows that this means "failed ones too". The
    /// subscriptions with `failed: false` then deliver only duplicates, which are billed.
    fn drop_redundant_subscriptions(&mut self, notification: &str) {
        let are_all_confirmed = self.unsent.is_empty() && !self.is_awaiting_replies();
        if self.success_subscriptions.is_empty() || !are_all_confirmed {
            return;
        }
        if get_subscription_of_success(notification)
            .is_some_and(|id| self.failure_subscriptions.contains(&id))
        {
            for subscription in std::mem::take(&mut self.success_subscriptions) {
                self.unsent.push_back(self.requests.len());
                let params = json!([subscription]);
                self.requests.push(Request { filter_name: None, method: "transactionUnsubscribe", params });
            }
        }
    }
}

fn build_refusal(cause: &str) -> Error {
    Code::SourceFailed.error(format!("the server refused the subscription: {cause}"))
}

/// The subscription id of a `transactionNotification` whose transaction succeeded.
fn get_subscription_of_success(notification: &str) -> Option<u64> {
    #[derive(Deserialize)]
    struct Frame {
        params: Params,
    }
    #[derive(Deserialize)]
    struct Params {
        subscription: u64,
        result: Update,
    }
    #[derive(Deserialize)]
    struct Update {
        transaction: Transaction,
    }
    #[derive(Deserialize)]
    struct Transaction {
        meta: Meta,
    }
    #[derive(Deserialize)]
    struct Meta {
        err: Value,
    }

    let Frame { params } = serde_json::from_str(notification).ok()?;
    params.result.transaction.meta.err.is_null().then_some(params.subscription)
}

/// The node's own methods take one address per subscription.
fn build_calls(source: &Source, filter: &Filter) -> Vec<(&'static str, Value)> {
    let whole = json!({
        "commitment": source.commitment,
        "encoding": "base64",
        "transactionDetails": "full",
        "showRewards": true,
        "maxSupportedTransactionVersion": 1,
    });
    let each = |all: &str, one: fn(String) -> Value| match filter.addresses.is_empty() {
        true => vec![json!(all)],
        false => filter.addresses.iter().map(|address| one(address.to_string())).collect(),
    };
    match source.kind {
        Kind::BlockSubscribe => each("all", |address| json!({"mentionsAccountOrProgram": address}))
            .into_iter()
            .map(|which| ("blockSubscribe", json!([which, whole])))
            .collect(),
        Kind::TransactionSubscribe => {
            let mut which = json!({"accountInclude": filter.addresses});
            if !filter.votes {
                which["vote"] = false.into();
            }
            // Without `failed`, Helius leaves failed transactions out. With both values they arrive whether
            // `true` means "failed ones too" or "only failed ones".
            let build_call = |failed: bool| {
                which["failed"] = failed.into();
                ("transactionSubscribe", json!([which, whole]))
            };
            [false, true].map(build_call).into()
        }
        // At `finalized` a node notifies only the newest of the slots that became final together.
        // Hydration still asks at the source's commitment.
        _ => {
            each(if filter.votes { "allWithVotes" } else { "all" }, |address| json!({"mentions": [address]}))
                .into_iter()
                .map(|which| ("logsSubscribe", json!([which, {"commitment": "confirmed"}])))
                .collect()
        }
    }
}
