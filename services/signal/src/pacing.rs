//! How often a source reads the tip and audits or polls up to it, and what that costs in a day. No I/O.

use std::time::Duration;

use slotkeep_history::can_list_address;

use crate::{Kind, Source, source::Audit};

/// A source counts as busy for this long after its last transaction.
pub(crate) const BUSY_PERIOD: Duration = Duration::from_secs(60);
/// The interval while no transaction matches. A stream still delivers at once; only its audit is slower.
const IDLE_POLL_INTERVAL: Duration = Duration::from_secs(15);
const IDLE_AUDIT_INTERVAL: Duration = Duration::from_secs(45);
/// For projections only.
const SLOT_DURATION: Duration = Duration::from_millis(200);
const DAY: Duration = Duration::from_secs(86_400);

/// A source's calls in a day at each endpoint, apart from those that fetch its transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DailyCalls {
    pub idle: u64,
    pub busy: u64,
}

impl Source {
    /// The interval while nothing matches. An address with no history at all takes twice the calls a round, to
    /// confirm that its listing is empty, so it waits twice as long.
    pub(crate) fn get_idle_interval(&self, has_empty_history: bool) -> Duration {
        if !self.slows_when_idle || !self.can_list_addresses() {
            return self.interval;
        }
        let idle = if self.kind == Kind::Poll { IDLE_POLL_INTERVAL } else { IDLE_AUDIT_INTERVAL };
        idle * (1 + u32::from(has_empty_history))
    }

    pub(crate) fn can_list_addresses(&self) -> bool {
        !self.takes_everything() && self.list_addresses().all(|address| can_list_address(&address))
    }

    /// Assumes an RPC endpoint, and five slots a second.
    pub fn project_daily_calls(&self) -> DailyCalls {
        let get_calls = |interval: Duration| {
            let to_count = |ratio: u128| u64::try_from(ratio).unwrap_or(u64::MAX);
            let slot_count = to_count(interval.as_millis().div_ceil(SLOT_DURATION.as_millis()));
            let address_count = self.list_addresses().count() as u64;
            let calls_per_round = match self.get_audit(true) {
                Audit::None => 0,
                Audit::Sampled => to_count(interval.as_millis().div_ceil(self.interval.as_millis())),
                Audit::Full if self.can_list_addresses() && address_count <= slot_count * 4 => address_count,
                Audit::Full => slot_count + 2,
            };
            (1 + calls_per_round) * to_count(DAY.as_millis() / interval.as_millis())
        };
        DailyCalls { idle: get_calls(self.get_idle_interval(false)), busy: get_calls(self.interval) }
    }
}
