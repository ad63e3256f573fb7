//! What makes a psql session read-only.

/// A startup option for `PGOPTIONS`. A connection pooler may refuse it or drop it.
pub const READ_ONLY_OPTION: &str = "-c default_transaction_read_only=on";

/// Gives `on` if [`READ_ONLY_OPTION`] has reached the server.
pub const READ_ONLY_CHECK: &str = "SHOW default_transaction_read_only";
