//! Every test here runs real servers.
#![allow(clippy::unwrap_used)]

mod clients;
mod handles;
mod holders;
mod logs;
mod processes;
mod sharing;
mod starting;
