//! JSON-RPC over HTTP: envelopes, batches, the token, the rate limit and transport faults.

mod history;
mod methods;
pub mod reply;

use std::sync::Arc;

use axum::Router;
use axum::extract::{self, DefaultBodyLimit};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::post;
use bytes::Bytes;
use serde_json::Value;

use self::reply::{RpcError, write_envelope};
use super::faults::Faults;
use super::state::State;
use crate::{Call, Fault};

/// A validator's default.
const MAX_REQUEST_BYTES: usize = 50 * 1024;

pub fn router(state: Arc<State>) -> Router {
    Router::new().fallback(post(answer)).layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES)).with_state(state)
}

async fn answer(
    extract::State(state): extract::State<Arc<State>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let echo = state.echo(&format!("{host}{uri}"));
    if !state.accepts(&uri.to_string()) {
        return refusal(401, None, &echo);
    }
    let (requests, batched) = match serde_json::from_slice(&body) {
        Ok(Value::Array(requests)) if !requests.is_empty() => (requests, true),
        Ok(request @ Value::Object(_)) => (vec![request], false),
        Ok(_) => return unreadable(-32600, &echo),
        Err(_) => return unreadable(-32700, &echo),
    };
    let calls: Vec<_> = requests.iter().map(Call::from_request).collect();
    if let Err(limit) = state.admit(&calls) {
        let mut body = Vec::new();
        write_envelope(&mut body, &requests[0]["id"], Err(limit.into()), &echo);
        return with_status(limit.status, limit.retry_after_seconds, json_response(body));
    }
    let faults: Vec<_> = calls.iter().map(|call| state.receive(call)).collect();
    futures::future::join_all(faults.iter().map(Faults::hold_up)).await;
    for fault in faults.iter().flat_map(|faults| &faults.0) {
        if let Fault::Http { status, retry_after_seconds } = fault {
            return refusal(*status, *retry_after_seconds, &echo);
        }
    }
    let mut body = Vec::new();
    for ((request, call), faults) in requests.iter().zip(&calls).zip(&faults) {
        if batched {
            body.push(if body.is_empty() { b'[' } else { b',' });
        }
        let reply = match state.setting(|settings| settings.provider.get_method_error(call.method)) {
            Some(code) => Err(RpcError::new(code, "")),
            None => methods::answer(&state, call, faults),
        };
        write_envelope(&mut body, &request["id"], reply, &echo);
    }
    if batched {
        body.push(b']');
    }
    state.records().usage.record_reply(body.len());
    json_response(body)
}

fn json_response(body: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body).into_response()
}

fn unreadable(code: i64, echo: &str) -> Response {
    let mut body = Vec::new();
    write_envelope(&mut body, &Value::Null, Err(RpcError::new(code, 0)), echo);
    json_response(body)
}

fn refusal(status: u16, retry_after_seconds: Option<u64>, echo: &str) -> Response {
    with_status(status, retry_after_seconds, format!("HTTP {status}{echo}"))
}

fn with_status(status: u16, retry_after_seconds: Option<u64>, body: impl IntoResponse) -> Response {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let retry_after = AppendHeaders(retry_after_seconds.map(|seconds| (header::RETRY_AFTER, seconds)));
    (status, retry_after, body).into_response()
}
