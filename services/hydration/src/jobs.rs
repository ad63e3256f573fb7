//! Input: a backfill job, run only while this actor holds its lease: a command's own, or those handed to
//! the services, one after another. Output: its transactions and claims, and its ending in `ops.jobs`.
//! A fetcher of its own hydrates its signals through its endpoints. On stop the job stays open.

use std::{sync::Arc, time::Duration};

use slotkeep_delivery::{Links, Producer, Until};
use slotkeep_history::{
    ChainReader, FetchContext,
    backfill::{Backfill, Progress, Report},
};
use slotkeep_model::{Code, Error, Fate, Result, observation::Origin, proto::Provenance};
use slotkeep_runtime::{Flow, Service, Stop, Worker};
use slotkeep_store::{Job, JobState, TaskLane, Tenure};
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use crate::{Settings, fetcher::Fetcher};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Old transactions do not turn up by waiting, as live ones may.
const MAX_DEADLINE: Duration = Duration::from_secs(10);

/// A job that its own command runs, and what the command sees of it.
#[derive(Clone)]
pub struct OwnJob {
    pub job: Arc<Job>,
    pub progress: watch::Sender<Progress>,
    pub outcome: watch::Sender<Option<Result<Report>>>,
}

impl OwnJob {
    pub fn new(job: Job) -> Self {
        Self { job: Arc::new(job), progress: watch::Sender::default(), outcome: watch::Sender::default() }
    }
}

#[derive(Clone)]
pub(crate) struct JobRunner {
    pub service: Service,
    pub links: Links,
    pub chain: ChainReader,
    pub arrived: Arc<Notify>,
    pub settings: Settings,
    /// With `None`, it takes the jobs that were handed to the services.
    pub own: Option<OwnJob>,
}

impl Worker for JobRunner {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        let Some(next) = stop.run_until_cancelled(self.next_job()).await else { return Ok(Flow::Done) };
        let Some((job, tenure)) = next? else {
            stop.run_until_cancelled(sleep(LOOK_EVERY)).await;
            return Ok(Flow::Continue);
        };
        let ran = stop.run_until_cancelled(self.run_to_end(&job, &tenure)).await;
        tenure.release().await;
        ran.map_or(Ok(Flow::Done), |ran| ran.map(|()| Flow::Continue))
    }
}

impl JobRunner {
    async fn next_job(&self) -> Result<Option<(Arc<Job>, Tenure)>> {
        let job = match &self.own {
            Some(own) => own.outcome.borrow().is_none().then(|| own.job.clone()),
            None if self.chain.pool.is_empty() => None,
            None => self.links.store.waiting_job(&self.chain.pool.endpoint_codes()).await?.map(Arc::new),
        };
        let Some(job) = job else { return Ok(None) };
        Ok(Tenure::acquire(&self.links.store, &job.lease_name()).await?.map(|tenure| (job, tenure)))
    }

    async fn run_to_end(&self, job: &Job, tenure: &Tenure) -> Result<()> {
        let context = self.make_context(job);
        let _fetcher = self.spawn_fetcher(job, &context).drop_guard();
        let progress = self.own.as_ref().map(|own| own.progress.clone()).unwrap_or_default();
        let store = &self.links.store;
        let outcome = match (Backfill::begin(&context, job, tenure.lease()).await, &self.own) {
            (Ok(backfill), _) => backfill.run(&progress).await,
            // The command reports the refusal itself, so the job is not listed.
            (Err(error), Some(own)) if self.is_final(&error) && store.revert_job_submission(job).await? => {
                own.outcome.send_replace(Some(Err(error)));
                return Ok(());
            }
            (Err(error), _) => Err(error),
        };
        let (state, note) = match &outcome {
            Ok(report) => (report.state, report.describe_job(job)),
            Err(error) if self.is_final(error) => (JobState::Incomplete, Some(error.to_string())),
            Err(error) => return Err(error.clone()),
        };
        store.end_job(job, state, note.as_deref()).await?;
        if let Some(own) = &self.own {
            own.outcome.send_replace(Some(outcome));
        } else {
            tracing::info!(job = job.id, %state, "{}", note.unwrap_or_default());
        }
        Ok(())
    }

    /// The services wait for an endpoint that is away. A command says so, and ends.
    fn is_final(&self, error: &Error) -> bool {
        match error.fate() {
            Fate::Retry => error.code == Code::SourceFailed && self.own.is_some(),
            Fate::Restart => false,
            Fate::SetAside | Fate::Stop => true,
        }
    }

    fn make_context(&self, job: &Job) -> FetchContext {
        let capture_session_id = job.session.as_bytes().to_vec().into();
        FetchContext {
            store: self.links.store.clone(),
            chain: job
                .endpoint_code
                .as_ref()
                .map_or_else(|| self.chain.clone(), |code| self.chain.only(code)),
            is_forced: job.request.is_forced,
            meter: self.service.meter().clone(),
            producer: Producer::new(&self.links, self.service.meter(), Until::Extracted),
            provenance: Provenance { capture_session_id, ..FetchContext::make_provenance(Origin::Backfill) },
        }
    }

    fn spawn_fetcher(&self, job: &Job, context: &FetchContext) -> Stop {
        let settings = Settings { deadline: self.settings.deadline.min(MAX_DEADLINE), ..self.settings };
        let (links, context, arrived) = (self.links.clone(), context.clone(), self.arrived.clone());
        let lane = TaskLane::Job(job.session);
        self.service.spawn(format!("job-{}-fetcher", job.id), move || {
            Fetcher::new(&links, &context.chain, &context.meter, &arrived, lane, settings)
                .sending_through(context.producer.clone())
        })
    }
}
