//! Input: the campaigns that changed since their last event. Output: events, at least once and in order.
//! A change counts as announced once NATS has been sent it. On stop it makes one last round.

use slotkeep_bus::Bus;
use slotkeep_delivery::Links;
use slotkeep_model::{
    Result,
    replay::{Event, State},
};
use slotkeep_runtime::{Flow, Stop, Worker, between_failpoints};

use super::{Campaigns, rest};
use crate::ledger::Processor;

pub(super) struct Announcer<P>(pub Campaigns<P>);

impl<P: Processor> Worker for Announcer<P> {
    async fn step(&mut self, stop: &Stop) -> Result<Flow> {
        rest(&self.0.wake.announcer, stop).await;
        let is_last = stop.is_cancelled();
        let announced = announce(&self.0.links).await;
        // What the last round could not publish waits for the next start.
        if is_last { Ok(Flow::Done) } else { announced.map(|()| Flow::Continue) }
    }
}

async fn announce(Links { store, bus }: &Links) -> Result<()> {
    for id in store.unannounced_campaigns().await? {
        bus.check_connected()?;
        let mut commit = store.begin().await?;
        if let Some(campaign) = commit.take_announcement(&id).await? {
            let event = campaign.event;
            // Even the shortest campaign is seen running before it ends.
            if !campaign.ever_announced && matches!(event.state, State::Finished | State::Cancelled) {
                publish(bus, &Event { state: State::Running, ..event.clone() }).await?;
            }
            publish(bus, &event).await?;
        }
        between_failpoints("campaign.announce", commit.finish()).await?;
    }
    Ok(())
}

pub(super) async fn publish(bus: &Bus, event: &Event) -> Result<()> {
    bus.publish_event(&event.id, serde_json::json!(event).to_string().into()).await
}
