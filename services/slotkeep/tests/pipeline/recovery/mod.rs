//! A full disk, backup and restore, and a damaged schema.

mod backup;
mod disk_full;
mod schema;
mod small_disk;

use serde_json::Value;

use crate::harness::Finished;

/// The outcome and the detail of one check in the output of `doctor --json`, as `OUTCOME: DETAIL`.
#[track_caller]
pub fn get_check(doctor: &Finished, subject: &str, name: &str) -> String {
    let report = doctor.json();
    let is_named = |check: &&Value| check["subject"] == subject && check["check"] == name;
    let check = report["checks"].as_array().unwrap().iter().find(is_named);
    let check = check.unwrap_or_else(|| panic!("no check {subject} {name}: {doctor:#?}"));
    format!("{}: {}", check["outcome"].as_str().unwrap(), check["detail"].as_str().unwrap())
}
