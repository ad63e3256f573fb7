//! What an operator watches: traces, metrics, alerts, logs and the probes.

mod collector;
mod logs;
mod metrics;
mod probes;
mod traces;

use crate::harness::{Running, eventually};

async fn scrape(running: &Running) -> String {
    running.get("/metrics").await.error_for_status().unwrap().text().await.unwrap()
}

/// The value of a series, named as it is served but for `slotkeep_`.
fn value(scraped: &str, series: &str) -> Option<f64> {
    let start = format!("slotkeep_{series} ");
    scraped.lines().find_map(|line| line.strip_prefix(&start)).map(|value| value.parse().unwrap())
}

/// The first scrape in which `series` has the value `expected`.
async fn scrape_with(running: &Running, series: &str, expected: f64) -> String {
    let mut scraped = String::new();
    eventually(&format!("{series} is {expected}"), async || {
        scraped = scrape(running).await;
        value(&scraped, series) == Some(expected)
    })
    .await;
    scraped
}
