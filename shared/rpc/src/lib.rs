//! The pool of JSON-RPC endpoints: routing, retries, rate limits and failover.
//!
//! A method of [`Pool`] starts a `call`, which picks a `node` for each attempt. The node waits at its
//! `gate` for a share of the [`Budget`], speaks through `wire`, and tracks its own `health`.
//! A reply is used only while the node's `genesis` check is valid.

mod activity;
mod adaptation;
mod ask;
mod budget;
mod call;
mod endpoint;
mod fault;
mod gate;
mod genesis;
mod health;
mod latency;
mod limit_errors;
mod methods;
mod node;
mod pool;
mod schedule;
mod wire;

pub use activity::{MAX_ACTIVITY_CHECKS, is_reserved_address};
pub use adaptation::{INITIAL_RATE, MAX_RATE};
pub use ask::{Answer, Ask, Priority, Route};
pub use budget::{Booking, Budget, Grant, LocalBudget, Reservation};
pub use endpoint::Endpoint;
pub use limit_errors::LimitError;
pub use methods::{BlockAnswer, Detail, Listed, MAX_LISTED_BLOCKS, MAX_PAGE_SIGNATURES, Page};
pub use pool::{EndpointSummary, Pool, detect_network};
pub use wire::RawJson;

/// Locks state that every update leaves whole, so that a panic elsewhere cannot have spoilt it.
fn lock<T>(state: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
