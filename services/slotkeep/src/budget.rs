//! The pool's budget, kept in PostgreSQL so that it holds across processes, and this process's limits in it.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use slotkeep_model::Result;
use slotkeep_rpc::{Booking, Budget, Endpoint, Grant, INITIAL_RATE, MAX_RATE, Priority, Reservation};
use slotkeep_store::{CallRequest, ENDPOINT_LIMIT_TTL, EndpointDeclaration, Store};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

/// Limits that are not withdrawn in this time expire by themselves.
const WITHDRAWAL_TIMEOUT: Duration = Duration::from_secs(1);

static PROCESS_ID: LazyLock<Uuid> = LazyLock::new(Uuid::new_v4);
static HAS_DECLARED_LIMITS: AtomicBool = AtomicBool::new(false);

pub struct SharedBudget(pub Store);

impl Budget for SharedBudget {
    fn reserve<'a>(&'a self, reservation: Reservation<'a>) -> BoxFuture<'a, Result<Booking>> {
        let Reservation {
            endpoint_key,
            calls,
            priority,
            max_rate,
            daily_cap,
            rate_increase,
            max_wait,
            returned,
        } = reservation;
        let request = CallRequest {
            endpoint_key,
            calls,
            is_background: priority == Priority::Background,
            max_rate,
            daily_cap,
            initial_rate: INITIAL_RATE,
            highest_rate: MAX_RATE,
            rate_increase,
            max_wait,
            returned,
        };
        async move {
            let booking = self.0.reserve_calls(request).await?;
            let grant = match booking.calls {
                None => Grant::CapSpent,
                Some(0) => Grant::Busy { free_in: booking.wait },
                Some(calls) => Grant::Granted { calls, starts_in: booking.wait },
            };
            Ok(Booking { grant, rate: booking.rate })
        }
        .boxed()
    }

    fn throttle<'a>(
        &'a self,
        endpoint_key: &'a str,
        pause: Duration,
        rate: f64,
    ) -> BoxFuture<'a, Result<()>> {
        self.0.throttle_endpoint(endpoint_key, pause, rate).boxed()
    }

    fn set_quota_spent<'a>(&'a self, endpoint_key: &'a str, is_spent: bool) -> BoxFuture<'a, Result<()>> {
        self.0.set_quota_spent(endpoint_key, is_spent).boxed()
    }
}

/// Replaces this process's endpoints. Their rates and caps bind every process while they are renewed.
pub async fn declare_endpoints(store: &Store, endpoints: &[Endpoint]) -> Result<()> {
    let declare = |endpoint: &Endpoint| EndpointDeclaration {
        code: endpoint.code.clone(),
        key: endpoint.get_key(),
        max_rate: endpoint.max_rate,
        daily_cap: endpoint.daily_cap,
    };
    let has_limits =
        endpoints.iter().any(|endpoint| endpoint.max_rate.is_some() || endpoint.daily_cap.is_some());
    HAS_DECLARED_LIMITS.fetch_or(has_limits, Relaxed);
    store.declare_endpoints(*PROCESS_ID, &endpoints.iter().map(declare).collect::<Vec<_>>()).await
}

/// Runs for as long as it is awaited. The services report an outage of PostgreSQL, so this only retries.
pub async fn renew_limits(store: &Store) -> ! {
    loop {
        sleep(ENDPOINT_LIMIT_TTL / 5).await;
        if HAS_DECLARED_LIMITS.load(Relaxed) {
            store.renew_endpoint_limits(*PROCESS_ID).await.ok();
        }
    }
}

pub async fn withdraw_limits(store: &Store) {
    if HAS_DECLARED_LIMITS.load(Relaxed) {
        timeout(WITHDRAWAL_TIMEOUT, declare_endpoints(store, &[])).await.ok();
    }
}
