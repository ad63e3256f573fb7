//! Campaign events: plain messages for whoever is listening, which no stream keeps.

use async_nats::Subscriber;
use bytes::Bytes;
use futures::StreamExt;
use slotkeep_model::Result;
use tokio::time::{Duration, timeout};

use crate::{Bus, unavailable};

const SEND_TIMEOUT: Duration = Duration::from_secs(2);

/// The events of one campaign, from the time of subscribing.
pub struct Events(Subscriber);

impl Bus {
    fn event_subject(&self, campaign: &str) -> String {
        format!("slotkeep.{}.replay.event.{campaign}", self.settings.network)
    }

    pub async fn publish_event(&self, campaign: &str, payload: Bytes) -> Result<()> {
        self.check_connected()?;
        let send = async {
            let queued = self.client.publish(self.event_subject(campaign), payload).await;
            queued.map_err(unavailable("publishing an event"))?;
            self.client.flush().await.map_err(unavailable("publishing an event"))
        };
        timeout(SEND_TIMEOUT, send).await.map_err(unavailable("publishing an event"))?
    }

    pub async fn events(&self, campaign: &str) -> Result<Events> {
        self.client
            .subscribe(self.event_subject(campaign))
            .await
            .map(Events)
            .map_err(unavailable("subscribing"))
    }
}

impl Events {
    pub async fn next(&mut self) -> Option<Bytes> {
        self.0.next().await.map(|message| message.payload)
    }
}
