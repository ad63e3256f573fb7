//! Large observations that wait in PostgreSQL, as dead letters or for an archive, and are retried.

use std::time::Duration;

use super::workload::{Metadata, send_transactions};
use crate::harness::{Bed, run_with_limits};

async fn check_dead_letter_retry(count: u64) {
    let bed = Bed::new().await;
    let raw_persist = bed.run(&["--role", "raw-persist"]).await;
    bed.execute("ALTER TABLE raw.transactions ADD CONSTRAINT refusal CHECK (slot < 0)").await;
    assert_eq!(
        send_transactions(&bed, 0..count, Metadata::Incompressible).await.failed.unsigned_abs(),
        count
    );
    raw_persist.check_peak_memory();
    raw_persist.stop().await.ok();
    bed.execute("ALTER TABLE raw.transactions DROP CONSTRAINT refusal").await;

    let mut retry = bed.command(&["dead-letters", "retry", "--all", "--json"]);
    let timeout = Duration::from_secs(120) + Duration::from_millis(300 * count);
    assert_eq!(run_with_limits(&mut retry, timeout).await.finished.ok().json()["retried"], count);
    assert_eq!(bed.count("core.transactions").await.unsigned_abs(), count);
}

async fn check_deferred_retry(count: u64) {
    let bed = Bed::new().await;
    let pipeline = bed.run(&["--role", "raw-persist", "--role", "core-extract"]).await;
    send_transactions(&bed, 0..count, Metadata::Absent).await;
    bed.wait_for_count("ops.extraction_queue", 0).await;
    bed.slotkeep(&["retain", "--archive-before", "999999", "--archive-to", "cold"]).await.ok();
    let [archive, unmounted] = ["cold", "unmounted"].map(|name| bed.dir.path().join(name));
    std::fs::rename(&archive, &unmounted).unwrap();
    assert_eq!(
        send_transactions(&bed, 0..count, Metadata::Incompressible).await.deferred.unsigned_abs(),
        count
    );

    std::fs::rename(&unmounted, &archive).unwrap();
    bed.wait_for_count("raw.documents", count.cast_signed()).await;
    bed.wait_for_count("ops.extraction_queue", 0).await;
    pipeline.check_peak_memory();
}

/// 18 MB, which is more than one round of either retry.
#[tokio::test]
async fn retries_continue_past_their_byte_limits() {
    tokio::join!(check_dead_letter_retry(30), check_deferred_retry(30));
}

#[tokio::test]
#[ignore = "takes minutes: ./dev bounds"]
async fn usual_size_retries() {
    check_dead_letter_retry(1000).await;
    check_deferred_retry(1000).await;
}
