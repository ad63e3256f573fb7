//! The WebSocket stream: connecting, subscribing and pings.

mod notifications;
mod subscriptions;

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{SinkExt, StreamExt};
use secrecy::ExposeSecret;
use slotkeep_model::{Code, Error, Result};
use slotkeep_rpc::LimitError;
use tokio::{
    net::TcpStream,
    time::{Instant, Interval, MissedTickBehavior, interval_at, sleep_until},
};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async_with_config,
    tungstenite::{self, Message, Utf8Bytes, client::IntoClientRequest, protocol::WebSocketConfig},
};
use uuid::Uuid;

use self::subscriptions::Subscriptions;
use super::harvest::{Feed, ended, feed};
use crate::{Kind, Source};

/// Providers close a socket that is idle for a minute or more.
const MAX_PING_INTERVAL: Duration = Duration::from_secs(20);
/// Pongs are the sign of life: unlike slot notifications, no provider bills them.
const PINGS_PER_STALL_TIMEOUT: u32 = 3;

/// A notification, with the names of the filters that each subscription stands for as they were then.
type Notification = (Utf8Bytes, Arc<HashMap<u64, String>>);

pub(super) async fn open(source: Arc<Source>, session: Uuid) -> Result<Feed> {
    let invalid = |what| Code::SettingsInvalid.error(format!("source {}: {what}", source.code));
    let mut request =
        source.url.expose_secret().into_client_request().map_err(|_| invalid("its URL is not valid"))?;
    if let Some(token) = source.exposed_token() {
        let header = format!("Bearer {token}")
            .parse()
            .map_err(|_| invalid("its token holds characters that a header cannot"))?;
        request.headers_mut().insert("authorization", header);
    }
    let limit = Some(source.max_message_bytes);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    let (socket, _) = connect_async_with_config(request, Some(config), true).await.map_err(failure)?;

    let ping_interval = MAX_PING_INTERVAL.min(source.stall_timeout / PINGS_PER_STALL_TIMEOUT);
    let mut clock = interval_at(Instant::now() + ping_interval, ping_interval);
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let connection = Connection { socket, clock, subscriptions: Subscriptions::new(&source) };
    let notifications = futures::stream::try_unfold(connection, |mut connection| async {
        Ok(Some((connection.next().await?, connection)))
    });
    let whole_blocks = source.kind == Kind::BlockSubscribe;
    let get_bytes =
        |notification: &Option<Notification>| notification.as_ref().map_or(0, |(text, _)| text.len());
    Ok(feed(notifications, whole_blocks, get_bytes, move |chunk| {
        let chunk = chunk.into_iter().filter_map(|(notification, time)| Some((notification?, time)));
        notifications::convert(&source, session, chunk.collect())
    }))
}

struct Connection {
    socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    clock: Interval,
    subscriptions: Subscriptions,
}

impl Connection {
    /// The next notification, or `None` for a sign of life: a batch of confirmed subscriptions, or a pong
    /// while no request is unanswered.
    async fn next(&mut self) -> Result<Option<Notification>> {
        loop {
            let next_send_at = self.subscriptions.get_next_send_time();
            let message = tokio::select! {
                message = self.socket.next() => message.transpose().map_err(failure)?,
                () = sleep_until(next_send_at.unwrap_or_else(Instant::now)), if next_send_at.is_some() => {
                    for request in self.subscriptions.take_requests() {
                        self.socket.feed(Message::text(request.to_string())).await.map_err(failure)?;
                    }
                    self.socket.flush().await.map_err(failure)?;
                    continue;
                }
                _ = self.clock.tick() => {
                    self.socket.send(Message::Ping(Default::default())).await.map_err(failure)?;
                    continue;
                }
            };
            match message {
                None | Some(Message::Close(_)) => return Err(ended()),
                Some(Message::Text(text)) if !self.subscriptions.handle_frame(&text)? => {
                    return Ok(Some((text, self.subscriptions.get_filter_names())));
                }
                Some(Message::Text(_) | Message::Pong(_)) if !self.subscriptions.is_awaiting_replies() => {
                    return Ok(None);
                }
                Some(_) => {}
            }
        }
    }
}

/// Our own words for an error, whose text may quote the URL.
fn failure(error: tungstenite::Error) -> Error {
    Code::SourceFailed.error(match error {
        tungstenite::Error::Http(response) => {
            let (status, body) = (response.status().as_u16(), response.body().as_deref().unwrap_or_default());
            let limit = LimitError::classify(status.into(), &String::from_utf8_lossy(body));
            let cause = limit.map(|limit| format!(": {limit}")).unwrap_or_default();
            format!("the server refused the socket with HTTP {status}{cause}")
        }
        tungstenite::Error::Capacity(_) => "a message was larger than --max-message-size".into(),
        tungstenite::Error::Io(error) => {
            format!("the connection or its TLS handshake failed: {}", error.kind())
        }
        _ => "the socket broke".into(),
    })
}
