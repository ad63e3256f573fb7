//! The retention of core rows and of observations.

use slotkeep_model::Result;
use slotkeep_runtime::failpoint;
use slotkeep_store::retention::{Cutoff, Holding, Position};
use uuid::Uuid;

use crate::{Step, pass::Pass};

impl Pass<'_> {
    pub async fn drop_core(&mut self, cutoff: Cutoff) -> Result<()> {
        let mut position = Position::default();
        while let Some(stretch) = self.store.stretch(Holding::CoreRows, position, &[cutoff]).await? {
            position = stretch.end;
            self.show_walk(Step::Core, position, cutoff.end_slot);
            let mut due = stretch.candidates;
            due.retain(|candidate| cutoff.covers(candidate) && candidate.is_extracted());
            if due.is_empty() {
                continue;
            }
            let mut commit = self.begin().await?;
            if !self.is_dry_run() {
                due = commit.lock_unchanged(&due).await?;
            }
            let bytes = commit.core_bytes(&due).await?;
            if !self.is_dry_run() {
                commit.remove_core(&due).await?;
            }
            commit.finish().await?;
            failpoint("retention.after_core")?;
            self.report.core_dropped.add(due.len() as u64, bytes);
        }
        Ok(())
    }

    pub async fn drop_observations(&mut self, cutoff: Cutoff) -> Result<()> {
        let mut next = Some(Position::default());
        while let Some(after) = next {
            let mut commit = self.begin().await?;
            let stretch = commit.remove_matched_observations(after, cutoff, self.is_dry_run()).await?;
            commit.finish().await?;
            next = stretch.map(|(removed, end)| {
                self.report.observations_dropped.add(removed.rows, removed.bytes);
                self.show_walk(Step::Observations, end, cutoff.end_slot);
                end
            });
        }
        let mut next = Some(Uuid::nil());
        while let Some(after) = next {
            let mut commit = self.begin().await?;
            let stretch = commit.remove_unmatched_observations(after, cutoff, self.is_dry_run()).await?;
            commit.finish().await?;
            next = stretch.map(|(removed, end)| {
                self.report.observations_dropped.add(removed.rows, removed.bytes);
                end
            });
        }
        Ok(())
    }
}
