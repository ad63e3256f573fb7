//! Detects a full disk, and a stream whose storage has failed.
//!
//! After a failed write, a recent nats-server refuses every later write to that stream until it restarts, and
//! sends no reply to a publish. An older one replies with the error, and tries again at the next publish.

use std::{error::Error as _, time::Duration};

use async_nats::jetstream::{
    self, ErrorCode,
    context::CreateStreamErrorKind,
    stream::{self, DeleteMessageErrorKind, Stream},
};
use slotkeep_model::{Code, Error, Result};
use tokio::time::timeout;

use crate::{Bus, Lane};

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
/// No stream reaches this sequence number.
const ABSENT_SEQUENCE: u64 = 1 << 62;
/// The size of the largest batch.
const TEST_WRITE_BYTES: usize = 1_000_000;

pub(crate) fn build_write_error(lane: Lane) -> Error {
    Code::BusUnavailable.error(format!(
        "NATS cannot write the {lane} stream, because its disk is full or has failed: free some space, and the \
         running services resume by themselves"
    ))
}

/// Deletes a message that does not exist: the server answers with the stream's write error, if it has one.
/// A replicated stream is not probed, since the request would enter its log; it moves to another server instead.
pub(crate) async fn has_write_error(stream: &Stream) -> bool {
    if stream.cached_info().config.num_replicas > 1 {
        return false;
    }
    let Ok(Err(error)) = timeout(PROBE_TIMEOUT, stream.delete_message(ABSENT_SEQUENCE)).await else {
        return false;
    };
    matches!(error.kind(), DeleteMessageErrorKind::JetStream(cause) if is_file_system_error(&cause))
}

/// Such an error has no code of its own, but quotes a path inside the stream's directory.
pub(crate) fn is_file_system_error(error: &jetstream::Error) -> bool {
    error.to_string().contains("/streams/")
}

impl Bus {
    /// The error to report if the stream of `lane` keeps a write error. `Err` means that NATS did not answer.
    pub async fn find_write_error(&self, lane: Lane) -> Result<Option<Error>> {
        let stream = self.ensure_stream(lane).await?;
        Ok(has_write_error(&stream).await.then(|| build_write_error(lane)))
    }

    /// Whether writing `TEST_WRITE_BYTES` to a temporary stream fails in the server's file system. A refusal
    /// for another cause, such as the account's limits, says nothing about the disk. Concurrent callers must
    /// differ in `caller_name`, which is part of the stream's name.
    pub async fn is_disk_full(&self, caller_name: &str) -> bool {
        let subject = format!("slotkeep.{}.disk_test.{caller_name}", self.settings.network);
        let name = subject.replace('.', "_");
        let config = stream::Config {
            name: name.clone(),
            subjects: vec![subject.clone()],
            max_bytes: 2 << 20,
            ..Default::default()
        };
        let is_full = match self.jetstream.create_stream(config).await.map_err(|error| error.kind()) {
            Ok(stream) => {
                let write =
                    async { self.jetstream.publish(subject, vec![0; TEST_WRITE_BYTES].into()).await?.await };
                match timeout(PROBE_TIMEOUT, write).await {
                    Ok(Ok(_)) => false,
                    Ok(Err(error)) => error
                        .source()
                        .and_then(|cause| cause.downcast_ref())
                        .is_some_and(is_file_system_error),
                    Err(_) => has_write_error(&stream).await,
                }
            }
            Err(CreateStreamErrorKind::JetStream(cause)) => {
                [ErrorCode::STREAM_CREATE, ErrorCode::STREAM_STORE_FAILED].contains(&cause.error_code())
            }
            // A forbidden request gets no reply, and neither would the deletion.
            Err(_) => return false,
        };
        // One that remains is deleted by the next call.
        let _ = self.jetstream.delete_stream(name).await;
        is_full
    }
}
