//! A lease that renews itself for as long as it is kept.

use std::time::Duration;

use slotkeep_model::{Code, Result};
use tokio_util::task::AbortOnDropHandle;

use crate::{Lease, Store};

/// How long the work stands still after its holder dies.
const TERM: Duration = Duration::from_secs(6);
const RENEW_EVERY: Duration = Duration::from_secs(1);

pub struct Tenure {
    store: Store,
    lease: Lease,
    renewals: AbortOnDropHandle<()>,
}

impl Tenure {
    /// `None` while somebody else holds the lease `name`.
    pub async fn acquire(store: &Store, name: &str) -> Result<Option<Self>> {
        Ok(store.acquire_lease(name, TERM).await?.map(|lease| {
            let renewals = AbortOnDropHandle::new(tokio::spawn(renew(store.clone(), lease.clone())));
            Self { store: store.clone(), lease, renewals }
        }))
    }

    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    pub fn is_lost(&self) -> bool {
        self.renewals.is_finished()
    }

    /// Spares the next holder the rest of the term, which ends by itself if the store is away.
    pub async fn release(self) {
        self.renewals.abort();
        let _ = self.renewals.await;
        let _ = self.store.renew_lease(&self.lease, Duration::ZERO).await;
    }
}

/// Goes on through an outage: the lease is ours until another takes it.
async fn renew(store: Store, lease: Lease) {
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        // A connection that died silently would hide for minutes that another has taken over.
        let renewal = tokio::time::timeout(TERM, store.renew_lease(&lease, TERM)).await;
        if renewal.is_ok_and(|renewed| renewed.is_err_and(|error| error.code == Code::LeaseLost)) {
            return;
        }
    }
}
