//! An answer that is used again for a moment. The probes are open to all, and must not pass a flood on.

use std::time::Duration;

use tokio::{sync::Mutex, time::Instant};

const FRESH_FOR: Duration = Duration::from_secs(1);

pub(super) struct Recent<T>(Mutex<Option<(Instant, T)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Recent<T> {
    /// Runs `ask` unless the last answer is fresh. Those who come meanwhile share its answer.
    pub async fn get(&self, ask: impl Future<Output = T>) -> T {
        let mut last = self.0.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(at, _)| at.elapsed() < FRESH_FOR) {
            return answer.clone();
        }
        let answer = ask.await;
        *last = Some((Instant::now(), answer.clone()));
        answer
    }
}
