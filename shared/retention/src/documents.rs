//! Takes each document that is due straight to the furthest stage that applies to it.

use slotkeep_model::Result;
use slotkeep_runtime::failpoint;
use slotkeep_store::retention::{Candidate, Cutoff, Holding, Position};

use crate::{Amount, Step, packing::Home, pass::Pass};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Compact,
    Archive,
    Purge,
}

impl Pass<'_> {
    /// `stages` come furthest first. So do the walks, so that none meets what this pass has just written.
    pub async fn move_documents(&mut self, stages: &[(Stage, Cutoff)]) -> Result<()> {
        for (step, holding, next_stage) in [
            (Step::Archives, Holding::ArchivedPacks, Stage::Purge),
            (Step::Packs, Holding::CompactedPacks, Stage::Archive),
            (Step::Documents, Holding::Documents, Stage::Compact),
        ] {
            let ahead: Vec<_> = stages.iter().copied().filter(|(stage, _)| *stage >= next_stage).collect();
            self.walk(step, holding, &ahead).await?;
        }
        Ok(())
    }

    async fn walk(&mut self, step: Step, holding: Holding, stages: &[(Stage, Cutoff)]) -> Result<()> {
        let cutoffs: Vec<_> = stages.iter().map(|(_, cutoff)| *cutoff).collect();
        let end_slot = cutoffs.iter().map(|cutoff| cutoff.end_slot).max().unwrap_or_default();
        let mut position = Position::default();
        while let Some(stretch) = self.store.stretch(holding, position, &cutoffs).await? {
            position = stretch.end;
            let mut rest = stretch.candidates;
            for (stage, cutoff) in stages {
                let due = rest.extract_if(.., |candidate| cutoff.covers(candidate));
                let (ready, unextracted): (Vec<_>, Vec<_>) = due.partition(Candidate::is_extracted);
                self.report.held_back += unextracted.len() as u64;
                if !ready.is_empty() {
                    let advanced = self.advance(*stage, ready).await;
                    self.despite_archive(advanced)?;
                }
            }
            self.show_walk(step, position, end_slot);
        }
        Ok(())
    }

    async fn advance(&mut self, stage: Stage, ready: Vec<Candidate>) -> Result<()> {
        let moved = match stage {
            Stage::Purge => self.purge(ready).await?,
            _ if self.is_dry_run() => ready,
            Stage::Compact => self.repack(&ready, &Home::Database).await?,
            Stage::Archive if self.report.archive_error.is_some() => Vec::new(),
            Stage::Archive => {
                let home = self.policy_archive().await?;
                self.repack(&ready, &home).await?
            }
        };
        self.amount(stage).add_documents(&moved);
        Ok(())
    }

    /// A disputed transaction is held back, as settling it takes the stored document.
    async fn purge(&mut self, mut ready: Vec<Candidate>) -> Result<Vec<Candidate>> {
        let undisputed;
        if self.is_dry_run() {
            let mut reading = self.store.begin().await?;
            undisputed = reading.undisputed(&ready).await?;
            reading.finish().await?;
        } else {
            let mut commit = self.begin().await?;
            ready = commit.lock_unchanged(&ready).await?;
            undisputed = commit.undisputed(&ready).await?;
            commit.purge(&undisputed).await?;
            commit.finish().await?;
            failpoint("retention.after_purge")?;
        }
        self.report.held_back += (ready.len() - undisputed.len()) as u64;
        Ok(undisputed)
    }

    fn amount(&mut self, stage: Stage) -> &mut Amount {
        match stage {
            Stage::Compact => &mut self.report.compacted,
            Stage::Archive => &mut self.report.archived,
            Stage::Purge => &mut self.report.purged,
        }
    }
}
