//! Replay campaigns as users see them: what is asked, and what is told back.

mod message;
mod request;

pub use message::{Rejection, read_cancel, read_request};
pub use request::{
    CampaignId, DEFAULT_CONCURRENCY, MAX_CONCURRENCY, MAX_INLINE_SIGNATURES, Mode, Request, SignatureList,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    #[default]
    Running,
    Finished,
    Cancelled,
    Rejected,
}

/// A campaign at one instant, with the names of the columns of `ops.campaigns`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Event {
    pub id: String,
    pub state: State,
    pub reason: Option<String>,
    pub cancelled: bool,
    /// While this holds, `selected` may still rise.
    pub selecting: bool,
    pub selected: u64,
    pub started: u64,
    pub completed: u64,
    pub skipped: u64,
    pub extracted: u64,
    pub failed: u64,
    pub cancelled_candidates: u64,
    pub not_started: u64,
    /// Those of `skipped` and `failed` whose document was purged.
    pub unavailable: u64,
    /// Listed signatures that are not stored, and so were not selected.
    pub missing: u64,
    /// The first thousand of them.
    pub missing_signatures: Vec<String>,
}

impl Event {
    pub fn rejected(id: &CampaignId, reason: &str) -> Self {
        Self {
            id: id.to_string(),
            state: State::Rejected,
            reason: Some(reason.to_owned()),
            ..Self::default()
        }
    }

    /// The answer to a request whose id is another request's.
    pub fn id_taken(id: &CampaignId) -> Self {
        Self::rejected(id, "this id was used for another request: choose a new one")
    }
}
