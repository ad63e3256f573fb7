//! Solana JSON-RPC at `/rpc`, answered from the store.

mod failure;
mod params;
mod reply;
mod signatures;
mod transaction;

use std::{collections::VecDeque, convert::Infallible};

use axum::{
    Extension, Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json, value::RawValue};
use tokio::sync::OwnedSemaphorePermit;

use self::{failure::Failure, reply::Reply};
use crate::{api::Problem, limits::Limits, reader::Reader};

const MAX_BATCH_CALLS: usize = 100;
const MAX_REQUEST_BYTES: usize = 64 << 10;

/// The node release whose answers these follow. Some clients choose their method names by it.
const NODE_VERSION: &str = "4.3.2";

pub(crate) fn routes() -> Router<Reader> {
    let handler =
        post(handle).layer((DefaultBodyLimit::max(MAX_REQUEST_BYTES), Extension(Limits::default())));
    Router::new().route("/rpc", handler)
}

async fn handle(State(reader): State<Reader>, Extension(limits): Extension<Limits>, body: Bytes) -> Response {
    let Some(request_permit) = limits.admit_request() else {
        return Problem::too_many_requests().into_response();
    };
    let refuse = |failure| Some(Reply::new(Value::Null, "").encode_failure(&failure).into());
    // Calls stay unparsed until their turn, since a JSON tree takes many times the memory of its text.
    let reply = match serde_json::from_slice::<&RawValue>(&body) {
        Err(_) => refuse(Failure::not_json()),
        Ok(call) => match serde_json::from_str::<Vec<&RawValue>>(call.get()) {
            Ok(calls) if (1..=MAX_BATCH_CALLS).contains(&calls.len()) => {
                let calls = calls.into_iter().map(RawValue::to_owned).collect();
                Batch { reader, limits, calls, _request_permit: request_permit }.into_body().await
            }
            Ok(_) => refuse(Failure::invalid_request(format!("a batch has 1 to {MAX_BATCH_CALLS} calls"))),
            Err(_) => answer_within_limits(&reader, &limits, call, "").await.map(Body::from),
        },
    };
    match reply {
        Some(body) => ([(CONTENT_TYPE, "application/json")], body).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    }
}

/// The calls of a batch that are not answered yet. Each runs when the connection can take its reply.
struct Batch {
    reader: Reader,
    limits: Limits,
    calls: VecDeque<Box<RawValue>>,
    _request_permit: OwnedSemaphorePermit,
}

impl Batch {
    /// `None` if no call asks for a reply.
    async fn into_body(mut self) -> Option<Body> {
        let first = self.answer_next("[").await?;
        let rest = stream::unfold(self, async |mut batch| Some((batch.answer_next(",").await?, batch)));
        let chunks = stream::iter([first]).chain(rest).chain(stream::iter([Bytes::from("]")]));
        Some(Body::from_stream(chunks.map(Ok::<_, Infallible>)))
    }

    async fn answer_next(&mut self, prefix: &'static str) -> Option<Bytes> {
        while let Some(call) = self.calls.pop_front() {
            if let Some(reply) = answer_within_limits(&self.reader, &self.limits, &call, prefix).await {
                return Some(reply);
            }
        }
        None
    }
}

async fn answer_within_limits(
    reader: &Reader,
    limits: &Limits,
    call: &RawValue,
    prefix: &'static str,
) -> Option<Bytes> {
    let _call_permit = limits.acquire_call_permit().await;
    let reply = answer(reader, call, prefix).await?;
    Some(limits.reserve_bytes(reply).await)
}

/// A call without an id asks for no answer.
async fn answer(reader: &Reader, call: &RawValue, prefix: &'static str) -> Option<Bytes> {
    let Ok(call) = serde_json::from_str::<Value>(call.get()) else {
        return Some(Reply::new(Value::Null, prefix).encode_failure(&Failure::not_json()));
    };
    let id = call.get("id").cloned();
    let Some(method) = call["method"].as_str().filter(|_| call["jsonrpc"] == "2.0") else {
        let failure = Failure::invalid_request(r#"a call is an object with "jsonrpc": "2.0" and a "method""#);
        return Some(Reply::new(id.unwrap_or_default(), prefix).encode_failure(&failure));
    };
    let reply = Reply::new(id?, prefix);
    let outcome = dispatch(reader, method, &call["params"], &reply).await;
    Some(outcome.unwrap_or_else(|failure| reply.encode_failure(&failure)))
}

async fn dispatch(reader: &Reader, method: &str, params: &Value, reply: &Reply) -> Result<Bytes, Failure> {
    match method {
        "getTransaction" => transaction::get(reader, params, reply).await,
        "getSignaturesForAddress" => signatures::get(reader, params, reply).await,
        "getGenesisHash" => reply.encode_result(reader.network()?.genesis_hash()),
        "getHealth" => reply.encode_result(reader.begin().await.map(|_| "ok")?),
        "getVersion" => {
            reply.encode_result(json!({ "solana-core": NODE_VERSION, "slotkeep": env!("CARGO_PKG_VERSION") }))
        }
        _ => Err(Failure::unknown_method()),
    }
}
