//! The pages between the connection and the writer, bounded in count and in bytes.

use std::{pin::pin, sync::Arc};

use futures::{Stream, TryStreamExt};
use slotkeep_model::{Code, Result};
use slotkeep_runtime::failpoint;
use slotkeep_store::relations::RelationRow;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::{JoinHandle, spawn_blocking},
};

use crate::page::{Encoded, Layout, Page};

/// Enough to keep the connection, the encoders and the writer busy together.
const MAX_QUEUED_PAGES: usize = 4;
/// Measured before encoding, which can multiply it by six.
const MAX_QUEUED_BYTES: u32 = 10 << 20;
/// A page of rows ends with the row that reaches this size.
const ROW_PAGE_BYTES: usize = 1 << 20;

pub(crate) struct QueuedPage {
    pub encoding: JoinHandle<Result<Encoded>>,
    /// The page's share of [`MAX_QUEUED_BYTES`], to be dropped once it is written.
    pub permit: OwnedSemaphorePermit,
}

pub(crate) struct PageSender {
    layout: Arc<Layout>,
    pages: mpsc::Sender<QueuedPage>,
    free_bytes: Arc<Semaphore>,
}

pub(crate) fn create_queue(layout: Layout) -> (PageSender, mpsc::Receiver<QueuedPage>) {
    let (pages, receiver) = mpsc::channel(MAX_QUEUED_PAGES);
    let free_bytes = Arc::new(Semaphore::new(MAX_QUEUED_BYTES as usize));
    (PageSender { layout: Arc::new(layout), pages, free_bytes }, receiver)
}

impl PageSender {
    /// Waits for capacity, and starts encoding `page`. Fails if the writer has stopped.
    pub async fn send_page(&self, page: Page, size_bytes: usize) -> Result<()> {
        let permit_count = u32::try_from(size_bytes).unwrap_or(u32::MAX).min(MAX_QUEUED_BYTES);
        let permit = Arc::clone(&self.free_bytes).acquire_many_owned(permit_count).await;
        let (Ok(permit), Ok(capacity)) = (permit, self.pages.reserve().await) else {
            return Err(Code::OutputUnwritable.error("the export's writer has stopped"));
        };
        let layout = Arc::clone(&self.layout);
        capacity.send(QueuedPage { encoding: spawn_blocking(move || page.encode(&layout)), permit });
        failpoint("export.after_page")
    }

    /// Sends `rows` in pages of [`ROW_PAGE_BYTES`].
    pub async fn send_rows(&self, rows: impl Stream<Item = Result<RelationRow>>) -> Result<()> {
        let (mut rows, mut page, mut size_bytes) = (pin!(rows), Vec::new(), 0);
        while let Some(row) = rows.try_next().await? {
            size_bytes += row.get_size_bytes();
            page.push(row);
            if size_bytes >= ROW_PAGE_BYTES {
                self.send_page(Page::Rows(std::mem::take(&mut page)), std::mem::take(&mut size_bytes))
                    .await?;
            }
        }
        self.send_page(Page::Rows(page), size_bytes).await
    }
}
