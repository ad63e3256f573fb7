//! Blocks and transactions as plain data, and their encodings.

pub mod block;
pub mod json;
pub mod keys;
pub mod meta;
pub mod protobuf;
pub mod saved;
mod text;
pub mod transaction;
pub mod wire;
