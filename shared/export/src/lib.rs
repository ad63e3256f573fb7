//! Streams transactions, core relations and query results to CSV, JSON Lines and Parquet.
//!
//! One connection reads pages from one snapshot, worker threads encode them, and one thread writes them
//! in order. The pages in between are bounded in bytes, which keeps memory flat.

mod csv_rows;
mod json_lines;
mod manifest;
mod output;
mod page;
mod parquet_file;
mod queue;
mod range_coverage;
mod reach;
mod selected_rows;
mod text_forms;
mod writer;

pub use csv_rows::Delimiter;
pub use manifest::{LeftOut, Manifest, Tally};
pub use output::Destination;
use slotkeep_model::{Code, Result, Slot};
use slotkeep_runtime::off_thread;
use slotkeep_store::{
    Selection, Store, UserQuerySession,
    relations::{Column, Relation},
};

use crate::{
    output::{Output, Target},
    page::Layout,
    queue::{PageSender, create_queue},
    range_coverage::RangeCoverage,
    reach::Reach,
    selected_rows::send_selected_rows,
    writer::Writer,
};

/// The transactions whose rows are asked for in one statement.
const PAGE_TRANSACTIONS: usize = 512;

/// Each name is also the file's extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Format {
    Csv,
    Jsonl,
    Parquet,
}

pub enum Source {
    /// The rows that the selected transactions have in the relation.
    Relation(Relation, Box<Selection>),
    /// The result of the user's own `SELECT`.
    Query(String),
}

impl Source {
    fn get_name(&self) -> String {
        match self {
            Self::Relation(relation, _) => relation.to_string(),
            Self::Query(_) => "query".into(),
        }
    }
}

pub struct Export {
    pub source: Source,
    pub format: Format,
    pub delimiter: Delimiter,
    pub destination: Destination,
}

impl Export {
    /// Tells `progress` how many more transactions were read, and up to which slot; a query reports none.
    /// If this fails or is dropped, no file is left.
    pub async fn run(&self, store: &Store, progress: impl Fn(usize, Slot)) -> Result<Manifest> {
        let (mut manifest, target) = match &self.source {
            Source::Relation(relation, selection) => {
                self.export_relation(store, *relation, selection, progress).await?
            }
            Source::Query(sql) => self.export_query(store, sql).await?,
        };
        target.publish(&mut manifest)?;
        Ok(manifest)
    }

    async fn export_relation(
        &self,
        store: &Store,
        relation: Relation,
        selection: &Selection,
        progress: impl Fn(usize, Slot),
    ) -> Result<(Manifest, Target)> {
        // Before the snapshot, which then holds everything that the coverage claims.
        let coverage = store.coverage().await?;
        let mut reading = store.begin_reading().await?;
        let read = async |pages: PageSender| {
            send_selected_rows(&mut reading, relation, selection, self.format, &pages, progress).await
        };
        let (mut tally, mut writer, target) = self.write_pages(&relation.columns(), read).await?;
        let reach = Reach::read(&mut reading, selection).await?;
        reading.finish().await?;

        tally.unreadable = std::mem::take(&mut writer.unreadable);
        let coverage = RangeCoverage::read(store, selection, &tally, &reach, &coverage).await?;
        tally.not_in_core.absorb(reach.unjudged);
        let manifest = self.finish_output(store, writer).await?;
        Ok((Manifest { tally: Some(tally), coverage, ..manifest }, target))
    }

    async fn export_query(&self, store: &Store, sql: &str) -> Result<(Manifest, Target)> {
        let query = store.prepare_user_query(sql).await?;
        let read = async |pages: PageSender| {
            pages.send_rows(UserQuerySession::begin(store).await?.stream_rows(&query)).await
        };
        let ((), writer, target) = self.write_pages(&query.get_columns(), read).await?;
        Ok((self.finish_output(store, writer).await?, target))
    }

    /// Opens the output, and writes the pages that `read` sends.
    async fn write_pages<T>(
        &self,
        columns: &[Column<'_>],
        read: impl AsyncFnOnce(PageSender) -> Result<T>,
    ) -> Result<(T, Writer, Target)> {
        let columns = columns.iter().map(|(name, kind)| ((*name).to_owned(), *kind)).collect();
        let layout = Layout { format: self.format, delimiter: self.delimiter, columns };
        let file_name = format!("{}.{}", self.source.get_name(), self.format);
        let (output, target) = Output::open(&self.destination, &file_name)?;
        let writer = Writer::new(output, &layout)?;
        let (pages, queue) = create_queue(layout);
        let writing = off_thread(Code::OutputUnwritable, move || writer.drain(queue));
        let (outcome, writer) = tokio::join!(read(pages), writing);
        // The writer's error is the cause when both have failed.
        let writer = writer?;
        Ok((outcome?, writer, target))
    }

    async fn finish_output(&self, store: &Store, writer: Writer) -> Result<Manifest> {
        let row_count = writer.row_count;
        let written = off_thread(Code::OutputUnwritable, move || writer.finish()).await?;
        Ok(Manifest::new(self, store.identity(), written, row_count))
    }
}
