//! JSON Lines: `getTransaction` results, or one object for each row.

use core::fmt::NumBuffer;

use serde::Serialize;
use slotkeep_model::{
    Result, document::Document, observation::Time, render::TransactionResult, rpc_json::Encoding,
};
use slotkeep_store::{
    RawTransaction,
    relations::{Cell, Kind, RelationRow, addresses},
};

use crate::text_forms::{get_non_finite_name, hexadecimal, iso_time};

pub(crate) fn push_result(text: &mut Vec<u8>, document: &Document, raw: &RawTransaction, time: Option<Time>) {
    push(text, TransactionResult::new(document, time.map(Time::seconds), raw.tx_index, Encoding::Base64));
    text.push(b'\n');
}

pub(crate) fn encode(columns: &[(String, Kind)], rows: &[RelationRow]) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    for row in rows {
        for (index, (name, kind)) in columns.iter().enumerate() {
            text.push(if index == 0 { b'{' } else { b',' });
            push(&mut text, name);
            text.push(b':');
            push_cell(&mut text, row.cell(index, *kind)?);
        }
        text.extend(b"}\n");
    }
    Ok(text)
}

fn push_cell(text: &mut Vec<u8>, cell: Option<Cell<'_>>) {
    match cell {
        None => push(text, ()),
        Some(Cell::Flag(flag)) => push(text, flag),
        Some(Cell::Integer(number)) => push(text, number),
        // As a string, since many readers round a number above 2^53.
        Some(Cell::Amount(number)) => push(text, number.format_into(&mut NumBuffer::new())),
        Some(Cell::Float(number)) if number.is_finite() => push(text, number),
        Some(Cell::Float(number)) => push(text, get_non_finite_name(number)),
        Some(Cell::Time(time)) => push(text, iso_time(time)),
        Some(Cell::Text(string) | Cell::Decimal(string)) => push(text, string),
        Some(Cell::Json(json)) => text.extend(json.as_bytes()),
        Some(Cell::Bytes(bytes)) => push(text, hexadecimal(bytes)),
        Some(Cell::Addresses(list)) => push(text, addresses(list).collect::<Vec<_>>()),
    }
}

fn push(text: &mut Vec<u8>, value: impl Serialize) {
    serde_json::to_writer(text, &value).expect("these values have only string keys");
}
