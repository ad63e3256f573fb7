//! The simulated chain, seen through clients that it shares no code with.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod clients;
mod program;
mod rpc;
mod saved_blocks;
mod traffic;
mod websocket;
mod yellowstone;
