//! Applies a retention policy: compacts, archives, purges and returns disk space.
//!
//! A pass is many small commits, each of which leaves the store whole. What it must still clean up is
//! kept in PostgreSQL, so the next pass finishes one that was killed.

mod cleanup;
mod documents;
mod holder;
mod packing;
mod pass;
mod policy;
mod report;
mod rows;

pub use holder::{dry_run, run_on_schedule, try_pass};
pub use policy::{Policy, Rule};
pub use report::{Amount, Progress, Report, Step};
pub use slotkeep_packs::Location;
