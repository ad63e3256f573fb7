//! A PostgreSQL and a nats-server that belong to one data directory.
//!
//! [`Servers`] shares one pair among any number of processes. [`Postgres`] and [`Nats`] each run one
//! server for the calling process alone, for tests and benchmarks. Linux only.

mod access;
mod account;
mod binaries;
mod cluster;
mod disk;
mod files;
mod holder;
mod keeper;
mod locks;
mod logs;
mod nats;
mod postgres;
mod process;
mod tuning;

pub use binaries::find_postgres_client;
pub use disk::MIN_FREE_BYTES;
pub use holder::Servers;
pub use keeper::keeper_main_if_asked;
pub use nats::Nats;
pub use postgres::Postgres;
