//! The operational tables that would otherwise grow with uptime.

use std::time::Duration;

use slotkeep_simchain::Traffic;

use crate::harness::{Bed, eventually, run_with_limits};

async fn count_due_for_purge(bed: &Bed, ages: &[&str]) -> Vec<u64> {
    let mut counts = Vec::new();
    for age in ages {
        let mut command = bed.command(&["retain", "--purge-after", age, "--dry-run", "--json"]);
        let report = run_with_limits(&mut command, Duration::from_secs(120)).await.finished.ok().json();
        counts.push(report["purged"]["count"].as_u64().unwrap());
    }
    counts
}

#[tokio::test]
async fn slot_marks_are_thinned_and_rules_by_age_select_the_same_transactions() {
    // Slot `n` arrived `LAST_SLOT - n` minutes ago, just before its mark.
    const LAST_SLOT: u64 = 500_000;
    let bed = Bed::new().await;
    let ages_in_minutes = [30, 1430, 1450, 43_190, 43_210, 432_010];
    let traffic = Traffic { transactions_per_block: 1, ..Traffic::new(1).unbroken() };
    bed.import_blocks(&traffic.blocks(ages_in_minutes.map(|age| LAST_SLOT - age)).collect::<Vec<_>>()).await;
    bed.execute(&format!(
        "UPDATE raw.transactions SET created_at = now() - ({LAST_SLOT} - slot) * interval '1 minute'"
    ))
    .await;

    for day_count in [31, 310] {
        bed.execute(&format!(
            "TRUNCATE ops.slot_marks;
             INSERT INTO ops.slot_marks
             SELECT now() - age * interval '1 minute', {LAST_SLOT} - age FROM generate_series(0, {day_count} * 1440) age"
        ))
        .await;
        let raw_persist = bed.run(&["--role", "raw-persist"]).await;
        eventually("ops.slot_marks is thinned", async || bed.count("ops.slot_marks").await < 600).await;
        raw_persist.check_peak_memory();
        raw_persist.stop().await.ok();
        assert_eq!(count_due_for_purge(&bed, &["1d", "30d", "300d"]).await, [4, 2, 1]);
        let too_far_apart = "(SELECT marked_at, lead(marked_at) OVER (ORDER BY marked_at) - marked_at AS distance FROM ops.slot_marks) marks
                             WHERE distance > greatest((now() - marked_at) / 15, interval '2 minutes')";
        assert_eq!(bed.count(too_far_apart).await, 0);
    }
}

#[tokio::test]
async fn summary_marks_ended_campaigns_and_closed_dead_letters_are_pruned() {
    let bed = Bed::new().await;
    bed.slotkeep(&["migrate"]).await.ok();
    bed.execute(
        "INSERT INTO ops.summary_marks SELECT n % 2, now() - n * interval '1 second' FROM generate_series(1, 1000) n;
         INSERT INTO ops.campaigns (id, processor_id, state, ended_at)
         SELECT n, 1, 'finished', now() - n * interval '1 minute' FROM generate_series(1, 10100) n;
         INSERT INTO ops.campaigns (id, processor_id, state) VALUES ('running', 1, 'running');
         INSERT INTO ops.dead_letters (lane, error_code, reason, payload, resolution)
         SELECT 'ingress', 'store_rejected', '', '', CASE WHEN n = 2 THEN 'discarded' WHEN n > 2 THEN 'stored' END
         FROM generate_series(1, 10102) n",
    )
    .await;
    let _raw_persist = bed.run(&["--role", "raw-persist"]).await;
    bed.wait_for_count("ops.dead_letters", 10_002).await;
    assert_eq!(bed.rows("SELECT id FROM ops.dead_letters ORDER BY id LIMIT 3").await, ["1", "2", "103"]);
    assert_eq!(bed.count("ops.campaigns").await, 10_001);
    assert_eq!(bed.count("ops.campaigns WHERE id IN ('running', '1', '10000')").await, 3);
    let marks =
        "SELECT span, count(*), max(marked_at) - min(marked_at) FROM ops.summary_marks GROUP BY 1 ORDER BY 1";
    assert_eq!(bed.rows(marks).await, ["0|2|00:16:38", "1|2|00:16:38"]);
}
