//! Runs passes, one holder at a time.

use std::time::Duration;

use slotkeep_model::{Code, Result};
use slotkeep_runtime::Service;
use slotkeep_store::{Store, Tenure};
use tokio::sync::watch;

use crate::{Policy, Progress, Report, pass::Pass};

/// Runs one pass; `None` if another process is running one.
pub async fn try_pass(
    store: &Store,
    policy: &Policy,
    progress: &watch::Sender<Progress>,
) -> Result<Option<Report>> {
    let Some(tenure) = Tenure::acquire(store, "retention").await? else { return Ok(None) };
    // Each of its commits is fenced, so a pass that has lost the lease ends at the next.
    let outcome = Pass::new(store, policy, Some(tenure.lease()), progress).run().await;
    tenure.release().await;
    outcome.map(Some)
}

/// What a pass would do now. It writes nothing, so it needs no lease.
pub async fn dry_run(store: &Store, policy: &Policy, progress: &watch::Sender<Progress>) -> Result<Report> {
    Pass::new(store, policy, None, progress).run().await
}

/// Adds a worker to `service` that runs a pass at once, and again after each `period`.
pub fn run_on_schedule(service: &Service, store: &Store, policy: Policy, period: Duration) {
    service.every("retention", period, (store.clone(), policy), |(store, policy)| async move {
        match try_pass(&store, &policy, &watch::Sender::default()).await {
            Ok(Some(report)) => log(&report),
            Ok(None) => {}
            // Ingestion shares this tree, and must not end over retention.
            Err(error) if error.fate() != slotkeep_model::Fate::Retry => {
                tracing::error!(code = %error.code, "the retention pass failed: {}", error.message);
            }
            Err(outage) => return Err(outage),
        }
        Ok(())
    });
}

fn log(report: &Report) {
    if *report != Report::default() {
        tracing::info!(
            compacted = report.compacted.count,
            archived = report.archived.count,
            purged = report.purged.count,
            core_dropped = report.core_dropped.count,
            observations_dropped = report.observations_dropped.count,
            held_back = report.held_back,
            bytes_returned = report.bytes_returned,
            cleanup_postponed = report.cleanup_postponed,
            "retention pass done"
        );
    }
    if let Some(error) = &report.archive_error {
        tracing::warn!(code = %error.code, "{}", error.message);
    }
    if report.unreadable > 0 {
        let (code, count) = (Code::DocumentCorrupt, report.unreadable);
        tracing::warn!(%code, count, "retention left damaged documents alone: `slotkeep verify` lists them");
    }
}
