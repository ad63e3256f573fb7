//! Batches that are sent until PostgreSQL holds their receipt, and acknowledged only after commit.

mod consumer;
mod courier;
mod producer;
mod stream_recovery;

pub use consumer::{Consumer, spawn_consumer, spawn_consumers, unreceipted};
pub use producer::{Producer, Progress, Ticket, Until};

/// The two servers that every service works with.
#[derive(Clone)]
pub struct Links {
    pub store: slotkeep_store::Store,
    pub bus: slotkeep_bus::Bus,
}
