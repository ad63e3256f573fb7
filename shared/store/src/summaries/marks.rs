//! `ops.summary_marks`: the spans whose core rows have changed since they were counted.

use std::time::Duration;

use slotkeep_model::Result;

use super::SPAN_BITS;
use crate::{Commit, RawTransaction, error::Coded};

impl Commit {
    /// Whatever writes or removes core rows deletes the old ones first, and that calls this.
    pub(crate) async fn outdate_summaries(&mut self, changed: &[RawTransaction]) -> Result<()> {
        let mut spans: Vec<_> = changed.iter().map(|raw| raw.id >> SPAN_BITS).collect();
        spans.sort_unstable();
        spans.dedup();
        sqlx::query("INSERT INTO ops.summary_marks (span) SELECT unnest($1)")
            .bind(spans)
            .execute(self.connection())
            .await
            .coded()
            .map(drop)
    }

    /// Takes the marks of one span that has rested and been left alone for `quiet`, or has waited for `overdue`.
    /// It gives `None` while another commit is counting.
    pub async fn take_outdated_span(&mut self, quiet: Duration, overdue: Duration) -> Result<Option<i64>> {
        sqlx::query_scalar(
            "WITH taken AS (
                 DELETE FROM ops.summary_marks
                 WHERE span = (
                     SELECT span FROM ops.summary_marks mark
                     WHERE (SELECT pg_try_advisory_xact_lock(hashtext('slotkeep.summarise')))
                     GROUP BY span
                     HAVING max(marked_at) <= now() - $1 * interval '1 second'
                            AND NOT EXISTS (SELECT FROM ops.summary_spans s
                                            WHERE s.subject = 'account_key' AND s.span = mark.span AND rests_until > now())
                         OR min(marked_at) <= now() - $2 * interval '1 second'
                     ORDER BY span LIMIT 1
                 )
                 RETURNING span
             )
             SELECT min(span) FROM taken",
        )
        .bind(quiet.as_secs_f64())
        .bind(overdue.as_secs_f64())
        .fetch_one(self.connection())
        .await
        .coded()
    }
}
