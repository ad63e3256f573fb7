//! `/healthz`, `/readyz`, `/snapshot` and `/metrics`, which every process answers.

mod exposition;
mod process_metrics;
mod recent;
mod store_metrics;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use slotkeep_delivery::Links;
use slotkeep_model::{Code, Result};
use slotkeep_runtime::{Lifecycle, Meter, Role, Snapshot};
use tokio::{sync::watch, time::timeout};

use self::{exposition::Exposition, recent::Recent, store_metrics::StoreMetrics};

/// A server that hangs is as good as away.
const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// A process whose services have started.
#[derive(Clone)]
pub struct Probed {
    meters: Vec<Meter>,
    links: Links,
    reach: Arc<Recent<Reach>>,
    store_metrics: Arc<StoreMetrics>,
}

/// Whether each server answers this process. An idle service would not notice that one is away.
#[derive(Clone)]
struct Reach {
    postgres: Result<()>,
    nats: Result<()>,
}

type Process = watch::Receiver<Option<Probed>>;

impl Probed {
    pub fn new(meters: Vec<Meter>, links: &Links) -> Self {
        Self {
            meters,
            links: links.clone(),
            reach: Arc::default(),
            store_metrics: Arc::new(StoreMetrics::new(&links.store)),
        }
    }

    fn snapshots(&self) -> Vec<Snapshot> {
        self.meters.iter().map(Meter::snapshot).collect()
    }

    async fn reach(&self) -> Reach {
        let Links { store, bus } = &self.links;
        let ping = async {
            let (postgres, nats) =
                tokio::join!(timeout(PING_TIMEOUT, store.ping()), timeout(PING_TIMEOUT, bus.ping()));
            Reach {
                postgres: postgres
                    .map_err(|_| Code::StoreUnavailable.error("PostgreSQL does not answer"))
                    .flatten(),
                nats: nats.map_err(|_| Code::BusUnavailable.error("NATS does not answer")).flatten(),
            }
        };
        self.reach.get(ping).await
    }
}

pub(crate) fn routes(process: Process) -> Router {
    let snapshots =
        async |State(process)| Json(started(&process).as_ref().map(Probed::snapshots).unwrap_or_default());
    Router::new()
        // No outage outside the process is mended by restarting it, and a failed service ends it anyway.
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/snapshot", get(snapshots))
        .route("/metrics", get(metrics))
        .with_state(process)
}

fn started(process: &Process) -> Option<Probed> {
    process.borrow().clone()
}

fn has_code(fault: &str, code: Code) -> bool {
    fault.strip_prefix(<&str>::from(code)).is_some_and(|rest| rest.starts_with(':'))
}

/// Why the process is not ready. A provider's outage does not count, nor NATS for a console alone.
fn obstacle(snapshots: &[Snapshot], reach: &Reach) -> Option<String> {
    let needs_nats = snapshots.iter().any(|snapshot| snapshot.role != Role::Console);
    let away = reach.postgres.as_ref().err().or(reach.nats.as_ref().err().filter(|_| needs_nats));
    // A server may answer and yet refuse the work, as when its disk is full.
    let is_ours =
        |fault: &&String| has_code(fault, Code::StoreUnavailable) || has_code(fault, Code::BusUnavailable);
    away.map(ToString::to_string).or_else(|| {
        snapshots.iter().find_map(|snapshot| match snapshot.lifecycle {
            Lifecycle::Running => snapshot.faults.values().find(is_ours).cloned(),
            other => Some(other.to_string()),
        })
    })
}

async fn readiness(State(process): State<Process>) -> (StatusCode, String) {
    let obstacle = match started(&process) {
        Some(probed) => {
            let reach = probed.reach().await;
            obstacle(&probed.snapshots(), &reach)
        }
        None => Some("starting".into()),
    };
    obstacle.map_or((StatusCode::OK, "ready\n".into()), |why| {
        (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n"))
    })
}

async fn metrics(State(process): State<Process>) -> impl IntoResponse {
    let (mut out, mut is_ready, mut of_store) = (Exposition::default(), false, String::new());
    if let Some(probed) = started(&process) {
        let (reach, snapshots) = (probed.reach().await, probed.snapshots());
        is_ready = obstacle(&snapshots, &reach).is_none();
        out.gauge("postgres_up", "1 while PostgreSQL answers this process.")
            .is(u8::from(reach.postgres.is_ok()));
        out.gauge("nats_up", "1 while JetStream answers this process.").is(u8::from(reach.nats.is_ok()));
        process_metrics::write(&mut out, &snapshots);
        // One role reads these, so that they cost the same however many services run.
        if snapshots.iter().any(|snapshot| snapshot.role == Role::Console) {
            of_store = probed.store_metrics.text(reach.postgres.is_ok()).await;
        }
    }
    out.gauge("ready", "1 while /readyz says so.").is(u8::from(is_ready));
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], out.finish() + &of_store)
}
