//! When the transactions were done.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};

use crate::rig::Rig;

/// Points of seconds since the start and transactions done by then, beginning at the origin.
pub struct Timeline(Vec<(f64, f64)>);

impl Timeline {
    /// From PostgreSQL's own times for the commits since `start` that wrote the ledger, and so core.
    pub async fn of_core_commits(rig: &Rig, start: SystemTime) -> Result<Self> {
        let commits: Vec<(f64, i64)> = sqlx::query_as(
            "SELECT seconds, sum(entries)::bigint
             FROM (SELECT extract(epoch FROM pg_xact_commit_timestamp(writer::text::xid))::float8 - $1 AS seconds,
                          entries
                   FROM (SELECT xmin::text::bigint AS writer, count(*) AS entries
                         FROM ops.ledger_entries GROUP BY 1) writers) commits
             WHERE seconds > 0
             GROUP BY seconds
             ORDER BY seconds",
        )
        .bind(unix_seconds(start))
        .fetch_all(&rig.database)
        .await?;
        ensure!(!commits.is_empty(), "nothing was committed to core");
        Ok(Self::of(commits))
    }

    fn of(commits: impl IntoIterator<Item = (f64, i64)>) -> Self {
        let mut done = 0.0;
        let points = commits.into_iter().map(|(seconds, transactions)| {
            done += transactions as f64;
            (seconds, done)
        });
        Self(std::iter::once((0.0, 0.0)).chain(points).collect())
    }

    pub fn seconds(&self) -> f64 {
        self.0.last().map_or(0.0, |(seconds, _)| *seconds)
    }

    pub fn transactions(&self) -> f64 {
        self.0.last().map_or(0.0, |(_, done)| *done)
    }

    /// Transactions a second between two shares of the whole, each from 0 to 1.
    pub fn rate_between(&self, from: f64, to: f64) -> f64 {
        (to - from) * self.transactions() / (self.time_of(to) - self.time_of(from))
    }

    pub fn tenths(&self) -> Vec<f64> {
        (0..10).map(f64::from).map(|tenth| self.rate_between(tenth / 10.0, (tenth + 1.0) / 10.0)).collect()
    }

    /// A commit's transactions count as done evenly since the commit before.
    fn time_of(&self, share: f64) -> f64 {
        let wanted = share * self.transactions();
        let reached = self.0.partition_point(|(_, done)| *done < wanted).max(1);
        let ((start, done_before), (end, done)) = (self.0[reached - 1], self.0[reached]);
        start + (end - start) * (wanted - done_before) / (done - done_before)
    }
}

pub fn unix_seconds(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slowdown_shows_in_the_last_tenth() {
        let timeline = Timeline::of([(1.0, 400), (2.0, 400), (6.0, 200)]);
        assert_eq!((timeline.seconds(), timeline.transactions()), (6.0, 1000.0));
        let tenths: Vec<_> = timeline.tenths().into_iter().map(f64::round).collect();
        assert_eq!(tenths, [&[400.0; 8][..], &[50.0; 2]].concat());
    }
}
