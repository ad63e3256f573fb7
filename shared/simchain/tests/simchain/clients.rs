//! What the tests start from: a node, and ways to call it.

use std::time::Duration;

use serde_json::{Value, json};
use slotkeep_simchain::{Chain, Node, Settings, Traffic};

/// Every slot has a block of 20 transactions, a fifth of them votes.
pub fn traffic() -> Traffic {
    Traffic { vote_percent: 20, ..Traffic::new(1).unbroken() }
}

pub fn node_with(slots: impl IntoIterator<Item = u64>, settings: Settings) -> (Chain, Node) {
    let chain = Chain::new();
    chain.publish_all(traffic().blocks(slots));
    let node = Node::start(&chain, settings).unwrap();
    (chain, node)
}

pub fn base64() -> Value {
    json!({"encoding": "base64", "maxSupportedTransactionVersion": 1})
}

pub fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub struct Rpc {
    pub http: reqwest::Client,
    pub url: String,
}

impl Rpc {
    pub fn new(url: String) -> Self {
        Self { http: reqwest::Client::builder().no_proxy().build().unwrap(), url }
    }

    pub async fn post(&self, body: &Value) -> reqwest::Result<reqwest::Response> {
        in_time(self.http.post(&self.url).json(body).send()).await
    }

    pub async fn call(&self, method: &str, params: Value) -> Value {
        self.post(&request(method, params)).await.unwrap().json().await.unwrap()
    }

    pub async fn result(&self, method: &str, params: Value) -> Value {
        let mut reply = self.call(method, params).await;
        assert_eq!(reply["error"], Value::Null);
        reply["result"].take()
    }

    pub async fn error_code(&self, method: &str, params: Value) -> i64 {
        self.call(method, params).await["error"]["code"].as_i64().unwrap()
    }
}

pub async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.unwrap()
}

pub async fn stays_pending(future: impl Future) -> bool {
    tokio::time::timeout(Duration::from_millis(300), future).await.is_err()
}
