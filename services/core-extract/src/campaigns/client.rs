//! Starts, follows and cancels one campaign over the replay subjects.
//!
//! NATS may lose any message, so events only prompt a look at `ops.campaigns`, and a message is sent
//! again until its effect shows there.

use std::time::Duration;

use bytes::Bytes;
use foldhash::HashSet;
use prost::Message;
use slotkeep_bus::{Events, Lane};
use slotkeep_delivery::Links;
use slotkeep_model::{
    Code, Fate, Result,
    proto::{ReplayCancel, ReplayRequest},
    replay::{CampaignId, Event, MAX_INLINE_SIGNATURES, Mode, Request, SignatureList, State},
};
use tokio::time::{Instant, timeout};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const RESEND_EVERY: Duration = Duration::from_secs(3);

pub struct ReplayClient {
    links: Links,
    id: CampaignId,
    /// The request and its message, unless this only cancels.
    request: Option<(Request, Bytes)>,
    cancelling: bool,
    events: Events,
    send_at: Instant,
    /// Whether an outage has been logged and has not ended.
    troubled: bool,
}

impl ReplayClient {
    /// `list` is what the request's mode names, if it names one.
    pub async fn requesting(links: &Links, request: Request, list: &SignatureList) -> Result<Self> {
        let mut message = request.message();
        if let Mode::Signatures(digest) = &request.mode {
            if list.signatures().len() <= MAX_INLINE_SIGNATURES {
                let signatures = list.signatures().iter().map(ToString::to_string).collect();
                message = ReplayRequest { signatures, list: None, ..message };
            } else {
                let mut commit = links.store.begin().await?;
                if !commit.has_list(&request.id, digest).await? {
                    commit.save_list(&request.id, list).await?;
                }
                commit.finish().await?;
            }
        }
        Self::new(links, request.id.clone(), Some((request, message.encode_to_vec().into()))).await
    }

    pub async fn cancelling(links: &Links, id: &CampaignId) -> Result<Self> {
        Self::new(links, id.clone(), None).await
    }

    async fn new(links: &Links, id: CampaignId, request: Option<(Request, Bytes)>) -> Result<Self> {
        let events = links.bus.events(id.as_str()).await?;
        let cancelling = request.is_none();
        Ok(Self {
            links: links.clone(),
            id,
            request,
            cancelling,
            events,
            send_at: Instant::now(),
            troubled: false,
        })
    }

    pub fn id(&self) -> &CampaignId {
        &self.id
    }

    pub fn cancel(&mut self) {
        (self.cancelling, self.send_at) = (true, Instant::now());
    }

    /// The campaign as it stands, once it shows all that was asked. It waits out any outage.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            match self.look().await {
                Ok(Some(event)) => return Ok(event),
                Ok(None) => self.troubled = false,
                Err(error) if error.fate() != Fate::Retry => return Err(error),
                Err(error) if !std::mem::replace(&mut self.troubled, true) => {
                    tracing::warn!(code = %error.code, "{}", error.message);
                }
                Err(_) => {}
            }
        }
    }

    async fn look(&mut self) -> Result<Option<Event>> {
        if Instant::now() < self.send_at {
            let _ = timeout(LOOK_EVERY, self.events.next()).await;
        }
        let is_due = Instant::now() >= self.send_at;
        if is_due {
            self.send_at = Instant::now() + RESEND_EVERY;
        }
        let unanswered = match (self.links.store.campaign(&self.id).await?, &self.request) {
            (None, Some((_, message))) => (Lane::ReplayRequest, message.clone()),
            (None, None) => return self.check_still_queued().await.map(|()| None),
            (Some(campaign), Some((request, _))) if !campaign.is_for(request) => {
                return Ok(Some(Event::id_taken(&self.id)));
            }
            (Some(campaign), _) => {
                let event = campaign.event;
                if !self.cancelling || event.cancelled || event.state != State::Running {
                    return Ok(Some(event));
                }
                (Lane::ReplayCancel, self.cancellation())
            }
        };
        if is_due {
            // A full stream is like a lost message.
            self.links.bus.publish(unanswered.0, unanswered.1, None).await?;
        }
        Ok(None)
    }

    fn cancellation(&self) -> Bytes {
        ReplayCancel { id: Some(self.id.to_string()) }.encode_to_vec().into()
    }

    /// A campaign to cancel may be among the requests that wait.
    async fn check_still_queued(&self) -> Result<()> {
        let queued = self.links.bus.backlog(Lane::ReplayRequest).await?.messages > 0;
        if queued || self.links.store.campaign(&self.id).await?.is_some() {
            return Ok(());
        }
        Err(Code::NotFound.error(format!("there is no campaign {}", self.id)))
    }

    /// All those of `list` that are not stored; an event names only the first thousand.
    pub async fn not_stored(&self, list: &SignatureList) -> Result<Vec<String>> {
        let (mut commit, mut absent) = (self.links.store.begin().await?, Vec::new());
        for part in list.signatures().chunks(MAX_INLINE_SIGNATURES) {
            let stored: HashSet<_> =
                commit.find_transactions(part).await?.iter().map(|raw| raw.signature).collect();
            absent
                .extend(part.iter().filter(|signature| !stored.contains(signature)).map(ToString::to_string));
        }
        commit.finish().await.map(|()| absent)
    }
}
