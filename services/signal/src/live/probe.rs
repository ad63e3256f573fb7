//! Tries a source for a moment, as a follower would open it, and stores nothing.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use slotkeep_model::{Code, Result, Slot};
use slotkeep_rpc::Pool;
use tokio::time::{Instant, timeout_at};

use super::{
    harvest::{Feed, Harvest, Mark, ended},
    network_check, open_feed, yellowstone,
};
use crate::Source;

/// How long a stream that has shown a sign of life is watched for a matching transaction.
const WATCH_FOR: Duration = Duration::from_secs(3);

/// What a working stream showed.
pub struct Probed {
    /// `None` for a WebSocket that had nothing to notify.
    pub tip: Option<Slot>,
    pub transactions: usize,
    pub unusable: usize,
    /// Whether RPC confirmed its network; `false` when there was nothing to compare.
    pub network: Result<bool>,
    /// The oldest slot that Yellowstone can replay, if it tells of one.
    pub replays_from: Option<Slot>,
}

/// Fails unless the server takes the connection, the token and the filters, and shows a sign of life by `deadline`.
pub async fn probe(source: &Source, pool: &Pool, deadline: Instant) -> Result<Probed> {
    let opened = timeout_at(deadline, open_feed(Arc::new(source.clone()), None)).await;
    let mut feed = opened.map_err(|_| Code::SourceFailed.error("the server did not answer"))??;
    let seen = watch(source, &mut feed, deadline).await?;
    drop(feed);
    let tip =
        seen.marks.iter().map(Mark::slot).chain(seen.parcel.sightings.iter().filter_map(|it| it.slot)).max();
    let (network, replays_from) = tokio::join!(
        timeout_at(deadline, async {
            Ok(!pool.is_empty() && network_check::confirm(pool, source, &seen).await?)
        }),
        timeout_at(deadline, async {
            if source.kind.protocol() == "yellowstone" {
                yellowstone::replays_from(source).await
            } else {
                None
            }
        }),
    );
    Ok(Probed {
        tip,
        transactions: seen.parcel.sightings.len(),
        unusable: seen.unusable,
        network: network.unwrap_or(Ok(false)),
        replays_from: replays_from.ok().flatten(),
    })
}

/// Reads up to the first transaction.
async fn watch(source: &Source, feed: &mut Feed, mut deadline: Instant) -> Result<Harvest> {
    let is_websocket = source.kind.protocol() == "websocket";
    let (mut seen, mut is_alive) = (Harvest::default(), false);
    while seen.parcel.sightings.is_empty() {
        let Ok(next) = timeout_at(deadline, feed.next()).await else { break };
        let harvest = next.ok_or_else(ended)??;
        seen.parcel.append(harvest.parcel);
        seen.marks.extend(harvest.marks);
        seen.unusable += harvest.unusable;
        // A WebSocket yields its first item when its subscriptions are confirmed, and has no slot updates.
        if is_websocket || !seen.marks.is_empty() {
            is_alive = true;
            deadline = deadline.min(Instant::now() + WATCH_FOR);
        }
    }
    let cause = match is_websocket {
        true => "the socket is open, but the server confirmed no subscription",
        false => "the subscription is open, but no slot came",
    };
    is_alive.then_some(seen).ok_or_else(|| Code::SourceFailed.error(cause))
}
