//! What `run` shows: how to query the store, and live counters.

use std::{net::SocketAddr, time::Duration};

use indicatif::HumanCount;
use slotkeep_delivery::Links;
use slotkeep_model::Error;
use slotkeep_runtime::{Counter, Role, Snapshot};
use slotkeep_signal::Source;
use tokio::time::{Instant, sleep};

use crate::{
    instance::Instance,
    roles::Roles,
    settings::StoreOptions,
    terminal::{progress_bar, say},
};

const REFRESH_EVERY: Duration = Duration::from_secs(1);
/// Without a terminal, the counters go to the log when they have changed, at most this often.
const LOG_EVERY: Duration = Duration::from_secs(10);
const QUERY: &str = "SELECT program_id, count(*) FROM core.instructions GROUP BY 1 ORDER BY 2 DESC LIMIT 10";

pub(super) fn announce(
    instance: &Instance,
    options: &StoreOptions,
    links: &Links,
    roles: &Roles,
    address: SocketAddr,
    sources: &[Source],
) {
    let names: Vec<_> = roles.snapshots().iter().map(|snapshot| snapshot.role.to_string()).collect();
    tracing::info!(network = %links.store.identity().network, roles = names.join(","), "listening on http://{address}");
    if sources.is_empty() && roles.service(Role::Signal).is_some() {
        tracing::info!("no source is set, so nothing new arrives: give --rpc, --ws or --grpc");
    }
    for source in sources {
        tracing::info!(source = source.code, kind = %source.kind, "following");
    }
    if instance.private().is_some() {
        let program = std::env::current_exe().unwrap_or_else(|_| "slotkeep".into());
        let data_dir = std::path::absolute(&options.data_dir).unwrap_or_else(|_| options.data_dir.clone());
        let quoted = |path: &std::path::Path| {
            shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned()
        };
        let command = format!("{} sql --data-dir {}", quoted(&program), quoted(&data_dir));
        say(format!("\nTry this in another terminal:\n\n  {command} \\\n    '{QUERY}'\n"));
    }
}

fn total(snapshots: &[Snapshot], counter: Counter) -> u64 {
    snapshots.iter().map(|snapshot| snapshot.total(counter)).fold(0, u64::saturating_add)
}

pub(super) fn counters(snapshots: &[Snapshot]) -> String {
    let shown = [
        (Counter::Canonicalised, "received"),
        (Counter::TransactionsInserted, "stored"),
        (Counter::Extracted, "extracted"),
        (Counter::Conflicts, "conflicts"),
        (Counter::DeadLetters, "dead letters"),
    ];
    shown.map(|(counter, name)| format!("{} {name}", HumanCount(total(snapshots, counter)))).join(", ")
}

/// Runs for as long as it is awaited.
pub(super) async fn show_counters(roles: &Roles) -> Error {
    let bar = progress_bar(None, "{spinner} {wide_msg}");
    let (mut extracted, mut logged, mut logged_at) = (0, counters(&[]), Instant::now());
    loop {
        sleep(REFRESH_EVERY).await;
        let snapshots = roles.snapshots();
        let (line, before) =
            (counters(&snapshots), std::mem::replace(&mut extracted, total(&snapshots, Counter::Extracted)));
        bar.set_message(format!("{line}; {}/s", HumanCount(extracted - before)));
        bar.tick();
        if bar.is_hidden() && line != logged && logged_at.elapsed() >= LOG_EVERY {
            tracing::info!("{line}");
            (logged, logged_at) = (line, Instant::now());
        }
    }
}
