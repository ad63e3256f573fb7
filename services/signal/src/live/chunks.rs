//! Gathers a stream's updates into chunks: small ones from a burst, so that the stages behind work on it
//! side by side, and large ones from a backlog, which cost less.

use std::{ops::RangeInclusive, time::Duration};

use futures::{Stream, StreamExt};
use tokio::time::{Instant, timeout_at};

/// From one batch of signature checks to about one bus message.
pub(super) const UPDATES_PER_CHUNK: RangeInclusive<usize> = 128..=512;
/// Ends a chunk of large updates early. 512 ordinary ones take about 2 MB.
const MAX_CHUNK_BYTES: usize = 4 << 20;
/// The longest that an update waits for others to share its chunk.
const LINGER: Duration = Duration::from_millis(4);

pub(super) fn chunks<T>(
    updates: impl Stream<Item = T>,
    sizes: RangeInclusive<usize>,
    get_bytes: impl Fn(&T) -> usize + Copy,
) -> impl Stream<Item = Vec<T>> {
    let (least, most) = sizes.into_inner();
    futures::stream::unfold((Box::pin(updates.fuse()), 0_usize), move |(mut updates, unbroken)| async move {
        let size = (unbroken / 2).clamp(least, most);
        let mut chunk = vec![updates.next().await?];
        let deadline = Instant::now() + LINGER;
        let mut bytes = get_bytes(&chunk[0]);
        while chunk.len() < size
            && bytes < MAX_CHUNK_BYTES
            && let Ok(Some(update)) = timeout_at(deadline, updates.next()).await
        {
            bytes += get_bytes(&update);
            chunk.push(update);
        }
        let unbroken = if chunk.len() == size { unbroken.saturating_add(size) } else { 0 };
        Some((chunk, (updates, unbroken)))
    })
}

#[cfg(test)]
mod tests {
    use futures::stream::{iter, once};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn chunks_grow_with_a_backlog_and_start_small_after_a_pause() {
        let after_a_pause = once(tokio::time::sleep(LINGER * 2)).flat_map(|()| iter(30..35));
        let chunks: Vec<_> = chunks(iter(0..30).chain(after_a_pause), 2..=6, |_| 1).collect().await;
        assert_eq!(chunks.iter().map(Vec::len).collect::<Vec<_>>(), [2, 2, 2, 3, 4, 6, 6, 5, 2, 2, 1]);
        assert_eq!(chunks.concat(), Vec::from_iter(0..35));
    }

    #[tokio::test(start_paused = true)]
    async fn large_updates_end_a_chunk_early() {
        let chunks: Vec<_> = chunks(iter(0..10), 128..=512, |_| MAX_CHUNK_BYTES / 4).collect().await;
        assert_eq!(chunks.iter().map(Vec::len).collect::<Vec<_>>(), [4, 4, 2]);
    }
}
