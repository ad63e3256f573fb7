//! Supervision, draining, snapshots and trace context for the services.

mod failpoint;
mod meter;
mod otlp;
mod service;
mod supervisor;
pub mod trace;
mod worker;

pub use failpoint::{arm_failpoints, between_failpoints, failpoint};
pub use meter::{Activity, Counter, Health, Lifecycle, Meter, Role, Snapshot};
pub use service::Service;
pub use tokio_util::sync::CancellationToken as Stop;
pub use worker::{Flow, Worker, chunks_at_once, off_thread, pause_between_polls};
