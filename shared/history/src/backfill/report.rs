//! How far a job is, and how it ended.

use std::fmt;

use serde::Serialize;
use slotkeep_model::{Address, Result, Signature, SlotSet, document::IncompleteDocuments};
use slotkeep_store::{Gap, GapReason, Job, JobId, JobRequest, JobState, Store, Tally};

use super::{DispatchProgress, not_stored};

/// In slots when every transaction is wanted, and otherwise in transactions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub done: u64,
    /// For an address, extrapolated from the slots listed so far.
    pub total: u64,
    pub transactions: u64,
}

impl Progress {
    pub(super) fn of(job: &Job, dispatch: DispatchProgress, waiting: u64, tally: Tally) -> Self {
        let transactions = tally.held();
        let DispatchProgress { dispatched, total, is_exhausted } = dispatch;
        if job.request.addresses.is_empty() {
            return Self { done: dispatched.saturating_sub(waiting), total, transactions };
        }
        let listed = transactions + waiting;
        let total = if is_exhausted { listed } else { listed.saturating_mul(total) / dispatched.max(1) };
        Self { done: transactions, total, transactions }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub job: JobId,
    pub state: JobState,
    pub slots: SlotSet,
    /// Of this run alone.
    #[serde(flatten)]
    pub tally: Tally,
    pub gaps: Vec<AddressGap>,
    /// In its slots, whichever job or source stored them.
    pub incomplete_documents: IncompleteDocuments,
    /// The listed signatures that could not be had.
    pub missing: Vec<Signature>,
    pub awaiting_hydration: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct AddressGap {
    /// `None` for every transaction.
    pub address: Option<Address>,
    #[serde(flatten)]
    pub gap: Gap,
}

/// The counts of a job over all of its runs. What an earlier run inserted is not counted again as present.
pub(super) fn accumulate_counts(earlier: Tally, run: Tally) -> Tally {
    Tally {
        inserted: earlier.inserted + run.inserted,
        enriched: earlier.enriched + run.enriched,
        already_present: earlier
            .already_present
            .max(run.already_present - earlier.inserted - earlier.enriched),
        purged: earlier.purged.max(run.purged),
        ..run
    }
}

impl Report {
    /// The result to list for `job`, over all of its runs. `None` for a repeat that found nothing to do.
    pub fn describe_job(&self, job: &Job) -> Option<String> {
        let is_unchanged =
            job.has_result && self.state == JobState::Finished && self.tally == Tally::default();
        (!is_unchanged).then(|| {
            Self { tally: accumulate_counts(job.earlier_counts, self.tally), ..self.clone() }.to_string()
        })
    }

    pub fn new(job: &Job, state: JobState) -> Self {
        Self {
            job: job.id,
            state,
            slots: SlotSet::default(),
            tally: Tally::default(),
            gaps: Vec::new(),
            incomplete_documents: IncompleteDocuments::default(),
            missing: Vec::new(),
            awaiting_hydration: 0,
        }
    }

    /// Success is read from the store, never from the work having stopped.
    pub(super) async fn conclude(&mut self, store: &Store, request: &JobRequest) -> Result<()> {
        self.missing = not_stored(store, &request.signatures).await?;
        self.gaps = gaps_within(store, request, &self.slots).await?;
        self.incomplete_documents = store.count_incomplete_documents(Some(&self.slots)).await?;
        if self.awaiting_hydration == 0 {
            // The tasks of other filters hold these slots up, and are not this job's to wait for.
            self.gaps.retain(|AddressGap { gap, .. }| gap.reason != GapReason::AwaitingHydration);
        }
        let is_whole = self.gaps.is_empty() && self.missing.is_empty() && self.awaiting_hydration == 0;
        if !is_whole || self.tally.conflicts + self.tally.failed + self.tally.deferred > 0 {
            self.state = JobState::Incomplete;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.tally)?;
        let shortfalls = [
            (
                self.gaps.iter().map(|it| it.gap.first..=it.gap.last).collect::<SlotSet>().count(),
                "slots in gaps",
            ),
            (self.missing.len() as u64, "signatures missing"),
            (self.tally.deferred.unsigned_abs(), "awaiting the archive"),
            (self.awaiting_hydration, "awaiting hydration"),
        ];
        shortfalls
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}

pub(super) async fn gaps_within(
    store: &Store,
    request: &JobRequest,
    slots: &SlotSet,
) -> Result<Vec<AddressGap>> {
    let mut gaps = Vec::new();
    for coverage in store.coverage().await? {
        let address = coverage.address;
        if coverage.votes
            && address.map_or(request.addresses.is_empty(), |address| request.addresses.contains(&address))
        {
            gaps.extend(coverage.within(slots).gaps.into_iter().map(|gap| AddressGap { address, gap }));
        }
    }
    Ok(gaps)
}
