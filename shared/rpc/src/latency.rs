//! Smoothed round-trip times of one endpoint, by method.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use crate::lock;

/// The weight of a new sample is the inverse of this, as in TCP's smoothed round-trip time.
const SMOOTHING_DIVISOR: u32 = 8;

#[derive(Default)]
pub struct Latencies {
    by_method: Mutex<HashMap<&'static str, Duration>>,
}

impl Latencies {
    pub fn record(&self, method: &'static str, sample: Duration) {
        let mut by_method = lock(&self.by_method);
        let average = by_method.entry(method).or_insert(sample);
        *average = (*average * (SMOOTHING_DIVISOR - 1) + sample) / SMOOTHING_DIVISOR;
    }

    pub fn get(&self, method: &str) -> Option<Duration> {
        lock(&self.by_method).get(method).copied()
    }
}
