//! Publishing into a stream that may be full.

use std::error::Error;

use async_nats::{
    HeaderMap,
    header::NATS_MESSAGE_ID,
    jetstream::{self, ErrorCode, context::PublishErrorKind},
};
use bytes::Bytes;
use slotkeep_model::{Code, Result};
use uuid::Uuid;

use crate::{
    Bus, Lane, TRACEPARENT, unavailable,
    write_error::{build_write_error, is_file_system_error},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Published {
    /// The stream has it, which does not mean that it is on disk.
    At {
        sequence: u64,
    },
    Full,
}

impl Bus {
    pub async fn publish(&self, lane: Lane, payload: Bytes, traceparent: Option<&str>) -> Result<Published> {
        self.check_connected()?;
        let mut headers = HeaderMap::new();
        // New for each sending: the server would drop a repeat even after the first was lost.
        headers.insert(NATS_MESSAGE_ID, Uuid::new_v4().to_string());
        if let Some(traceparent) = traceparent {
            headers.insert(TRACEPARENT, traceparent);
        }
        let sent = self.jetstream.publish_with_headers(self.subject(lane), headers, payload);
        match async { sent.await?.await }.await {
            // Some clustered servers acknowledge what they did not store, with sequence 0.
            Ok(ack) if ack.sequence > 0 => Ok(Published::At { sequence: ack.sequence }),
            Ok(_) => Err(Code::BusUnavailable.error("NATS acknowledged a message without storing it")),
            Err(error) if error.kind() == PublishErrorKind::StreamNotFound => {
                self.ensure_stream(lane).await?;
                Err(Code::BusUnavailable
                    .error(format!("the {lane} stream was gone, and has been made again")))
            }
            Err(error) => match error.source().and_then(|cause| cause.downcast_ref::<jetstream::Error>()) {
                // This code covers both a stream at its limit and, on older servers, a failed write.
                Some(cause) if cause.error_code() == ErrorCode::STREAM_STORE_FAILED => {
                    if is_file_system_error(cause) {
                        Err(build_write_error(lane))
                    } else {
                        Ok(Published::Full)
                    }
                }
                _ => Err(unavailable("publishing")(error)),
            },
        }
    }
}
