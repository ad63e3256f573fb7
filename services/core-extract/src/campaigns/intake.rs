//! Input: requests and cancellations, from anyone. Output: rows of `ops.campaigns`.
//! Acknowledged once that row has committed.

use std::time::Duration;

use bytes::Bytes;
use slotkeep_bus::Lane;
use slotkeep_delivery::Consumer;
use slotkeep_model::{
    Code, Result,
    replay::{CampaignId, Event, Mode, Rejection, Request, SignatureList, read_cancel, read_request},
};
use slotkeep_runtime::between_failpoints;
use tokio::time::{sleep, timeout};

use super::{Campaigns, announcer::publish};
use crate::ledger::Processor;

/// How long a cancellation waits for the requests ahead of it, before it is handed back to come again.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Requests<P>(pub Campaigns<P>);

impl<P: Processor> Consumer for Requests<P> {
    type Message = Result<(Request, SignatureList), Rejection>;

    const LANE: Lane = Lane::ReplayRequest;
    const TRANSACTIONS_PER_COMMIT: usize = 1;

    fn decode(payload: Bytes) -> Result<Self::Message> {
        Ok(read_request(&payload))
    }

    fn transactions(_: &Self::Message) -> usize {
        1
    }

    async fn commit(&self, messages: Vec<Self::Message>) -> Result<()> {
        for message in messages {
            match message {
                Ok((request, listed)) => self.accept(&request, &listed).await?,
                Err(rejection) => self.reject(&rejection).await?,
            }
        }
        self.0.wake.planner.notify_one();
        self.0.wake.announcer.notify_one();
        Ok(())
    }
}

impl<P: Processor> Requests<P> {
    async fn accept(&self, request: &Request, listed: &SignatureList) -> Result<()> {
        let mut commit = self.0.links.store.begin().await?;
        if let Mode::Signatures(digest) = &request.mode
            && !commit.has_list(&request.id, digest).await?
        {
            if listed.signatures().is_empty() {
                let reason = "list names no list that is kept for this id".to_owned();
                return self.reject(&Rejection { id: request.id.clone(), reason }).await;
            }
            commit.save_list(&request.id, listed).await?;
        }
        if commit.accept_campaign(self.0.ledger.id, request).await? {
            return between_failpoints("campaign.accept", commit.finish()).await;
        }
        drop(commit);
        publish(&self.0.links.bus, &Event::id_taken(&request.id)).await
    }

    async fn reject(&self, rejection: &Rejection) -> Result<()> {
        tracing::warn!(code = %Code::MessageInvalid, "a replay request was rejected: {}", rejection.reason);
        if self.0.links.store.reject_campaign(self.0.ledger.id, rejection).await? {
            return Ok(());
        }
        // The row is another request's, and stays as it is.
        publish(&self.0.links.bus, &Event::rejected(&rejection.id, &rejection.reason)).await
    }
}

#[derive(Clone)]
pub(super) struct Cancellations<P>(pub Campaigns<P>);

impl<P: Processor> Consumer for Cancellations<P> {
    type Message = CampaignId;

    const LANE: Lane = Lane::ReplayCancel;
    const TRANSACTIONS_PER_COMMIT: usize = 1;

    fn decode(payload: Bytes) -> Result<CampaignId> {
        read_cancel(&payload)
    }

    fn transactions(_: &CampaignId) -> usize {
        1
    }

    async fn commit(&self, ids: Vec<CampaignId>) -> Result<()> {
        let store = &self.0.links.store;
        for id in ids {
            if store.cancel_campaign(&id).await? {
                continue;
            }
            // It may have overtaken its request, which travels in another stream.
            timeout(PATIENCE, self.earlier_requests_taken()).await.map_err(|_| {
                Code::BusUnavailable.error("a cancellation waits for the requests before it")
            })??;
            if !store.cancel_campaign(&id).await? {
                tracing::warn!(code = %Code::NotFound, "a cancellation names no campaign");
            }
        }
        self.0.wake.planner.notify_one();
        Ok(())
    }
}

impl<P> Cancellations<P> {
    async fn earlier_requests_taken(&self) -> Result<()> {
        let bus = &self.0.links.bus;
        let mut backlog = bus.backlog(Lane::ReplayRequest).await?;
        let newest = *backlog.sequences.end();
        while backlog.messages > 0 && *backlog.sequences.start() <= newest {
            sleep(Duration::from_millis(20)).await;
            backlog = bus.backlog(Lane::ReplayRequest).await?;
        }
        Ok(())
    }
}
