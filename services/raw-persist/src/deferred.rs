//! Input: sightings that were deferred because the stored document's archive was away. Output: the same
//! rows as if they had just arrived; those whose archive is still away go to the back of the line.

use std::time::Duration;

use slotkeep_model::Result;
use slotkeep_store::Queued;

use crate::{
    persist::{Account, Persist, counters, write_arrivals},
    writer::Arrival,
};

pub(crate) const RETRY_EVERY: Duration = Duration::from_secs(5);
const SIGHTINGS_PER_COMMIT: i64 = 500;
const BYTES_PER_COMMIT: i64 = 4 << 20;

/// Goes on until none is left, or one has to wait again.
pub(crate) async fn retry(Persist { links, meter }: Persist) -> Result<()> {
    loop {
        let mut commit = links.store.begin().await?;
        let sightings = commit.take_deferred_sightings(SIGHTINGS_PER_COMMIT, BYTES_PER_COMMIT).await?;
        if sightings.is_empty() {
            return commit.finish().await;
        }
        let arrivals: Vec<_> = sightings.into_iter().map(|sighting| Arrival { batch: 0, sighting }).collect();
        let mut accounts = [Account::default()];
        let counts = write_arrivals(&mut commit, &arrivals, &mut accounts).await?;
        let [Account { tally, to_extract, .. }] = accounts;
        // Core-extract's sweep finds these.
        commit.enqueue(&[Queued { batch: None, transaction_ids: to_extract }]).await?;
        commit.finish().await?;
        meter.add(counts.into_iter().chain(counters(&tally)));
        if tally.deferred > 0 {
            return Ok(());
        }
    }
}
