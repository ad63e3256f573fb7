//! Subscriptions over WebSocket: the handshake, and requests to subscribe and unsubscribe.

mod subscription;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::serve::Listener as _;
use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Callback, ErrorResponse, Request, Response};
use tokio_tungstenite::tungstenite::http::StatusCode;

use self::subscription::Subscription;
use super::faults::Faults;
use super::rpc::reply::{Reply, RpcError, result, write_envelope};
use super::session::{self, Cursor, Planned, Protocol, QUEUED_FRAMES};
use super::socket::{Listener, Socket};
use super::state::{State, Subscribed};
use crate::{Call, Method, Prepared, Provider};

pub async fn serve(mut listener: Listener, state: Arc<State>) {
    loop {
        let (socket, _) = listener.accept().await;
        tokio::spawn(serve_socket(socket, state.clone()));
    }
}

async fn serve_socket(socket: Socket, state: Arc<State>) {
    let link = socket.link.clone();
    let mut client =
        Client { state: &state, echo: String::new(), subscriptions: BTreeMap::new(), last_id: 0 };
    let Ok(websocket) = tokio_tungstenite::accept_hdr_async(socket, &mut client).await else { return };
    let (sink, messages) = websocket.split();
    let requests = tokio_stream::StreamExt::map_while(messages, Result::ok);
    let (frames, outgoing) = mpsc::channel(QUEUED_FRAMES);
    let writing = link.cut.run_until_cancelled(ReceiverStream::new(outgoing).map(Ok).forward(sink));
    tokio::join!(session::run(client, &state, &link, requests, frames), writing);
}

struct Client<'a> {
    state: &'a State,
    echo: String,
    subscriptions: BTreeMap<u64, (Subscription, Subscribed)>,
    last_id: u64,
}

impl Callback for &mut Client<'_> {
    fn on_request(self, request: &Request, response: Response) -> Result<Response, ErrorResponse> {
        let url = request.uri().to_string();
        self.echo = self.state.echo(&url);
        if self.state.accepts(&url) {
            return Ok(response);
        }
        let mut refusal = ErrorResponse::new(Some(format!("Unauthorized{}", self.echo)));
        *refusal.status_mut() = StatusCode::UNAUTHORIZED;
        Err(refusal)
    }
}

impl Client<'_> {
    async fn reply(&mut self, request: &Value, cursor: &mut Cursor) -> Reply {
        let call = Call::from_request(request);
        self.state.admit(std::slice::from_ref(&call))?;
        let faults = self.state.receive(&call);
        faults.hold_up().await;
        if let Some(code) = faults.error_code() {
            return Err(RpcError::new(code, ""));
        }
        if request["method"].as_str().is_some_and(|method| method.ends_with("Unsubscribe")) {
            let removed = self.subscriptions.remove(&call.param(0)?);
            return removed
                .map_or(Err(RpcError::invalid_params("Invalid subscription id.")), |_| result(true));
        }
        let subscription =
            Subscription::read(&call, self.state.setting(|settings| settings.failed_includes_successes))?;
        cursor.start(self.state, None);
        self.last_id += 1;
        self.subscriptions.insert(self.last_id, (subscription, self.state.subscribed()));
        result(self.last_id)
    }
}

impl Protocol for Client<'_> {
    type Request = Message;
    type Frame = Message;
    /// The subscription's id.
    type Detail = u64;

    async fn answer(&mut self, message: Message, cursor: &mut Cursor) -> Option<Message> {
        if message.is_ping() {
            // The library sends the pong.
            self.state.record(&Call::new(Method::Ping, Value::Null));
        }
        let Message::Text(text) = message else { return None };
        let (id, reply) = match serde_json::from_str::<Value>(&text) {
            Ok(request) => (request["id"].clone(), self.reply(&request, cursor).await),
            Err(_) => (Value::Null, Err(RpcError::new(-32700, ""))),
        };
        if let Err(RpcError { code: 429, message }) = &reply
            && self.state.setting(|settings| settings.provider) == Provider::Alchemy
        {
            let without_id = json!({"jsonrpc": "2.0", "error": {"code": 429, "message": message}});
            return Some(Message::text(without_id.to_string()));
        }
        let mut body = Vec::new();
        write_envelope(&mut body, &id, reply, &self.echo);
        Some(Message::text(String::from_utf8_lossy(&body).as_ref()))
    }

    fn plan(&self, prepared: &Prepared) -> Vec<Planned<u64>> {
        let mut plan = Vec::new();
        for (id, (subscription, _)) in &self.subscriptions {
            let (kind, indexes) = subscription.plan(&prepared.block);
            plan.extend(indexes.into_iter().map(|index| Planned { kind, index, detail: *id }));
        }
        // What is said about a whole slot follows its transactions.
        plan.sort_by_key(|planned| planned.index.unwrap_or(usize::MAX));
        plan
    }

    fn render(&self, prepared: &Prepared, planned: &Planned<u64>, faults: &Faults) -> Message {
        if self.state.setting(|settings| settings.provider) == Provider::Chainstack {
            self.state.records().usage.billed_credits += 1;
        }
        let (subscription, _) = &self.subscriptions[&planned.detail];
        let (method, result) =
            subscription.render(&prepared.block, planned.index.unwrap_or_default(), faults);
        let mut notification =
            json!({"jsonrpc": "2.0", "method": method, "params": {"subscription": planned.detail}});
        notification["params"]["result"] = result;
        Message::text(notification.to_string())
    }

    fn ping(&self) -> Message {
        Message::Ping(Default::default())
    }

    fn farewell(&self, _lagged: bool) -> Option<Message> {
        Some(Message::Close(None))
    }
}
