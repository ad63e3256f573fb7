//! Reads the rows or documents of the selected transactions, in execution order.

use futures::{StreamExt, stream};
use slotkeep_model::{Result, Slot};
use slotkeep_store::{
    Commit, Direction, RetentionState, Scan, Selection, WithinSlot,
    relations::{Relation, RelationRow},
};

use crate::{Format, PAGE_TRANSACTIONS, Tally, page::Page, queue::PageSender};

pub(crate) async fn send_selected_rows(
    reading: &mut Commit,
    relation: Relation,
    selection: &Selection,
    format: Format,
    pages: &PageSender,
    progress: impl Fn(usize, Slot),
) -> Result<Tally> {
    let mut scan = Scan::new(selection.clone(), Direction::Ascending, WithinSlot::Execution);
    let mut tally = Tally::default();
    loop {
        let mut transactions = reading.next_page(&mut scan, PAGE_TRANSACTIONS).await?;
        let Some(last) = transactions.last() else { return Ok(tally) };
        progress(transactions.len(), last.slot);
        tally.add_transactions(&transactions);
        if (relation, format) == (Relation::Stored, Format::Jsonl) {
            let purged = transactions.extract_if(.., |raw| raw.retention_state == RetentionState::Purged);
            purged.for_each(|raw| tally.purged.add(raw.signature));
            while let Some(batch) = reading.take_document_batch(&mut transactions).await? {
                batch.documents.check_archives()?;
                let (times, size_bytes) = (reading.block_times(&batch.transactions).await?, batch.size_bytes);
                pages.send_page(Page::Documents(batch, times), size_bytes).await?;
            }
        } else if relation == Relation::Stored {
            // One row for each transaction, in their order.
            let rows = reading.stream_relation_rows(relation, &transactions).zip(stream::iter(&transactions));
            let rows = rows.map(|(row, raw)| {
                if row.as_ref().is_ok_and(RelationRow::lacks_core_columns) {
                    tally.without_core_columns.add(raw.signature);
                }
                row
            });
            pages.send_rows(rows).await?;
        } else {
            let absent = reading.absent_from_core(&transactions).await?;
            absent.into_iter().for_each(|raw| tally.not_in_core.add(raw.signature));
            pages.send_rows(reading.stream_relation_rows(relation, &transactions)).await?;
        }
    }
}
