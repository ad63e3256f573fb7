//! When an endpoint's genesis hash must be checked again, and the result of the last check.
//!
//! The server behind a URL can change with any new connection or failure. A reply therefore counts only
//! after a check that was sent later than both, and within `CHECK_INTERVAL`.

use std::{collections::HashMap, net::SocketAddr, time::Duration};

use tokio::time::Instant;

use crate::fault::Fault;

/// For a backend that changes behind a connection that stays open: 144 calls a day.
const CHECK_INTERVAL: Duration = Duration::from_secs(600);
/// Far fewer than the ephemeral ports, so that a local address is forgotten before it is reused.
const MAX_KNOWN_CONNECTIONS: usize = 2048;

#[derive(Clone)]
pub struct GenesisHash {
    pub hash: String,
    /// Whether it comes from the settings, because the endpoint gives none.
    pub is_assumed: bool,
}

#[derive(Default)]
pub struct GenesisState {
    /// From the last check that passed, even if a later one did not.
    pub accepted: Option<GenesisHash>,
    /// Why the last completed check did not pass.
    pub rejection: Option<Fault>,
    /// When the last check was sent, if it passed.
    checked_at: Option<Instant>,
    last_failure_at: Option<Instant>,
    /// When each connection was first known to be open.
    connections: HashMap<SocketAddr, Instant>,
}

impl GenesisState {
    /// Records a failure that may hide a change of server.
    pub fn record_failure(&mut self) {
        self.last_failure_at = Some(Instant::now());
    }

    /// The earliest time at which a check must have been sent to vouch for a reply over `connection`.
    pub fn get_min_check_time(&mut self, connection: Option<SocketAddr>) -> Option<Instant> {
        let opened_by = connection.map(|connection| self.register_connection(connection, Instant::now()));
        opened_by.max(self.last_failure_at)
    }

    pub fn is_checked_since(&self, min_check_time: Option<Instant>) -> bool {
        self.checked_at.is_some_and(|at| Some(at) >= min_check_time && at.elapsed() < CHECK_INTERVAL)
    }

    /// Records a check that passed, which also vouches for the connection that carried it.
    pub fn accept(&mut self, genesis_hash: GenesisHash, sent_at: Instant, connection: Option<SocketAddr>) {
        (self.accepted, self.rejection, self.checked_at) = (Some(genesis_hash), None, Some(sent_at));
        if let Some(connection) = connection {
            self.register_connection(connection, sent_at);
        }
    }

    pub fn reject(&mut self, cause: Fault) {
        (self.rejection, self.checked_at) = (Some(cause), None);
    }

    fn register_connection(&mut self, connection: SocketAddr, seen_at: Instant) -> Instant {
        if self.connections.len() >= MAX_KNOWN_CONNECTIONS {
            self.connections.clear();
        }
        *self.connections.entry(connection).or_insert(seen_at)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_check_expires_with_time_with_a_failure_and_for_a_new_connection() {
        let [known, new] = [1, 2].map(|port| Some(SocketAddr::from(([127, 0, 0, 1], port))));
        let is_valid = |state: &mut GenesisState, connection| {
            let min_check_time = state.get_min_check_time(connection);
            state.is_checked_since(min_check_time)
        };
        let pass_check = async |state: &mut GenesisState| {
            state.accept(GenesisHash { hash: String::new(), is_assumed: false }, Instant::now(), known);
            advance(Duration::from_secs(1)).await;
        };
        let mut state = GenesisState::default();
        pass_check(&mut state).await;
        assert!(is_valid(&mut state, known) && !is_valid(&mut state, new));
        pass_check(&mut state).await;
        assert!(is_valid(&mut state, new));
        state.record_failure();
        assert!(!is_valid(&mut state, known));
        pass_check(&mut state).await;
        advance(CHECK_INTERVAL - Duration::from_secs(2)).await;
        assert!(is_valid(&mut state, known));
        advance(Duration::from_secs(1)).await;
        assert!(!is_valid(&mut state, known));
    }
}
