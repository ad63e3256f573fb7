//! The HTTP face of a Slotkeep process: the probes, and in the console role the pages and the API.

mod access;
mod api;
mod limits;
mod listener;
mod names;
mod origins;
mod pages;
mod probes;
mod reader;
mod rpc;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    middleware::{from_fn_with_state, map_response},
};
use secrecy::SecretString;
use slotkeep_model::{Code, Result};
use slotkeep_runtime::{Role, Service};
use slotkeep_store::Store;
use tokio::{net::TcpListener, sync::watch};

use crate::{access::Access, listener::WriteTimeoutListener, reader::Reader};
pub use crate::{origins::CorsOrigin, probes::Probed};

/// The write timeout of a process that serves only the probes.
const PROBE_WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// The console's write timeout, as a multiple of its statement timeout.
const WRITE_TIMEOUT_FACTOR: u32 = 3;

/// The console role. It answers from the moment that the process listens, and has data once started.
#[derive(Clone)]
pub struct Console {
    access: Access,
    allowed_origins: Arc<[CorsOrigin]>,
    reader: Reader,
}

impl Console {
    /// Refuses an `address` that other machines can reach, unless there is a `token`.
    pub fn new(address: SocketAddr, token: Option<&SecretString>, timeout: Duration) -> Result<Self> {
        Ok(Self {
            access: Access::new(address, token)?,
            allowed_origins: Arc::default(),
            reader: Reader::new(timeout),
        })
    }

    /// Lets the web pages of `origins` call the API and `/rpc`.
    #[must_use]
    pub fn allow_origins(self, origins: &[CorsOrigin]) -> Self {
        Self { allowed_origins: origins.into(), ..self }
    }

    pub async fn start(&self, store: &Store) -> Result<Service> {
        self.reader.open(store);
        Service::start(Role::Console).await
    }

    /// Every route here is behind the guard, and reaches the store through the reader alone.
    fn routes(self) -> Router {
        pages::routes()
            .merge(api::routes(&self.reader))
            .merge(rpc::routes())
            .with_state(self.reader)
            .layer(from_fn_with_state(self.access, access::guard))
            .layer(from_fn_with_state(self.allowed_origins, origins::check_origin))
            .layer(map_response(pages::protect))
    }
}

/// Answers on `listener` until it is dropped. `process` is `None` while the process is starting.
pub async fn serve(
    listener: TcpListener,
    process: watch::Receiver<Option<Probed>>,
    console: Option<Console>,
) -> Result<()> {
    let write_timeout = console
        .as_ref()
        .map_or(PROBE_WRITE_TIMEOUT, |console| console.reader.timeout() * WRITE_TIMEOUT_FACTOR);
    let routes = probes::routes(process).merge(console.map(Console::routes).unwrap_or_default());
    axum::serve(WriteTimeoutListener { listener, write_timeout }, routes)
        .await
        .map_err(|error| Code::RuntimeInvalid.error(format!("the HTTP listener failed: {error}")))
}
