//! The snapshots of this process's services, as metrics.

use slotkeep_model::{Code, Fate};
use slotkeep_runtime::{Counter, Health, Snapshot};
use strum::{EnumMessage, IntoEnumIterator};

use super::{exposition::Exposition, has_code};

type Gauge = (&'static str, &'static str, fn(&Snapshot) -> u64);

const GAUGES: [Gauge; 7] = [
    ("healthy", "1 unless an actor waits for something outside.", |s| u64::from(s.health == Health::Healthy)),
    ("queue_capacity_bytes", "The size of the stream in front of the service.", |s| s.queue_capacity_bytes),
    ("queue_depth_bytes", "What that stream holds.", |s| s.queue_depth_bytes),
    ("window_capacity_bytes", "The room for batches that await a receipt.", |s| s.window_capacity_bytes),
    ("window_depth_bytes", "The batches that await a receipt.", |s| s.window_depth_bytes),
    ("concurrency", "Running actors.", |s| s.concurrency),
    ("in_flight", "Batches and fetches being worked on.", |s| s.in_flight),
];

pub(super) fn write(out: &mut Exposition, snapshots: &[Snapshot]) {
    for (name, help, value) in GAUGES {
        out.gauge(name, help).by("role", snapshots.iter().map(|snapshot| (snapshot.role, value(snapshot))));
    }
    for counter in Counter::iter() {
        out.counter(counter, counter.get_documentation().unwrap_or_default())
            .by("role", snapshots.iter().map(|snapshot| (snapshot.role, snapshot.total(counter))));
    }
    let mut faults = out.gauge("faults", "Actors that wait for an outage to end, by its error code.");
    for snapshot in snapshots {
        for code in Code::iter().filter(|code| code.fate() == Fate::Retry) {
            let actors = snapshot.faults.values().filter(|fault| has_code(fault, code)).count();
            faults.sample(&[("role", &snapshot.role), ("code", &code)], actors);
        }
    }
}
