//! Bounds the console's memory: requests admitted, replies being computed, and reply bytes not yet sent.
//!
//! Every wait is first in, first out. Bytes that a client does not read are freed by the listener's write timeout.

use std::sync::Arc;

use axum::body::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The largest reply to one API request or one JSON-RPC call.
pub(crate) const MAX_REPLY_BYTES: usize = 16 << 20;
/// Requests from admission until their reply has been handed to the connection.
pub(crate) const MAX_REQUESTS: usize = 512;
/// For the API and for `/rpc` separately, so that neither waits in the other's queue.
const MAX_CONCURRENT_CALLS: usize = 4;
const MAX_UNSENT_BYTES: u32 = 32 << 20;

/// One queue of requests.
#[derive(Clone)]
pub(crate) struct Limits {
    requests: Arc<Semaphore>,
    calls: Arc<Semaphore>,
    unsent_bytes: Arc<Semaphore>,
}

impl Default for Limits {
    fn default() -> Self {
        let create = |permit_count| Arc::new(Semaphore::new(permit_count));
        Self {
            requests: create(MAX_REQUESTS),
            calls: create(MAX_CONCURRENT_CALLS),
            unsent_bytes: create(MAX_UNSENT_BYTES as usize),
        }
    }
}

impl Limits {
    /// `None` while [`MAX_REQUESTS`] are in flight.
    pub fn admit_request(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.requests).try_acquire_owned().ok()
    }

    /// The permit to compute one reply. Hold it until [`Self::reserve_bytes`] has returned.
    pub async fn acquire_call_permit(&self) -> OwnedSemaphorePermit {
        Arc::clone(&self.calls).acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Waits until `reply` fits among the unsent bytes. It counts as unsent until the result is dropped, which
    /// the HTTP server does once it is written to the socket.
    pub async fn reserve_bytes(&self, reply: Bytes) -> Bytes {
        let permit_count = u32::try_from(reply.len()).unwrap_or(u32::MAX).min(MAX_UNSENT_BYTES);
        let permit = Arc::clone(&self.unsent_bytes).acquire_many_owned(permit_count).await;
        Bytes::from_owner(ReservedBytes { reply, _permit: permit.expect("the semaphore is never closed") })
    }
}

struct ReservedBytes {
    reply: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for ReservedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.reply
    }
}
