//! Runs a backfill job until each of its records has a terminal outcome.
//!
//! A job keeps no cursor: what is left of a range is what coverage lacks, and a signature that is stored
//! is not fetched again. The caller holds the job's lease, and hydrates the job's tasks meanwhile.

mod bounds;
mod estimate;
mod range;
mod report;

use std::time::Duration;

pub use estimate::{Estimate, estimate};
use report::accumulate_counts;
pub use report::{AddressGap, Progress, Report};
use slotkeep_model::{
    Result, Signature, SlotSet,
    observation::{Sighting, Time},
    parcel::Parcel,
};
use slotkeep_store::{Job, JobState, Lease, Store};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use self::range::Range;
use crate::FetchContext;

const TICK: Duration = Duration::from_millis(100);
/// Listing waits while this many signals are unfetched.
const MAX_WAITING_TASKS: u64 = 10_000;
const SIGNATURES_AT_ONCE: usize = 2000;
/// An outage never ends a hydration task, so the job ends when none has moved for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

enum Work<'a> {
    Range(Box<Range>),
    Signatures { unsent: &'a [Signature] },
}

/// How much of the work has been sent to the pipeline.
#[derive(Clone, Copy, Default, PartialEq)]
struct DispatchProgress {
    dispatched: u64,
    total: u64,
    is_exhausted: bool,
}

/// A job whose request was accepted.
pub struct Backfill<'a> {
    context: &'a FetchContext,
    job: &'a Job,
    work: Work<'a>,
}

impl<'a> Backfill<'a> {
    /// Resolves the request's bounds. If it fails, the job has changed nothing.
    pub async fn begin(context: &'a FetchContext, job: &'a Job, lease: &Lease) -> Result<Self> {
        let work = match &job.request.signatures[..] {
            [] => Work::Range(Box::new(Range::begin(context, job, lease).await?)),
            unsent => Work::Signatures { unsent },
        };
        Ok(Self { context, job, work })
    }

    pub async fn run(self, shown: &watch::Sender<Progress>) -> Result<Report> {
        let Self { context, job, mut work } = self;
        let store = &context.store;
        let slots = work.slots();
        store.adopt_tasks(job, &slots).await?;
        let mut report = Report { slots, ..Report::new(job, JobState::Finished) };
        let mut last_moved = (Instant::now(), DispatchProgress::default(), 0);
        loop {
            let dispatch = work.advance(context, job, report.awaiting_hydration < MAX_WAITING_TASKS).await?;
            let waiting = store.count_job_tasks(job).await?;
            report.awaiting_hydration = waiting;
            let counts = accumulate_counts(job.earlier_counts, context.producer.progress().tally);
            let progress = Progress::of(job, dispatch, waiting, counts);
            shown.send_replace(progress);
            if store.note_job_progress(job, progress.done, progress.total, counts).await? {
                return Ok(Report::new(job, JobState::Cancelled));
            }
            if waiting == 0 || (dispatch, waiting) != (last_moved.1, last_moved.2) {
                last_moved = (Instant::now(), dispatch, waiting);
            }
            if (dispatch.is_exhausted && waiting == 0) || last_moved.0.elapsed() > STALL_TIMEOUT {
                break;
            }
        }
        report.tally = context.producer.settle().await.tally;
        let (counts, dispatch) = (accumulate_counts(job.earlier_counts, report.tally), last_moved.1);
        let progress = Progress::of(job, dispatch, report.awaiting_hydration, counts);
        store.note_job_progress(job, progress.done, progress.total, counts).await?;
        // An earlier run may have stored what is not extracted yet.
        store.extraction_caught_up().await?;
        report.conclude(store, &job.request).await?;
        // A wider filter's coverage hides the gaps of a forced job.
        if job.request.is_forced && dispatch.dispatched < dispatch.total {
            report.state = JobState::Incomplete;
        }
        Ok(report)
    }
}

impl Work<'_> {
    fn slots(&self) -> SlotSet {
        match self {
            Self::Range(range) => range.slots.clone(),
            Self::Signatures { .. } => SlotSet::default(),
        }
    }

    /// Takes about a tick.
    async fn advance(
        &mut self,
        context: &FetchContext,
        job: &Job,
        has_room: bool,
    ) -> Result<DispatchProgress> {
        let unsent = match self {
            Self::Range(range) => return range.advance(context, has_room).await,
            Self::Signatures { unsent } => unsent,
        };
        if has_room && !unsent.is_empty() {
            let (batch, rest) = unsent.split_at(unsent.len().min(SIGNATURES_AT_ONCE));
            let (witness, now) = (context.make_signal_witness(), Time::now());
            let signal = |signature: &Signature| Sighting::new(witness.clone(), *signature, None, None, now);
            context
                .send(Parcel { sightings: batch.iter().map(signal).collect(), blocks: Vec::new() }, &[])
                .await?;
            context.producer.settle().await;
            *unsent = rest;
        } else {
            sleep(TICK).await;
        }
        let total = job.request.signatures.len() as u64;
        Ok(DispatchProgress {
            dispatched: total - unsent.len() as u64,
            total,
            is_exhausted: unsent.is_empty(),
        })
    }
}

/// Those of `signatures` that the store does not hold.
async fn not_stored(store: &Store, signatures: &[Signature]) -> Result<Vec<Signature>> {
    let mut missing = Vec::new();
    for batch in signatures.chunks(SIGNATURES_AT_ONCE) {
        let mut commit = store.begin().await?;
        let stored = commit.find_transactions(batch).await?;
        commit.finish().await?;
        let stored: std::collections::HashSet<_> = stored.into_iter().map(|raw| raw.signature).collect();
        missing.extend(batch.iter().filter(|signature| !stored.contains(signature)));
    }
    Ok(missing)
}
