//! The pool against scripted endpoints on loopback.
#![allow(clippy::unwrap_used)]

mod failover;
mod methods;
mod mock;
mod routing;
mod secrets;
mod tls;
