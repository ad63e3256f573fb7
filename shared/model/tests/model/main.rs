//! The model's guarantees, through its public interface.

// Builders of test data may panic, like the tests that call them.
#![allow(clippy::unwrap_used)]

mod bad_input;
mod canonical;
mod corpus;
mod extraction;
mod merging;
mod sample;
