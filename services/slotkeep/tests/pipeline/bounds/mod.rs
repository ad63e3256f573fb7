//! Memory and time on the largest valid input. `./dev bounds` runs the ignored tests, which use the full sizes.

mod console;
mod large_transactions;
mod retries;
mod sources;
mod tables;
mod workload;
