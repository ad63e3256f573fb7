//! A part of an export that is bounded in bytes, and its encoding.

use std::collections::BTreeMap;

use slotkeep_model::{Result, Slot, observation::Time};
use slotkeep_store::{
    DocumentBatch,
    relations::{Kind, RelationRow},
};

use crate::{Delimiter, Format, LeftOut, csv_rows, json_lines};

/// How an export's rows are written.
pub(crate) struct Layout {
    pub format: Format,
    pub delimiter: Delimiter,
    pub columns: Vec<(String, Kind)>,
}

pub(crate) enum Page {
    /// With the block time of each slot.
    Documents(DocumentBatch, BTreeMap<Slot, Time>),
    Rows(Vec<RelationRow>),
}

pub(crate) struct Encoded {
    pub piece: Piece,
    pub row_count: usize,
    pub unreadable: LeftOut,
}

pub(crate) enum Piece {
    Text(Vec<u8>),
    /// Parquet is encoded a row group at a time, by the writer.
    Rows(Vec<RelationRow>),
}

impl Page {
    pub fn encode(self, layout: &Layout) -> Result<Encoded> {
        let mut unreadable = LeftOut::default();
        let (row_count, piece) = match (self, layout.format) {
            (Self::Documents(batch, times), _) => {
                let mut text = Vec::new();
                for raw in &batch.transactions {
                    match batch.documents.open(raw) {
                        Ok(document) => {
                            json_lines::push_result(&mut text, &document, raw, times.get(&raw.slot).copied());
                        }
                        Err(_) => unreadable.add(raw.signature),
                    }
                }
                (batch.transactions.len() - unreadable.count, Piece::Text(text))
            }
            (Self::Rows(rows), Format::Csv) => {
                (rows.len(), Piece::Text(csv_rows::encode(&layout.columns, &rows, layout.delimiter)?))
            }
            (Self::Rows(rows), Format::Jsonl) => {
                (rows.len(), Piece::Text(json_lines::encode(&layout.columns, &rows)?))
            }
            (Self::Rows(rows), Format::Parquet) => (rows.len(), Piece::Rows(rows)),
        };
        Ok(Encoded { piece, row_count, unreadable })
    }
}
