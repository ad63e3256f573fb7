//! Signatures in delimited text. A list with one to a line is a table of one column.

use std::io::{BufRead, Read};

use csv::{ByteRecord, ReaderBuilder};
use slotkeep_model::{Code, Error, Result};

use super::{SignatureList, parse_signature, trim_cell};
use crate::import::unreadable;

const DELIMITERS: [u8; 5] = *b",;\t| ";
/// In lower case, without punctuation.
const COLUMN_NAMES: [&str; 9] = [
    "signature",
    "signatures",
    "sig",
    "txsignature",
    "transactionsignature",
    "txhash",
    "transactionhash",
    "txid",
    "transactionid",
];
/// A word this long is a mistyped signature or an address, and no part of a title or a header.
const MIN_IDENTIFIER_CHARS: usize = 32;
/// Bounds the memory for a row's cells.
const MAX_ROW_BYTES: usize = 1 << 20;
const SPREADSHEET_ERRORS: [&str; 6] = ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!"];
const MAX_TITLE_ROWS: usize = 100;

pub(super) fn read_table(mut text: impl BufRead, list: &mut SignatureList<'_>) -> Result<()> {
    // Titles and the header come before the first line that has a signature.
    let (mut header, mut line, mut skipped_line_count) = (String::new(), Vec::new(), 0);
    let mut title_rows = 0..MAX_TITLE_ROWS;
    let layout = loop {
        line.clear();
        if text.read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
            return Ok(());
        }
        let in_line = |error: Error| error.within(format_args!("line {}", skipped_line_count + 1));
        let row = String::from_utf8_lossy(&line);
        // A lone carriage return also ends a row.
        let mut rows = row.split('\r').map(str::trim_end).filter(|row| !is_decoration(row));
        let found = rows.find_map(|row| match title_rows.next() {
            Some(_) => detect_layout(row, &mut header).transpose(),
            None => Some(Err(Code::InputUnreadable.error("no row so far has a signature"))),
        });
        match found.transpose().map_err(in_line)? {
            Some(layout) => break layout,
            None => skipped_line_count += 1,
        }
    };
    let mut reader = create_reader(layout.delimiter, line.as_slice().chain(text));
    let mut record = ByteRecord::new();
    while reader
        .read_byte_record(&mut record)
        .map_err(|error| Code::InputUnreadable.error(error.to_string()))?
    {
        layout.add_row(&record, list).map_err(|error| {
            // The reader is past the row's own line break, unless that is CRLF or the row is the last.
            let start_line = record.position().map_or(1, csv::Position::line);
            let line = start_line.max(reader.position().line() - 1);
            error.within(format_args!("line {}", skipped_line_count + line))
        })?;
    }
    Ok(())
}

struct Layout {
    delimiter: u8,
    /// `None` when every cell is a signature.
    column: Option<usize>,
}

impl Layout {
    fn add_row(&self, record: &ByteRecord, list: &mut SignatureList<'_>) -> Result<()> {
        check_row_size(record.len() + record.as_slice().len())?;
        let cells = list_cells(record);
        let row = cells.join(" ");
        if is_decoration(&row) {
            // The open quote has made the following rows part of the comment.
            let error = || Code::InputUnreadable.error("a comment has a quote that is not closed");
            return (!row.contains(['\r', '\n'])).ok_or_else(error);
        }
        let mut signatures = match self.column {
            Some(column) => vec![cells.get(column).map_or("", String::as_str)],
            None => cells.iter().map(String::as_str).filter(|cell| !cell.is_empty()).collect(),
        };
        // The header, as concatenated exports repeat it, or a spreadsheet's row of totals.
        signatures.retain(|cell| !is_column_name(cell) && !cell.eq_ignore_ascii_case("total"));
        signatures.into_iter().try_for_each(|cell| list.add(cell))
    }
}

/// The layout that `row` has, if it holds a signature. Otherwise `row` replaces `header` if it names the column.
fn detect_layout(row: &str, header: &mut String) -> Result<Option<Layout>> {
    check_row_size(row.len())?;
    for delimiter in DELIMITERS {
        let cells = split_row(row, delimiter);
        let columns: Vec<_> =
            (0..cells.len()).filter(|&index| parse_signature(&cells[index]).is_ok()).collect();
        if columns.is_empty() {
            continue;
        }
        let names = split_row(header, delimiter);
        let column = match (names.iter().position(|name| is_column_name(name)), &columns[..]) {
            (Some(named), _) if names.len() > 1 => Some(named),
            _ if columns.len() == cells.iter().filter(|cell| !cell.is_empty()).count() => None,
            (_, &[only]) => Some(only),
            _ => {
                return Err(Code::InputUnreadable
                    .error("several columns hold signatures: name one of them \"signature\" in a header"));
            }
        };
        return Ok(Some(Layout { delimiter, column }));
    }
    let mut words = row.split(|character: char| !character.is_ascii_alphanumeric());
    if DELIMITERS.iter().any(|delimiter| split_row(row, *delimiter).iter().any(|cell| is_column_name(cell))) {
        row.clone_into(header);
    } else if header.contains([',', ';', '\t', '|']) || words.any(|word| word.len() >= MIN_IDENTIFIER_CHARS) {
        parse_signature(row)?;
    }
    Ok(None)
}

fn check_row_size(size_bytes: usize) -> Result<()> {
    if size_bytes > MAX_ROW_BYTES {
        return Err(Code::TooLarge.error("it is longer than 1 MiB; write one signature to a line"));
    }
    Ok(())
}

fn create_reader<R: Read>(delimiter: u8, text: R) -> csv::Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text)
}

fn split_row(row: &str, delimiter: u8) -> Vec<String> {
    let record = create_reader(delimiter, row.as_bytes()).into_byte_records().flatten().next();
    list_cells(&record.unwrap_or_default())
}

/// The trimmed cells, up to a `# comment` that follows white space.
fn list_cells(record: &ByteRecord) -> Vec<String> {
    let mut cells = Vec::new();
    for cell in record.iter().map(String::from_utf8_lossy) {
        cells.push(trim_cell(&cell).to_owned());
        if cell
            .split_once('#')
            .is_some_and(|(before, _)| before.ends_with([' ', '\t']) && parse_signature(before).is_ok())
        {
            break;
        }
    }
    cells
}

fn is_column_name(cell: &str) -> bool {
    let letters =
        || cell.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase());
    COLUMN_NAMES.iter().any(|name| letters().eq(name.chars()))
}

/// A blank row, a rule, a comment, or the count that psql and `solana transaction-history` end with.
fn is_decoration(row: &str) -> bool {
    let row = trim_cell(row);
    let is_comment = (row.starts_with('#') && !SPREADSHEET_ERRORS.iter().any(|error| row.starts_with(error)))
        || row.starts_with("//");
    let after_count =
        row.trim_start_matches('(').trim_start_matches(|character: char| character.is_ascii_digit());
    is_comment
        || !row.contains(char::is_alphanumeric)
        || [" row)", " rows)", " transactions found"].contains(&after_count)
}
