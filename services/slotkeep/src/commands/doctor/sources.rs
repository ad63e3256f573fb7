//! The checks of a live source.

use std::collections::BTreeSet;

use slotkeep_rpc::{MAX_ACTIVITY_CHECKS, Pool};
use slotkeep_signal::{Kind, Probed, Source, probe};
use tokio::time::{Instant, timeout_at};

use super::{Chart, Finding, Outcome};

pub(super) async fn examine(source: &Source, pool: &Pool, deadline: Instant) -> Chart {
    let (mut chart, addresses) = tokio::join!(
        examine_stream(source, pool, deadline),
        timeout_at(deadline, check_addresses(source, pool))
    );
    if let Ok(Some(finding)) = addresses {
        chart.note("addresses", Ok(finding));
    }
    chart
}

/// A warning, if some of the source's addresses have no transactions.
async fn check_addresses(source: &Source, pool: &Pool) -> Option<Finding> {
    let addresses: BTreeSet<_> =
        source.filters.values().flat_map(|filter| &filter.addresses).copied().collect();
    let scope = match addresses.len() > MAX_ACTIVITY_CHECKS {
        true => format!(" (only {MAX_ACTIVITY_CHECKS} of {} addresses were checked)", addresses.len()),
        false => String::new(),
    };
    let inactive: Vec<_> =
        pool.list_addresses_without_transactions(addresses).await.iter().map(ToString::to_string).collect();
    let detail = format!(
        "no transactions at all on {} for {}: check for a typo or another network{scope}",
        pool.network(),
        inactive.join(", ")
    );
    (!inactive.is_empty()).then_some((Outcome::Warning, detail))
}

async fn examine_stream(source: &Source, pool: &Pool, deadline: Instant) -> Chart {
    let mut chart = Chart::new(format!("source {}", source.code));
    if source.kind == Kind::Poll {
        // It has nothing of its own: the endpoints' checks are its checks.
        return chart;
    }
    let Some(probed) = chart.require("stream", probe(source, pool, deadline).await) else { return chart };
    let position = probed.tip.map(|tip| format!(", and is at slot {tip}")).unwrap_or_default();
    let detail = format!("{} took the connection and the filters{position}", source.kind);
    chart.note("stream", Ok((Outcome::Ok, detail)));
    chart.note("data", Ok(data(&probed)));
    if source.kind.protocol() == "yellowstone" {
        chart.note("replay", Ok(replay(&probed)));
    }
    match probed.network {
        Ok(true) => {
            chart.note("network", Ok((Outcome::Ok, "its data is what the RPC endpoints have".into())))
        }
        // Its transactions come from the endpoints.
        Ok(false) if source.needs_hydration() => {}
        Ok(false) => {
            let detail =
                "unchecked: that takes an RPC endpoint that answers, and a block or transaction to compare";
            chart.note("network", Ok((Outcome::Warning, detail.into())));
        }
        Err(error) => chart.note("network", Err(error)),
    }
    chart
}

fn data(probed: &Probed) -> Finding {
    match (probed.transactions, probed.unusable) {
        (0, 0) => (
            Outcome::Warning,
            "no transaction matched in a few seconds: check the addresses if they are busy".into(),
        ),
        (_, 0) => (Outcome::Ok, "matching transactions arrive".into()),
        (_, unusable) => (
            Outcome::Warning,
            format!("{unusable} updates could not be used, and their slots would need repair"),
        ),
    }
}

fn replay(probed: &Probed) -> Finding {
    match probed.replays_from.zip(probed.tip) {
        Some((first, tip)) => {
            (Outcome::Ok, format!("it reaches back {} slots", tip.get().saturating_sub(first.get())))
        }
        None => {
            (Outcome::Warning, "it tells of no replay window, so each disconnect is repaired over RPC".into())
        }
    }
}
