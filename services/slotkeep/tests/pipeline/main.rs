//! The real binary, against real PostgreSQL and NATS servers and the simulated chain.
//! Each test has servers of its own.

#![allow(clippy::unwrap_used)]

mod harness;

mod bounds;
mod chaos;
mod cluster;
mod console;
mod core_relations;
mod corpus;
mod export;
mod faults;
mod history;
mod hydration;
mod import;
mod observability;
mod operator;
mod private_servers;
mod providers;
mod raw_store;
mod recovery;
mod released_store;
mod replay;
mod retention;
mod secrets;
mod selection;
mod servers;
mod settings;
mod stopping;
mod streams;
mod yellowstone;
