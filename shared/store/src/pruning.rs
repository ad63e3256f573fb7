//! Bounds the operational tables that would otherwise grow with uptime.

use slotkeep_model::Result;

use crate::{Store, error::Coded};

/// How many ended campaigns, and how many dead letters whose transaction was stored, are kept.
const HISTORY_ROW_COUNT: i64 = 10_000;

/// Keeps the last mark of each interval, where intervals are 1/64 to 1/32 of a mark's age. Their lengths are
/// powers of two, so each is the union of earlier ones.
///
/// A rule by age reads up to the slot of the first mark after its cutoff time, and then tests each row's own
/// arrival time. Without a mark it uses a later and higher one, so it reads more rows and selects the same.
const THIN_SLOT_MARKS: &str = "
    DELETE FROM ops.slot_marks
    WHERE marked_at = ANY (ARRAY(
        SELECT marked_at
        FROM (
            SELECT marked_at, lead(marked_at) OVER (ORDER BY marked_at) AS next_marked_at,
                   2 ^ ceil(ln(greatest(date_part('epoch', now() - marked_at) / 64, 1)) / ln(2)) AS interval_seconds
            FROM ops.slot_marks
        ) marks
        WHERE floor(date_part('epoch', marked_at) / interval_seconds)
            = floor(date_part('epoch', next_marked_at) / interval_seconds)
    ))";

/// Spans are not counted while extraction is busy, and each commit adds a mark. Only a span's first and last
/// mark decide when it is counted. The lock is that of the commit that counts.
const THIN_SUMMARY_MARKS: &str = "
    DELETE FROM ops.summary_marks mark
    USING (SELECT span, min(marked_at) AS first_at, max(marked_at) AS last_at FROM ops.summary_marks GROUP BY span) spans
    WHERE mark.span = spans.span AND mark.marked_at > spans.first_at AND mark.marked_at < spans.last_at
      AND (SELECT pg_try_advisory_xact_lock(hashtext('slotkeep.summarise')))";

const PRUNE_CAMPAIGNS: &str = "
    DELETE FROM ops.campaigns
    WHERE id = ANY (ARRAY(SELECT id FROM ops.campaigns WHERE state <> 'running' ORDER BY ended_at DESC OFFSET $1))
      AND ended_at < now() - interval '1 day'";

const PRUNE_DEAD_LETTERS: &str = "
    DELETE FROM ops.dead_letters
    WHERE id = ANY (ARRAY(SELECT id FROM ops.dead_letters WHERE resolution = 'stored' ORDER BY id DESC OFFSET $1))";

impl Store {
    pub async fn prune_operational_tables(&self) -> Result<()> {
        for statement in [THIN_SLOT_MARKS, THIN_SUMMARY_MARKS] {
            sqlx::query(statement).execute(&self.pool).await.coded()?;
        }
        for statement in [PRUNE_CAMPAIGNS, PRUNE_DEAD_LETTERS] {
            sqlx::query(statement).bind(HISTORY_ROW_COUNT).execute(&self.pool).await.coded()?;
        }
        Ok(())
    }
}
