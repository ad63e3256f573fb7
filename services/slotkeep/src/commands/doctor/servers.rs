//! The checks of PostgreSQL and NATS.

use bytesize::ByteSize;
use secrecy::ExposeSecret;
use slotkeep_bus::{Backlog, Bus, BusSettings, Lane};
use slotkeep_model::{Code, Result};
use slotkeep_store::{Identity, SchemaDifferences, Store};
use tokio::time::Instant;

use super::{Chart, Finding, Outcome, by};
use crate::instance::Instance;

const NEARLY_FULL_PERCENT: u64 = 90;
const MAX_LISTED_OBJECTS: usize = 20;

/// Also returns the store's identity, if there is a store that can be read, and whether its network is final.
pub(super) async fn postgres(instance: &Instance, deadline: Instant) -> (Chart, Option<Identity>, bool) {
    let mut chart = Chart::new("postgres");
    let private_disk = instance.check_private_disk().transpose();
    let is_private = private_disk.is_some();
    if let Some(free_bytes) = private_disk {
        chart.note("disk", free_bytes.map(|bytes| (Outcome::Ok, format!("{} free", ByteSize(bytes)))));
    }
    let url = instance.database_url().expose_secret();
    let examined = by(deadline, Code::StoreUnavailable, Store::examine(url));
    let Some(found) = chart.require("server", examined.await) else { return (chart, None, false) };
    let pooler = if found.is_pooled { ", behind a connection pooler" } else { "" };
    let version = format!("version {}.{}, UTF8{pooler}", found.version / 10_000, found.version % 10_000);
    chart.note("server", found.server.map(|()| (Outcome::Ok, version)));
    if !is_private {
        chart.note("disk", found.disk.map(|()| (Outcome::Ok, "it is not full".into())));
    }
    let durability = match found.unsafe_settings.join(" and ").as_str() {
        "" => (Outcome::Ok, "fsync and synchronous_commit are on".into()),
        off => (Outcome::Failed, format!("a crash can lose what was acknowledged: turn {off} on")),
    };
    chart.note("durability", Ok(durability));
    let privileges = match found.lacking.join("; ").as_str() {
        "" => (Outcome::Ok, "the user has all that it needs".into()),
        lacking => (Outcome::Failed, format!("the user needs {lacking}")),
    };
    chart.note("privileges", Ok(privileges));
    let Some(identity) = chart.require("store", found.store) else { return (chart, None, false) };
    let has_final_network = identity.is_some()
        && by(deadline, Code::StoreUnavailable, Store::has_provisional_network(url)).await != Ok(true);
    chart.note("store", store(instance, identity.as_ref(), has_final_network));
    if identity.is_some() {
        let compared = by(deadline, Code::StoreUnavailable, Store::compare_schema(url));
        chart.note("schema", compared.await.map(describe_schema));
    }
    (chart, identity, has_final_network)
}

fn describe_schema(differences: Option<SchemaDifferences>) -> Finding {
    let Some(SchemaDifferences { missing, changed }) = differences else {
        let reason = "it was not compared: that needs write access, CREATE on the database and ownership of its schemas";
        return (Outcome::Warning, reason.into());
    };
    let describe = |(kind, names): (&str, Vec<String>)| {
        let listed = names.iter().take(MAX_LISTED_OBJECTS).map(String::as_str).collect::<Vec<_>>().join("; ");
        let rest = if names.len() > MAX_LISTED_OBJECTS { "; and more" } else { "" };
        (!names.is_empty()).then(|| format!("{} {kind}: {listed}{rest}. ", names.len()))
    };
    match [("missing", missing), ("changed", changed)].into_iter().filter_map(describe).collect::<String>() {
        text if text.is_empty() => (Outcome::Ok, "it has every object that the migrations create".into()),
        text => (Outcome::Failed, text + "Create them as the migrations do, or restore a backup"),
    }
}

fn store(instance: &Instance, identity: Option<&Identity>, has_final_network: bool) -> Result<Finding> {
    let Some(identity) = identity else {
        return Ok((
            Outcome::Ok,
            "the database is empty; the first command that uses it creates the store".into(),
        ));
    };
    if !has_final_network {
        return Ok((Outcome::Ok, "its migrations are current; it is empty, and has no network yet".into()));
    }
    identity.check_network(instance.network())?;
    Ok((Outcome::Ok, format!("it belongs to {}, and its migrations are current", identity.network)))
}

/// Whose the streams are can be told only when the store is known.
pub(super) async fn nats(
    instance: &Instance,
    settings: BusSettings,
    store_is_known: bool,
    deadline: Instant,
) -> Chart {
    let mut chart = Chart::new("nats");
    let examined =
        by(deadline, Code::BusUnavailable, Bus::examine(instance.nats_url().expose_secret(), settings));
    let Some(found) = chart.require("server", examined.await) else { return chart };
    let shape = if found.is_clustered { "clustered" } else { "alone" };
    chart.note("server", Ok((Outcome::Ok, format!("version {}, {shape}, with JetStream", found.version))));
    let disk = (!found.is_disk_full)
        .ok_or_else(|| Code::BusUnavailable.error("NATS's disk is full: free some space"));
    chart.note("disk", disk.map(|()| (Outcome::Ok, "it is not full".into())));
    for (lane, backlog) in found.streams.into_iter().filter(|_| store_is_known) {
        chart.note(format!("{lane} stream"), backlog.map(|backlog| stream(lane, backlog)));
    }
    chart
}

fn stream(lane: Lane, backlog: Option<Backlog>) -> Finding {
    let Some(Backlog { bytes, capacity_bytes, .. }) = backlog else {
        return (Outcome::Ok, "it is made at the next start".into());
    };
    let used = format!("{} of {} used", ByteSize(bytes), ByteSize(capacity_bytes));
    // The feed is meant to fill up.
    if lane != Lane::Extracted && bytes >= capacity_bytes / 100 * NEARLY_FULL_PERCENT {
        return (Outcome::Warning, format!("{used}: see in `slotkeep status` that its service runs"));
    }
    (Outcome::Ok, used)
}
