//! How often each program, mint, owner and account key occurs in core.
//!
//! Commits only note the spans that they touch (`marks`). Those are counted again from the core rows
//! (`recount`), and `ranking` reads the sums. Most owners and account keys occur once, so only the
//! frequent ones are tracked; any other is counted through the indexes when it is asked for.

mod marks;
mod mentions;
mod ranking;
mod recount;

pub use mentions::Subject;
pub use ranking::{Counted, KeyCounts, Ranking};

/// A span is the transactions whose ids differ only in this many low bits.
const SPAN_BITS: i32 = 13;
