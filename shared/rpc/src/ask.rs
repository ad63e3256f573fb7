//! What a caller says about a call, and what comes back with its result.

use std::{sync::Arc, time::SystemTime};

use slotkeep_model::{Commitment, Slot};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    /// Work at the tip of the chain, which is served first.
    #[default]
    Live,
    /// Backfill, repair and spaced retries, which take what live work leaves.
    Background,
}

#[derive(Clone, Debug, Default)]
pub struct Ask {
    pub priority: Priority,
    /// Use the endpoint with this code and no other.
    pub only: Option<String>,
    /// Prefer any other endpoint to these. When no other can serve, they do.
    pub avoid: Vec<String>,
    /// The oldest slot that the call is about, so that endpoints which have pruned it are passed
    /// over. Methods that take a slot need none here.
    pub slot: Option<Slot>,
    pub commitment: Commitment,
}

/// The names of an endpoint that may be shown and stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub code: String,
    pub provider: String,
}

#[derive(Clone, Debug)]
pub struct Answer<T> {
    pub value: T,
    /// The endpoint that answered; the last one, if several had nothing.
    pub endpoint: Arc<Route>,
    pub received_at: SystemTime,
}

impl<T> Answer<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Answer<U> {
        Answer { value: change(self.value), endpoint: self.endpoint, received_at: self.received_at }
    }
}
