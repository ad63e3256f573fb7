//! Writes encoded pages in order. Everything here blocks.

use std::io::Write;

use slotkeep_model::{Code, Result};
use tokio::{runtime::Handle, sync::mpsc};

use crate::{
    Format, LeftOut, csv_rows,
    output::{Output, Written, unwritable},
    page::{Layout, Piece},
    parquet_file::ParquetFile,
    queue::QueuedPage,
};

pub(crate) struct Writer {
    sink: Sink,
    pub row_count: usize,
    pub unreadable: LeftOut,
}

enum Sink {
    Text(Output),
    Parquet(Box<ParquetFile>),
}

impl Writer {
    pub fn new(mut output: Output, layout: &Layout) -> Result<Self> {
        let sink = match layout.format {
            Format::Csv => {
                output
                    .write_all(&csv_rows::encode_header(&layout.columns, layout.delimiter))
                    .map_err(unwritable)?;
                Sink::Text(output)
            }
            Format::Jsonl => Sink::Text(output),
            Format::Parquet => Sink::Parquet(Box::new(ParquetFile::new(output, &layout.columns)?)),
        };
        Ok(Self { sink, row_count: 0, unreadable: LeftOut::default() })
    }

    /// The queue also ends when the reader fails, so finishing the file is a step of its own.
    pub fn drain(mut self, mut queue: mpsc::Receiver<QueuedPage>) -> Result<Self> {
        while let Some(QueuedPage { encoding, permit: _permit }) = queue.blocking_recv() {
            let encoded = Handle::current().block_on(encoding);
            let encoded =
                encoded.map_err(|_| Code::OutputUnwritable.error("a page could not be encoded"))??;
            match (&mut self.sink, encoded.piece) {
                (Sink::Text(output), Piece::Text(text)) => output.write_all(&text).map_err(unwritable)?,
                (Sink::Parquet(file), Piece::Rows(rows)) => file.push(&rows)?,
                _ => unreachable!("the pages and the sink are of one format"),
            }
            self.row_count += encoded.row_count;
            self.unreadable.absorb(encoded.unreadable);
        }
        Ok(self)
    }

    pub fn finish(self) -> Result<Written> {
        match self.sink {
            Sink::Text(output) => output.finish(),
            Sink::Parquet(file) => file.finish()?.finish(),
        }
    }
}
