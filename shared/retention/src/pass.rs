//! One pass: its steps in order, and what they share.

use slotkeep_model::{Code, Result};
use slotkeep_store::{
    Commit, Lease, Store,
    retention::{Cutoff, Position},
};
use tokio::sync::watch;

use crate::{Policy, Progress, Report, Rule, Step, documents::Stage};

pub(crate) struct Pass<'a> {
    pub store: &'a Store,
    pub policy: &'a Policy,
    pub report: Report,
    /// `None` in a dry run.
    lease: Option<&'a Lease>,
    progress: &'a watch::Sender<Progress>,
}

impl<'a> Pass<'a> {
    pub fn new(
        store: &'a Store,
        policy: &'a Policy,
        lease: Option<&'a Lease>,
        progress: &'a watch::Sender<Progress>,
    ) -> Self {
        Self { store, policy, report: Report::default(), lease, progress }
    }

    pub async fn run(mut self) -> Result<Report> {
        let policy = self.policy;
        let mut stages = Vec::new();
        for (stage, rule) in
            [(Stage::Purge, policy.purge), (Stage::Archive, policy.archive), (Stage::Compact, policy.compact)]
        {
            stages.extend(self.cutoff(rule).await?.map(|cutoff| (stage, cutoff)));
        }
        let core = self.cutoff(policy.drop_core).await?;
        let observations = self.cutoff(policy.drop_observations).await?;

        self.move_documents(&stages).await?;
        if let Some(cutoff) = core {
            self.drop_core(cutoff).await?;
        }
        if let Some(cutoff) = observations {
            self.drop_observations(cutoff).await?;
        }
        if !self.is_dry_run() {
            let cutoffs = stages.iter().map(|(_, cutoff)| *cutoff).chain(core).chain(observations);
            let end_slot = cutoffs.map(|cutoff| cutoff.end_slot).max();
            self.clean_up(end_slot.unwrap_or_default()).await?;
        }
        Ok(self.report)
    }

    async fn cutoff(&self, rule: Rule) -> Result<Option<Cutoff>> {
        if !rule.is_on() {
            return Ok(None);
        }
        self.store.cutoff(rule.after.unwrap_or_default(), rule.before).await.map(Some)
    }

    pub fn is_dry_run(&self) -> bool {
        self.lease.is_none()
    }

    /// A commit that fails unless this pass still holds the lease.
    pub async fn begin(&self) -> Result<Commit> {
        let mut commit = self.store.begin().await?;
        if let Some(lease) = self.lease {
            commit.fence(lease).await?;
        }
        Ok(commit)
    }

    /// Notes an archive's outage and carries on, so that it holds up only the work that needs the archive.
    pub fn despite_archive(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if error.code == Code::ArchiveUnavailable => {
                self.report.archive_error.get_or_insert(error);
                Ok(())
            }
            other => other,
        }
    }

    pub fn show(&self, step: Step, done: u64, total: u64) {
        self.progress.send_replace(Progress { step, done, total });
    }

    /// Shows a walk's progress in slots, counted from where it first got to.
    pub fn show_walk(&self, step: Step, reached: Position, end_slot: i64) {
        let left = end_slot.abs_diff(reached.slot);
        let shown = *self.progress.borrow();
        let total = if shown.step == step { shown.total } else { left };
        self.show(step, total.saturating_sub(left), total);
    }
}
