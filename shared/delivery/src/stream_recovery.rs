//! The worker that resumes a stream after NATS's disk was full.
//!
//! Input: a probe of one stream, every `PROBE_INTERVAL`. Output: a `bus_unavailable` fault while the stream
//! keeps a write error, and a new stream once the disk has space. On stop it finishes a replacement in progress.

use std::time::Duration;

use slotkeep_bus::Lane;
use slotkeep_model::{Error, Result};
use slotkeep_runtime::{Flow, Service, Stop, Worker};
use slotkeep_store::Tenure;
use tokio::time::sleep;

use crate::Links;

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// Time for a restart of the server, as a private one gets, to clear the error and keep the whole stream.
const RESTART_GRACE_PERIOD: Duration = Duration::from_secs(5);

pub(crate) fn spawn_stream_recovery(service: &Service, links: &Links, lane: Lane) {
    let links = links.clone();
    service.spawn(format!("{lane}-recovery"), move || StreamRecovery {
        links: links.clone(),
        lane,
        is_reported: false,
    });
}

struct StreamRecovery {
    links: Links,
    lane: Lane,
    /// Whether the last step returned the write error, so that it stays visible during the recovery.
    is_reported: bool,
}

impl Worker for StreamRecovery {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        let is_reported = std::mem::take(&mut self.is_reported);
        let probe = async {
            sleep(PROBE_INTERVAL).await;
            self.links.bus.find_write_error(self.lane).await
        };
        let Some(probed) = stop.run_until_cancelled(probe).await else { return Ok(Flow::Done) };
        let Some(write_error) = probed? else { return Ok(Flow::Continue) };
        let outcome = if is_reported { self.recover(write_error, stop).await } else { Err(write_error) };
        self.is_reported = outcome.is_err();
        outcome.map(|()| Flow::Continue)
    }
}

impl StreamRecovery {
    /// Returns `write_error` while the disk is still full, or another replica holds the lease.
    async fn recover(&self, write_error: Error, stop: &Stop) -> Result<()> {
        let (Links { store, bus }, lane) = (&self.links, self.lane);
        let Some(lease) = Tenure::acquire(store, &format!("stream-recovery.{lane}")).await? else {
            return Err(write_error);
        };
        let wait_for_space = async {
            if bus.is_disk_full(lane.into()).await {
                return None;
            }
            sleep(RESTART_GRACE_PERIOD).await;
            Some(())
        };
        let replace = async {
            stop.run_until_cancelled(wait_for_space).await.flatten().ok_or(write_error)?;
            if bus.find_write_error(lane).await?.is_some() && !lease.is_lost() {
                bus.replace_stream(lane).await?;
                tracing::warn!(%lane, "replaced a stream that kept a write error after a full disk");
            }
            Ok(())
        };
        let outcome = replace.await;
        lease.release().await;
        outcome
    }
}
