//! `slotkeep run`

mod display;
mod reload;

use std::{net::SocketAddr, time::Duration};

use clap::{Args, builder::TypedValueParser};
use slotkeep_model::{Code, Fate, Result};
use slotkeep_rpc::Endpoint;
use slotkeep_runtime::{Role, Stop};
use slotkeep_signal::{Kind, Source};
use strum::VariantNames;
use tokio::{net::TcpListener, sync::watch};

use crate::{
    instance::{Instance, check_networks, empty_pool, set_endpoints, warn_of_inactive_addresses},
    roles::{Roles, stop_on_signal},
    settings::{
        ConsoleOptions, PipelineOptions, RetentionOptions, RpcOptions, SourceOptions, StoreOptions, Tables,
        values::{duration, parse_listen_address},
    },
};

const DEFAULT_LISTEN: &str = "127.0.0.1:7878";

#[derive(Args)]
pub struct Options {
    /// A service to run; may be repeated [default: all]
    #[arg(long, env = "SLOTKEEP_ROLE", value_delimiter = ',')]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(Role::VARIANTS).try_map(|name| name.parse::<Role>()))]
    role: Vec<Role>,
    /// Where to answer HTTP [default: 127.0.0.1:7878, or a free port when that is taken]
    #[arg(long, env = "SLOTKEEP_LISTEN", value_name = "HOST:PORT", value_parser = parse_listen_address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    console: ConsoleOptions,
    #[command(flatten)]
    sources: SourceOptions,
    #[command(flatten)]
    rpc: RpcOptions,
    #[command(flatten)]
    pipeline: PipelineOptions,
    #[command(flatten)]
    pub retention: RetentionOptions,
    /// The pause between retention passes
    #[arg(
        long,
        env = "SLOTKEEP_RETAIN_EVERY",
        default_value = "10m",
        value_name = "TIME",
        help_heading = "Retention"
    )]
    #[arg(value_parser = duration(Duration::from_millis(100)..=Duration::from_secs(7 * 86_400)))]
    retain_every: Duration,
}

/// The settings that can change without a restart.
pub struct Acquisition {
    pub endpoints: Vec<Endpoint>,
    pub sources: Vec<Source>,
}

impl Options {
    fn runs(&self, role: Role) -> bool {
        self.role.is_empty() || self.role.contains(&role)
    }

    pub fn acquisition(&self, tables: &Tables) -> Result<Acquisition> {
        let endpoints = self.rpc.endpoints(tables)?;
        let mut sources = self.sources.sources(tables, self.rpc.rpc.iter().any(|url| !url.is_empty()))?;
        if self.runs(Role::Signal) {
            self.sources.refuse_stray_flags()?;
        } else {
            sources.clear();
        }
        let needs_rpc = |source: &&Source| {
            source.needs_reconciling() || (source.needs_hydration() && self.runs(Role::Hydration))
        };
        if let Some(source) = sources.iter().find(needs_rpc).filter(|_| endpoints.is_empty()) {
            let message = match source.kind {
                Kind::Poll if self.sources.has_only_addresses(tables) => {
                    "--address needs a source: add --rpc URL or --grpc URL".into()
                }
                kind => format!(
                    "source {} ({kind}) cannot be complete without an RPC endpoint: add --rpc URL",
                    source.code
                ),
            };
            return Err(Code::SettingsInvalid.error(message));
        }
        Ok(Acquisition { endpoints, sources })
    }
}

pub async fn run(
    instance: &Instance,
    options: &Options,
    store: &StoreOptions,
    tables: &Tables,
) -> Result<bool> {
    let stop = stop_on_signal()?;
    let listener = listen(options.listen).await?;
    let address = listener.local_addr().map_err(|error| Code::RuntimeInvalid.error(error.to_string()))?;
    let (started, probed) = watch::channel(None);
    let console = options.runs(Role::Console).then(|| options.console.console(address)).transpose()?;
    let http = tokio::spawn(slotkeep_console::serve(listener, probed, console.clone()));
    let connecting = through_outages(async || instance.links().await);
    let Some(links) = stop.run_until_cancelled(connecting).await.transpose()? else { return Ok(true) };

    let Acquisition { endpoints, sources } = options.acquisition(tables)?;
    let pool = empty_pool(&links.store)?;
    if endpoints.is_empty() && !sources.is_empty() {
        tracing::warn!(
            "with no --rpc here, this process cannot check the stream's network; gaps need an RPC endpoint too"
        );
    }
    let chain = options.rpc.make_chain_reader(&pool);
    let addresses = sources.iter().flat_map(Source::list_addresses).collect();
    let mut roles = Roles::new(&links, options.pipeline);
    let (source_list, followed) = watch::channel(sources);
    let work = async {
        through_outages(async || {
            set_endpoints(&links.store, &pool, endpoints.clone()).await?;
            roles.start_storing(|role| options.runs(role)).await
        })
        .await?;
        let policy = options.retention.policy()?;
        if let Some(service) = roles.service(Role::RawPersist).filter(|_| policy.is_on()) {
            slotkeep_retention::run_on_schedule(service, &links.store, policy, options.retain_every);
        }
        if options.runs(Role::Hydration) {
            roles.add(slotkeep_hydration::start(&links, &chain, options.rpc.hydration()).await?);
        }
        if options.runs(Role::Signal) {
            roles.add(slotkeep_signal::start(&links, &chain, followed).await?);
        }
        if let Some(console) = &console {
            roles.add(console.start(&links.store).await?);
        }
        started.send_replace(Some(slotkeep_console::Probed::new(roles.meters(), &links)));
        display::announce(instance, store, &links, &roles, address, &source_list.borrow());
        tokio::select! {
            error = roles.failed() => Err(error),
            error = roles.report() => Err(error),
            Err(error) = async {
                check_networks(&pool).await?;
                warn_of_inactive_addresses(&pool, addresses).await;
                Ok(())
            } => Err(error),
            error = display::show_counters(&roles) => Err(error),
            error = reload::follow_file(store, &links.store, &pool, &source_list) => Err(error),
        }
    };
    let worked: Result<()> = until(&stop, work).await;
    tracing::info!("draining");
    let drained = roles.drain().await;
    http.abort();
    tracing::info!("stopped: {}", display::counters(&roles.snapshots()));
    worked.and(drained).map(|()| true)
}

async fn until(stop: &Stop, work: impl Future<Output = Result<()>>) -> Result<()> {
    stop.run_until_cancelled(work).await.unwrap_or(Ok(()))
}

/// Several processes on one machine work without a port being chosen for each.
async fn listen(asked: Option<SocketAddr>) -> Result<TcpListener> {
    let bound = match asked {
        Some(address) => TcpListener::bind(address).await,
        None => match TcpListener::bind(DEFAULT_LISTEN).await {
            Err(_) => TcpListener::bind("127.0.0.1:0").await,
            bound => bound,
        },
    };
    bound.map_err(|error| {
        Code::SettingsInvalid.error(format!("cannot listen on the --listen address: {error}"))
    })
}

/// A service may well be started before its servers, or lose one while it starts.
async fn through_outages<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let mut last_told = None;
    loop {
        match attempt().await {
            Err(error) if error.fate() == Fate::Retry => {
                if last_told.as_ref() != Some(&error) {
                    tracing::warn!(code = %error.code, "waiting: {}", error.message);
                }
                last_told = Some(error);
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            outcome => return outcome,
        }
    }
}
