//! Takes up changed sources and endpoints from the settings file, without a restart.

use std::time::Duration;

use slotkeep_model::{Error, Fate, Result};
use slotkeep_rpc::Pool;
use slotkeep_signal::Source;
use slotkeep_store::Store;
use tokio::sync::watch;

use super::Acquisition;
use crate::{
    cli::{Cli, Command},
    instance::set_endpoints,
    settings::{self, StoreOptions},
};

const LOOK_EVERY: Duration = Duration::from_millis(500);

/// Runs for as long as it is awaited. A file that is wrong changes nothing.
pub(super) async fn follow_file(
    options: &StoreOptions,
    store: &Store,
    pool: &Pool,
    sources: &watch::Sender<Vec<Source>>,
) -> Error {
    let path = settings::config_path(options);
    let mut taken_up = std::fs::read(&path).ok();
    let mut previous = taken_up.clone();
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let content = std::fs::read(&path).ok();
        // The same twice over, so that a file is not read while an editor is halfway through saving it.
        if content.is_some() && content != taken_up && content == previous {
            let reloaded = reload(store, pool, sources).await;
            match &reloaded {
                Ok(()) => tracing::info!(sources = sources.borrow().len(), "took up the changed settings"),
                Err(error) => {
                    tracing::error!(code = %error.code, "the changed settings are not taken up: {}", error.message)
                }
            }
            if !reloaded.is_err_and(|error| error.fate() == Fate::Retry) {
                taken_up.clone_from(&content);
            }
        }
        previous = content;
    }
}

async fn reload(store: &Store, pool: &Pool, list: &watch::Sender<Vec<Source>>) -> Result<()> {
    if let Cli { command: Command::Run(options), tables, .. } = settings::load()? {
        let Acquisition { endpoints, sources } = options.acquisition(&tables)?;
        set_endpoints(store, pool, endpoints).await?;
        list.send_replace(sources);
    }
    Ok(())
}
