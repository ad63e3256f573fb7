//! The JSON API under `/api`. `assets/openapi.json` describes it, and a test holds the answers to that.

mod overview;
mod parameters;
mod problem;
mod rankings;
mod transactions;

use std::collections::BTreeMap;

use axum::{
    Json, Router,
    body::to_bytes,
    extract::{Request, State},
    http::StatusCode,
    middleware::{Next, from_fn_with_state},
    response::Response,
    routing::get,
};
pub(crate) use problem::Problem;
use slotkeep_model::Code;
use slotkeep_store::Subject;

use crate::{
    limits::{Limits, MAX_REPLY_BYTES},
    names,
    reader::Reader,
};

type Answer<T> = Result<Json<T>, Problem>;

pub(crate) fn routes(reader: &Reader) -> Router<Reader> {
    let ranking = |subject| get(move |reader, parameters| rankings::rank(subject, reader, parameters));
    Router::new()
        .route("/api/transactions", get(transactions::list))
        .route("/api/transactions/{signature}", get(transactions::show))
        .route("/api/programs", ranking(Subject::Program))
        .route("/api/mints", ranking(Subject::Mint))
        .route("/api/owners", ranking(Subject::Owner))
        .route("/api/account-keys", ranking(Subject::AccountKey))
        .route("/api/program-names", get(async || Json(BTreeMap::from(names::PROGRAMS))))
        .route("/api/pipeline", get(overview::pipeline))
        .route("/api/store", get(overview::store))
        .route("/api/coverage", get(overview::coverage))
        .route("/api/incomplete-documents", get(overview::count_incomplete_documents))
        .route("/api/campaigns", get(overview::campaigns))
        .route("/api/providers", get(overview::providers))
        .layer(from_fn_with_state(Limits::default(), apply_limits))
        .layer(from_fn_with_state(reader.clone(), in_time))
}

async fn apply_limits(
    State(limits): State<Limits>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let _request_permit = limits.admit_request().ok_or_else(Problem::too_many_requests)?;
    let _call_permit = limits.acquire_call_permit().await;
    let (parts, body) = next.run(request).await.into_parts();
    let reply = to_bytes(body, MAX_REPLY_BYTES).await.map_err(|_| {
        Code::TooLarge.error(format!("the reply exceeds {MAX_REPLY_BYTES} bytes: use `slotkeep export`"))
    })?;
    Ok(Response::from_parts(parts, limits.reserve_bytes(reply).await.into()))
}

/// A search is many short statements, which the statement time-out alone would never end.
async fn in_time(State(reader): State<Reader>, request: Request, next: Next) -> Result<Response, Problem> {
    tokio::time::timeout(reader.timeout(), next.run(request)).await.map_err(|_| {
        let message = format!(
            "there was no answer within {:?}: narrow the slots or the time, or raise --console-timeout",
            reader.timeout()
        );
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "timed_out", message)
    })
}
