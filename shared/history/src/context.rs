//! Dependencies of a slot-range fetch: the endpoints, the batch producer, and the provenance of its observations.

use std::{collections::HashSet, sync::Arc};

use slotkeep_delivery::Producer;
use slotkeep_model::{
    Result,
    observation::{Origin, Witness},
    parcel::Parcel,
    proto::Provenance,
};
use slotkeep_rpc::{Ask, Priority, Route};
use slotkeep_runtime::Meter;
use slotkeep_store::{Need, Store};
use tokio::time::Instant;

use crate::ChainReader;

#[derive(Clone)]
pub struct FetchContext {
    pub store: Store,
    pub chain: ChainReader,
    pub meter: Meter,
    pub producer: Producer,
    /// The endpoint that answers replaces the one named here, and the call is appended to the method.
    pub provenance: Provenance,
    /// Whether slots are fetched although a wider filter covers them.
    pub is_forced: bool,
}

impl FetchContext {
    /// The provenance of work that belongs to no source.
    pub fn make_provenance(origin: Origin) -> Provenance {
        Provenance {
            protocol: "http".into(),
            acquisition_method: origin.to_string(),
            origin: origin.to_string(),
            commitment: Ask::default().commitment.as_str().into(),
            ..Provenance::default()
        }
    }

    fn has_origin(&self, origin: Origin) -> bool {
        self.provenance.origin.parse() == Ok(origin)
    }

    pub(crate) fn make_ask(&self) -> Ask {
        Ask {
            priority: if self.has_origin(Origin::Live) { Priority::Live } else { Priority::Background },
            commitment: self.provenance.commitment.parse().unwrap_or_default(),
            ..Ask::default()
        }
    }

    /// Hydration completes it with the endpoint and the call that deliver the transaction.
    pub(crate) fn make_signal_witness(&self) -> Arc<Witness> {
        Witness::new(self.provenance.clone())
    }

    pub(crate) fn make_block_witness(&self, route: &Route) -> Arc<Witness> {
        Witness::new(Provenance {
            provider: route.provider.clone(),
            endpoint_code: route.code.clone(),
            acquisition_method: format!("{}_get_block", self.provenance.acquisition_method),
            ..self.provenance.clone()
        })
    }

    /// Sends what was found for `needs`. Repair leaves out what is stored or being hydrated, so that auditing a
    /// healthy stream writes no observation.
    pub(crate) async fn send(&self, mut parcel: Parcel, needs: &[Need]) -> Result<()> {
        if self.has_origin(Origin::Repair) && !parcel.sightings.is_empty() {
            let known: HashSet<_> =
                self.store.stored_or_signalled(&parcel.sightings).await?.into_iter().collect();
            parcel.sightings.retain(|sighting| !known.contains(&sighting.signature));
        }
        let newest_slot = parcel.sightings.iter().filter_map(|sighting| sighting.slot).max();
        if let Some(slot) = newest_slot.filter(|_| !self.has_origin(Origin::Backfill)) {
            for address in needs.iter().filter_map(|need| need.address) {
                let found = Some((slot, Instant::now()));
                self.chain.update_activity(address, |activity| {
                    activity.last_found = activity.last_found.max(found)
                });
            }
        }
        self.producer.send(parcel).await;
        Ok(())
    }
}
