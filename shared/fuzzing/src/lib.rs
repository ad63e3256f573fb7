//! What must hold of each parser for any input. A check panics when it does not.
//!
//! `fuzz/` runs these under libFuzzer; the tests run them on the seeds, whole and damaged.

#![allow(clippy::unwrap_used, reason = "a panic is how a check fails")]

mod bus;
mod document;
mod import;
mod logs;
mod replay;

pub use import::parcel_of;

pub type Check = fn(&[u8]);

pub const TARGETS: [(&str, Check); 6] = [
    ("splitter", import::check_splitter),
    ("records", import::check_records),
    ("logs", logs::check),
    ("bus", bus::check),
    ("document", document::check),
    ("replay", replay::check),
];

/// An error's text goes into logs and `text` columns.
fn check_message(message: &str) {
    assert!(!message.is_empty() && message.len() < 512 && !message.contains(char::is_control), "{message:?}");
}
