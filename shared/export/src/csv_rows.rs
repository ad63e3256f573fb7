//! CSV as spreadsheets expect it: UTF-8 with a byte order mark, and CRLF.

use core::fmt::NumBuffer;
use std::{borrow::Cow, str::FromStr};

use csv::{Terminator, Writer, WriterBuilder};
use slotkeep_model::{Code, Error, Result};
use slotkeep_store::relations::{Cell, Kind, RelationRow};

use crate::text_forms::{get_non_finite_name, hexadecimal, iso_time};

const IN_MEMORY: &str = "records of one length can always be written to memory";

/// The byte between the fields of a CSV record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delimiter(u8);

impl Delimiter {
    pub const TAB: Self = Self(b'\t');

    pub(crate) fn as_char(self) -> char {
        self.0.into()
    }
}

impl Default for Delimiter {
    fn default() -> Self {
        Self(b';')
    }
}

impl FromStr for Delimiter {
    type Err = Error;

    /// After an empty first field the delimiter starts the line, so it cannot be one that starts a formula.
    fn from_str(text: &str) -> Result<Self> {
        match text.as_bytes() {
            b"tab" | b"\\t" | b"\t" => Ok(Self::TAB),
            &[byte] if byte == b' ' || byte.is_ascii_punctuation() && !b"\"'=+-@".contains(&byte) => {
                Ok(Self(byte))
            }
            _ => Err(Code::SettingsInvalid.error(
                "it must be tab, a space, or one ASCII punctuation character other than \" ' = + - @",
            )),
        }
    }
}

fn create_writer(prefix: &str, delimiter: Delimiter) -> Writer<Vec<u8>> {
    WriterBuilder::new().delimiter(delimiter.0).terminator(Terminator::CRLF).from_writer(prefix.into())
}

pub(crate) fn encode_header(columns: &[(String, Kind)], delimiter: Delimiter) -> Vec<u8> {
    let mut csv = create_writer("\u{feff}", delimiter);
    csv.write_record(columns.iter().map(|(name, _)| defused(name).into_owned())).expect(IN_MEMORY);
    csv.into_inner().expect(IN_MEMORY)
}

pub(crate) fn encode(
    columns: &[(String, Kind)],
    rows: &[RelationRow],
    delimiter: Delimiter,
) -> Result<Vec<u8>> {
    let mut csv = create_writer("", delimiter);
    let mut digits = NumBuffer::new();
    for row in rows {
        for (index, (_, kind)) in columns.iter().enumerate() {
            let text = row.cell(index, *kind)?.map(|cell| field(cell, &mut digits)).unwrap_or_default();
            csv.write_field(text.as_bytes()).expect(IN_MEMORY);
        }
        csv.write_record(None::<&[u8]>).expect(IN_MEMORY);
    }
    Ok(csv.into_inner().expect(IN_MEMORY))
}

fn field<'a>(cell: Cell<'a>, digits: &'a mut NumBuffer<i128>) -> Cow<'a, str> {
    match cell {
        Cell::Flag(flag) => if flag { "true" } else { "false" }.into(),
        Cell::Integer(number) => i128::from(number).format_into(digits).into(),
        Cell::Amount(number) => number.format_into(digits).into(),
        // A spreadsheet would evaluate `-Infinity`.
        Cell::Decimal(number) if number.ends_with("Infinity") => defused(number),
        Cell::Decimal(number) => number.into(),
        Cell::Float(number) if number.is_finite() => number.to_string().into(),
        Cell::Float(number) => defused(get_non_finite_name(number)),
        // Only a time before 1970 can start with a minus sign.
        Cell::Time(time @ ..0) => defused(&iso_time(time)).into_owned().into(),
        Cell::Time(time) => iso_time(time).into(),
        Cell::Bytes(bytes) => hexadecimal(bytes).into(),
        Cell::Text(text) | Cell::Json(text) | Cell::Addresses(text) => defused(text),
    }
}

/// Puts an apostrophe before text that a spreadsheet would run, even after trimming it. Text that starts
/// with one gets another, so that a reader can always take the first away.
fn defused(text: &str) -> Cow<'_, str> {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula || text.starts_with(['\t', '\r', '\n', '\'']) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text_and_negative_numbers_stay_numbers() {
        for text in ["=1+1", "+1", "-1", "@A1", "  =1", "\t1", "\r1", "＝1", "'quoted"] {
            assert_eq!(defused(text), format!("'{text}"));
        }
        for text in ["", "a=1", "Program log: -1"] {
            assert_eq!(defused(text), text);
        }
        let lowest = Cell::Amount(-i128::from(u64::MAX));
        assert_eq!(field(lowest, &mut NumBuffer::new()), "-18446744073709551615");
    }
}
