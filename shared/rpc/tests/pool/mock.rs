//! A scripted JSON-RPC endpoint.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, HeaderName, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use slotkeep_model::{Network, Signature, Slot};
use slotkeep_rpc::{Ask, Endpoint, LocalBudget, Pool, Priority};
use tokio::net::TcpListener;

/// Planted in every URL, token and remote error text.
pub const SECRET: &str = "planted-secret";
pub const SIGNATURE: Signature = Signature([9; 64]);

#[derive(Clone)]
pub enum Reply {
    Result(Value),
    Error(i64),
    Http(u16),
    HttpWith(u16, HeaderName, String),
    /// A body that never ends.
    Endless,
    Silence,
}

pub const NULL: Reply = Reply::Result(Value::Null);

pub fn result(value: impl Into<Value>) -> Reply {
    Reply::Result(value.into())
}

#[derive(Default)]
struct Script {
    replies: HashMap<String, Vec<Reply>>,
    received: Vec<(HeaderMap, Value)>,
}

pub struct Mock {
    pub endpoint: Endpoint,
    script: Arc<Mutex<Script>>,
}

impl Mock {
    pub async fn start(code: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/{SECRET}?key={SECRET}", listener.local_addr().unwrap());
        let script = Arc::<Mutex<Script>>::default();
        let app = Router::new().fallback(serve).with_state(script.clone());
        tokio::spawn(axum::serve(listener, app).into_future());
        let mock = Self { endpoint: endpoint(code, &url), script };
        mock.on("getGenesisHash", [result(network().genesis_hash())]);
        mock.on("getFirstAvailableBlock", [result(0)]);
        mock.on("getSlot", [result(7)]);
        mock
    }

    pub async fn start_archive() -> Self {
        let mut mock = Self::start("archive").await;
        mock.endpoint.archive = true;
        mock
    }

    /// Gives these replies in turn, and the last one from then on.
    pub fn on(&self, method: &str, replies: impl Into<Vec<Reply>>) {
        self.script.lock().unwrap().replies.insert(method.into(), replies.into());
    }

    pub fn params(&self, method: &str) -> Vec<Value> {
        let script = self.script.lock().unwrap();
        let calls = script.received.iter().filter(|(_, body)| body["method"] == method);
        calls.map(|(_, body)| body["params"].clone()).collect()
    }

    pub fn calls(&self, method: &str) -> usize {
        self.params(method).len()
    }

    pub fn headers(&self) -> Vec<HeaderMap> {
        self.script.lock().unwrap().received.iter().map(|(headers, _)| headers.clone()).collect()
    }
}

async fn serve(
    State(script): State<Arc<Mutex<Script>>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let reply = {
        let mut script = script.lock().unwrap();
        script.received.push((headers, body.clone()));
        let replies = script.replies.get_mut(body["method"].as_str().unwrap()).unwrap();
        if replies.len() > 1 { replies.remove(0) } else { replies[0].clone() }
    };
    let status = |number| StatusCode::from_u16(number).unwrap();
    match reply {
        Reply::Result(result) => Json(json!({"id": body["id"], "result": result})).into_response(),
        Reply::Error(code) => Json(json!({"error": {"code": code, "message": SECRET}})).into_response(),
        Reply::Http(number) => (status(number), SECRET).into_response(),
        Reply::HttpWith(number, name, value) => (status(number), [(name, value)], SECRET).into_response(),
        Reply::Endless => {
            let chunk = Ok::<_, !>(bytes::Bytes::from(vec![b' '; 1 << 20]));
            axum::body::Body::from_stream(futures::stream::repeat(chunk)).into_response()
        }
        Reply::Silence => std::future::pending().await,
    }
}

pub fn endpoint(code: &str, url: &str) -> Endpoint {
    Endpoint {
        code: code.into(),
        provider: "mock".into(),
        url: url.into(),
        token: Some(SECRET.into()),
        max_rate: Some(10_000),
        daily_cap: None,
        archive: false,
        timeout: Duration::from_secs(60),
        assumed_genesis_hash: None,
    }
}

pub fn network() -> Network {
    Network::new("simulated", None).unwrap()
}

pub fn pool_of(endpoints: Vec<Endpoint>) -> Pool {
    Pool::new(network(), endpoints, Arc::new(LocalBudget::default())).unwrap()
}

pub fn pool<const N: usize>(mocks: [&Mock; N]) -> Pool {
    pool_of(mocks.map(|mock| mock.endpoint.clone()).into())
}

/// The code of the endpoint that answers a `getSlot`.
pub async fn served_by(pool: &Pool, ask: &Ask) -> String {
    pool.get_slot(ask).await.unwrap().endpoint.code.clone()
}

pub fn slot(number: u64) -> Slot {
    number.try_into().unwrap()
}

pub fn live() -> Ask {
    Ask::default()
}

pub fn background() -> Ask {
    Ask { priority: Priority::Background, ..Ask::default() }
}
