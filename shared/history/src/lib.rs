//! Fetches ranges of slots over RPC and proves them complete: for repair, polling and backfill.
//!
//! A [`RangeFetcher`] splits the slots that filters lack into bounded tasks (`plan`). Each task reads `blocks`
//! or the `listings` of addresses, passes what it saw to [`slotkeep_model::evidence::prove`], and commits a
//! `coverage_update`: the proofs, and the slots to try again later.

pub mod backfill;
mod blocks;
mod context;
mod coverage_update;
mod endpoints;
mod listings;
mod plan;
mod range_fetcher;

pub use blocks::{compare_block, list_matching_signatures};
pub use context::FetchContext;
pub use endpoints::{Activity, ChainReader};
pub use plan::can_list_address;
pub use range_fetcher::RangeFetcher;
