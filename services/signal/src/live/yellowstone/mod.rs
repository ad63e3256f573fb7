//! The Yellowstone gRPC stream: connecting, subscribing, replay and pings.

mod limits;
mod merge;
mod request;
mod updates;

use std::{pin::Pin, sync::Arc, time::Duration};

use futures::{SinkExt, Stream, StreamExt, TryStreamExt, future::try_join_all, stream::Peekable};
use secrecy::ExposeSecret;
use slotkeep_model::{Code, Error, Result, Slot};
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tonic::{Status, codec::CompressionEncoding, transport::ClientTlsConfig};
use uuid::Uuid;
use yellowstone_grpc_client::{GeyserGrpcClient, GeyserGrpcClientError, GeyserStream, SubscribeRequestSink};
use yellowstone_grpc_proto::geyser::{SubscribeRequest, SubscribeRequestPing, SubscribeUpdate};

use self::{
    limits::{Limits, Refusal},
    merge::{Input, merge_streams},
};
use super::harvest::{Feed, ended, feed};
use crate::{Kind, Source};

/// Proxies close a stream on which the client is silent.
const PING_EVERY: Duration = Duration::from_secs(10);
/// A server refuses a replay or a filter with its first message, and promptly.
const REFUSAL_WAIT: Duration = Duration::from_secs(2);
/// What the server may send ahead of our reading: 100 MB/s at a round trip of 80 ms.
const WINDOW_BYTES: u32 = 8 << 20;

/// Subscribes from `resume_at` if the server still has it, else from as early as it can. Filters that exceed
/// the server's limits are split, over several streams if need be.
pub(super) async fn open(source: Arc<Source>, session: Uuid, resume_at: Option<Slot>) -> Result<Feed> {
    let mut request =
        SubscribeRequest { from_slot: resume_at.map(Slot::get), ..request::build_request(&source) };
    let (mut limits, mut clients, mut may_ask_window) = (Limits::NONE, Vec::new(), true);
    let (requests, subscriptions) = loop {
        let requests = limits.split_request(&request)?;
        // A connection each: on a shared one, a stream that is not being read would block the others.
        clients.extend(try_join_all((clients.len()..requests.len()).map(|_| connect(&source))).await?);
        let can_retry = request.from_slot.is_some() || limits::is_adjustable(&request);
        let refusal_wait = if can_retry { REFUSAL_WAIT } else { Duration::ZERO };
        let attempts = clients.iter_mut().zip(requests.clone());
        let status =
            match try_join_all(attempts.map(|(client, request)| subscribe(client, request, refusal_wait)))
                .await
            {
                Ok(subscriptions) => break (requests, subscriptions),
                Err(status) => status,
            };
        if let Some(refusal) = Refusal::parse(&status) {
            limits.learn(refusal, source.takes_votes())?;
        } else if request.from_slot.is_some() && refuses_replay(&status) {
            let window = if std::mem::take(&mut may_ask_window) {
                clients[0].subscribe_replay_info().await.ok()
            } else {
                None
            };
            let first_available = window.and_then(|window| window.first_available);
            request.from_slot = first_available.filter(|first| Some(*first) > request.from_slot);
        } else {
            return Err(failure(&status));
        }
    };
    let mut streams: Vec<_> = subscriptions
        .into_iter()
        .zip(requests)
        .map(|((sink, updates), request)| {
            let block_filter_count = request.blocks.len();
            let updates = pinging(sink, updates, SubscribeRequest { from_slot: None, ..request });
            (updates.map_ok(limits::restore_filter_names).boxed(), block_filter_count)
        })
        .collect();
    // A block that comes in several updates proves its slot only with the last of them.
    let updates = match streams[..] {
        [(_, 0 | 1)] => streams.remove(0).0,
        _ => merge_streams(streams.into_iter().map(|(updates, count)| Input::new(updates, count)).collect())
            .boxed(),
    };
    let whole_blocks = source.kind == Kind::YellowstoneBlocks;
    Ok(feed(updates, whole_blocks, prost::Message::encoded_len, move |chunk| {
        updates::convert(&source, session, chunk)
    }))
}

/// The oldest slot that the server says it can replay.
pub(super) async fn replays_from(source: &Source) -> Option<Slot> {
    connect(source).await.ok()?.subscribe_replay_info().await.ok()?.first_available?.try_into().ok()
}

async fn connect(source: &Source) -> Result<GeyserGrpcClient> {
    let invalid = |what| Code::SettingsInvalid.error(format!("source {}: {what}", source.code));
    let url = source.url.expose_secret();
    let mut builder = GeyserGrpcClient::build_from_shared(url.to_owned())
        .map_err(|_| invalid("its URL is not valid"))?
        .x_token(source.exposed_token())
        .map_err(|_| invalid("its token holds characters that a header cannot"))?
        .accept_compressed(CompressionEncoding::Zstd)
        .max_decoding_message_size(source.max_message_bytes)
        .initial_connection_window_size(WINDOW_BYTES)
        .initial_stream_window_size(WINDOW_BYTES)
        .tcp_nodelay(true);
    if url.starts_with("https:") {
        builder = builder
            .tls_config(ClientTlsConfig::new().with_native_roots())
            .map_err(|_| invalid("this machine has no root certificates for TLS"))?;
    }
    builder.connect().await.map_err(|_| {
        Code::SourceFailed.error("could not connect: the host, the port or the TLS handshake failed")
    })
}

async fn subscribe(
    client: &mut GeyserGrpcClient,
    request: SubscribeRequest,
    refusal_wait: Duration,
) -> Result<(SubscribeRequestSink, Peekable<GeyserStream>), Status> {
    let (sink, updates) =
        client.subscribe_with_request(Some(request)).await.map_err(|error| match error {
            GeyserGrpcClientError::TonicStatus(status) => status,
            GeyserGrpcClientError::TransportError(_) => Status::unavailable(""),
        })?;
    let mut updates = updates.peekable();
    // Pings can overtake the refusal.
    let first = async {
        while Pin::new(&mut updates)
            .next_if(|update| update.as_ref().is_ok_and(updates::is_ping))
            .await
            .is_some()
        {}
        Pin::new(&mut updates).next_if(Result::is_err).await
    };
    if let Ok(Some(Err(status))) = timeout(refusal_wait, first).await {
        return Err(status);
    }
    Ok((sink, updates))
}

fn refuses_replay(status: &Status) -> bool {
    use tonic::Code::{Internal, InvalidArgument, OutOfRange, Unimplemented};
    matches!(status.code(), OutOfRange | InvalidArgument | Unimplemented)
        || (status.code() == Internal && status.message().contains("from_slot"))
}

/// Each ping carries the real filters, for servers that take any request as their replacement.
fn pinging(
    sink: SubscribeRequestSink,
    updates: Peekable<GeyserStream>,
    request: SubscribeRequest,
) -> impl Stream<Item = Result<SubscribeUpdate>> {
    let ping = SubscribeRequest { ping: Some(SubscribeRequestPing { id: 1 }), ..request };
    let mut clock = interval_at(Instant::now() + PING_EVERY, PING_EVERY);
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // A failed ping ends only the pings: the stream tells why.
    let pings = futures::stream::unfold((sink, clock, ping), |(mut sink, mut clock, ping)| async {
        clock.tick().await;
        sink.send(ping.clone()).await.ok().map(|()| (Ok(SubscribeUpdate::default()), (sink, clock, ping)))
    });
    let ended = futures::stream::once(async { Err(ended()) });
    futures::stream::select(
        updates.map(|update| update.map_err(|status| failure(&status))).chain(ended),
        pings,
    )
}

/// Our own words for a status, whose text may quote the URL or the token.
fn failure(status: &Status) -> Error {
    use tonic::Code::{
        Internal, InvalidArgument, OutOfRange, PermissionDenied, ResourceExhausted, Unauthenticated,
    };
    if let Some(refusal) = Refusal::parse(status) {
        return refusal.to_error();
    }
    let cause = match status.code() {
        Unauthenticated | PermissionDenied => "the server refused the token",
        InvalidArgument => "the server refused the filters",
        ResourceExhausted => "the plan's limit on streams or data is reached",
        OutOfRange => "a message was larger than --max-message-size",
        Internal if status.message().starts_with("lagged") => "the server dropped us for reading too slowly",
        _ => "the stream broke",
    };
    Code::SourceFailed.error(format!("{cause} (gRPC status {:?})", status.code()))
}
