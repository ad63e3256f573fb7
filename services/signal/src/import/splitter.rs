//! Cuts a stream of JSON text into its records, and finds its footing again after a broken one.
//!
//! A record is an object at the top level or in a top-level array, so one scan serves a single
//! document, an array and JSON Lines. A parser cannot do this job: after a line that was cut short it
//! would read on into the next, and lose every good record that follows.

use std::{
    collections::VecDeque,
    fs::File,
    io::{Read, Write},
};

use bytes::{Buf, Bytes, BytesMut};
use memchr::{memchr, memchr_iter, memchr3};
use slotkeep_model::{Code, Error, Result};

use super::{
    files::unreadable,
    layout::{Layout, LayoutBuilder},
    record::{Record, Storage, create_spill_error},
};

/// A larger record goes to a temporary file. Few blocks are larger, unless they are pretty-printed.
const MAX_BUFFER_BYTES: usize = 16 << 20;
/// A truncated record swallows a few lines at most, so more than this are its own pretty-printed objects.
const MAX_RESTARTS: usize = 1024;
/// Longer than every name that [`LayoutBuilder::set_key`] knows.
const MAX_KEY_BYTES: usize = 16;
const READ_BYTES: usize = 256 << 10;

/// One record, or what stood in its place.
#[derive(Debug)]
pub(super) struct Piece {
    /// The line that it starts on and its number in the file, both from 1.
    pub line: u64,
    pub number: u64,
    pub record: Result<Record>,
}

/// Yields an `Err` when the rest of the file cannot be read, and then ends.
pub(super) struct Splitter<R> {
    reader: R,
    /// Starts at the record being scanned, or after its first `spilled_bytes`, which are in `spill_file`.
    buffer: BytesMut,
    spill_file: Option<File>,
    spilled_bytes: usize,
    at_end: bool,
    failure: Option<Error>,
    line: u64,
    number: u64,
    open_arrays: usize,
    /// How many bytes came before the buffer.
    consumed: usize,
    /// Places in the file past which no record may run.
    fences: VecDeque<usize>,
}

/// The state of the scan of one record.
#[derive(Default)]
struct Scan {
    /// An index into the buffer.
    position: usize,
    /// The position from which the limits are checked again.
    next_check: usize,
    /// The position of each line that starts an object, up to one more than `MAX_RESTARTS`.
    restarts: Vec<usize>,
    layout: LayoutBuilder,
}

/// Why a scan ended before the record's closing brace.
enum ScanError {
    Truncated,
    /// The rest of the record is not scanned.
    Refused(Error),
}

impl<R: Read> Splitter<R> {
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            buffer: BytesMut::new(),
            spill_file: None,
            spilled_bytes: 0,
            at_end: false,
            failure: None,
            line: 1,
            number: 0,
            open_arrays: 0,
            consumed: 0,
            fences: VecDeque::new(),
        }
    }

    /// The unread text from `position` on, which is empty only at the end of the file or at a fence.
    #[inline]
    fn text_from(&mut self, position: usize) -> &[u8] {
        while position >= self.buffer.len() && !self.at_end {
            self.fill();
        }
        let end = self.fences.front().map_or(self.buffer.len(), |fence| fence - self.consumed);
        self.buffer.get(position..end).unwrap_or_default()
    }

    #[cold]
    fn fill(&mut self) {
        let filled = self.buffer.len();
        self.buffer.resize(filled + READ_BYTES, 0);
        let mut count = 0;
        while count < READ_BYTES && !self.at_end {
            match self.reader.read(&mut self.buffer[filled + count..]) {
                Ok(0) => self.at_end = true,
                Ok(read) => count += read,
                Err(error) => (self.at_end, self.failure) = (true, Some(unreadable(error))),
            }
        }
        self.buffer.truncate(filled + count);
    }

    fn take(&mut self, length: usize) -> Bytes {
        let taken = self.buffer.split_to(length).freeze();
        self.line += memchr_iter(b'\n', &taken).count() as u64;
        self.pass_fences(length);
        taken
    }

    fn pass_fences(&mut self, length: usize) {
        self.consumed += length;
        while self.fences.pop_front_if(|fence| *fence <= self.consumed).is_some() {}
    }

    /// Passes over what may stand between records, and returns the first byte that is not that.
    fn skip_separators(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text_from(0).first()?;
            match byte {
                b'\n' => self.line += 1,
                b'[' => self.open_arrays += 1,
                b']' => self.open_arrays = self.open_arrays.saturating_sub(1),
                b' ' | b'\t' | b'\r' | b',' => {}
                _ => return Some(byte),
            }
            self.buffer.advance(1);
            self.pass_fences(1);
        }
    }

    /// Advances `scan` to the end of the object at the buffer's start.
    fn scan_object(&mut self, scan: &mut Scan) -> Result<(), ScanError> {
        // The last byte that was not white space, and whether a line ended just before this one.
        let (mut depth, mut previous, mut at_line_start) = (0_usize, 0, false);
        loop {
            self.enforce_limits(scan)?;
            let &byte = self.text_from(scan.position).first().ok_or(ScanError::Truncated)?;
            let offset = self.spilled_bytes + scan.position;
            match byte {
                b'{' if at_line_start && !matches!(previous, b'[' | b',' | b':') => {
                    return Err(ScanError::Truncated);
                }
                b'}' | b']' if depth == 1 => {
                    scan.position += 1;
                    return scan.layout.check_limits(offset).map_err(ScanError::Refused);
                }
                b'}' | b']' => {
                    depth -= 1;
                    scan.layout.close(offset, depth);
                }
                b',' | b' ' | b'\t' | b'\r' | b'\n' => {}
                _ if byte != b'{' && scan.layout.is_between_entries(depth) => {
                    return Err(ScanError::Refused(create_entry_error(self.text_from(scan.position))));
                }
                b'{' | b'[' => {
                    if at_line_start && byte == b'{' && scan.restarts.len() <= MAX_RESTARTS {
                        scan.restarts.push(scan.position);
                    }
                    scan.layout.open(byte, offset, depth);
                    depth += 1;
                }
                b'"' => {
                    let (start, spilled_bytes) = (scan.position + 1, self.spilled_bytes);
                    self.scan_string(scan)?;
                    if scan.layout.is_in_envelope(depth) {
                        let is_buffered = spilled_bytes == self.spilled_bytes;
                        scan.layout.set_key(if is_buffered {
                            &self.buffer[start..scan.position]
                        } else {
                            &[]
                        });
                    }
                }
                _ => {}
            }
            at_line_start = byte == b'\n';
            previous = if byte.is_ascii_whitespace() { previous } else { byte };
            scan.position += 1;
        }
    }

    /// Advances `scan` from an opening quote to the closing one, or to where the string was cut.
    fn scan_string(&mut self, scan: &mut Scan) -> Result<(), ScanError> {
        let start = self.spilled_bytes + scan.position;
        scan.position += 1;
        loop {
            let text = self.text_from(scan.position);
            match memchr3(b'"', b'\\', b'\n', text).map(|offset| (offset, text[offset])) {
                Some((offset, b'\\')) => {
                    scan.position += offset + 1;
                    let is_escape = self.text_from(scan.position).first().is_some_and(|next| *next != b'\n');
                    scan.position += usize::from(is_escape);
                }
                Some((offset, end)) => {
                    scan.position += offset;
                    return if end == b'"' { Ok(()) } else { Err(ScanError::Truncated) };
                }
                None if text.is_empty() => return Err(ScanError::Truncated),
                None => scan.position += text.len(),
            }
            // A name must stay in the buffer until its closing quote.
            if self.spilled_bytes + scan.position - start > MAX_KEY_BYTES {
                self.enforce_limits(scan)?;
            }
        }
    }

    /// Once in every `READ_BYTES`, checks the limits and moves a full buffer to the spill file.
    #[inline]
    fn enforce_limits(&mut self, scan: &mut Scan) -> Result<(), ScanError> {
        if scan.position < scan.next_check {
            return Ok(());
        }
        scan.layout.check_limits(self.spilled_bytes + scan.position).map_err(ScanError::Refused)?;
        if scan.position > MAX_BUFFER_BYTES || self.spill_file.is_some() {
            scan.restarts.clear();
            self.spill(std::mem::take(&mut scan.position)).map_err(ScanError::Refused)?;
        }
        scan.next_check = scan.position + READ_BYTES;
        Ok(())
    }

    fn spill(&mut self, length: usize) -> Result<()> {
        let bytes = self.take(length);
        self.spilled_bytes += length;
        let file = self.spill_file.take().map_or_else(tempfile::tempfile, Ok).map_err(create_spill_error)?;
        self.spill_file.insert(file).write_all(&bytes).map_err(create_spill_error)
    }

    /// Passes over text that is no record, up to the next line that starts one.
    fn skip_to_next_record(&mut self) {
        loop {
            let text = self.text_from(0);
            let (length, line_ended) = memchr(b'\n', text).map_or((text.len(), false), |at| (at + 1, true));
            self.take(length);
            if length == 0 || (line_ended && matches!(self.text_from(0).first(), Some(b'{'))) {
                return;
            }
        }
    }

    fn record(&mut self, first_byte: u8) -> Result<Record> {
        if first_byte != b'{' {
            // Reads far enough for the word to be in the buffer.
            self.text_from(3);
            if self.text_from(0).starts_with(b"null") {
                return self.take_record(4, Layout::default());
            }
            self.skip_to_next_record();
            return Err(Code::JsonInvalid.error(
                "this is not a JSON object; save the JSON of a getTransaction or getBlock result, with encoding \"base64\"",
            ));
        }
        let mut scan = Scan::default();
        let record = match self.scan_object(&mut scan) {
            Ok(()) => self.take_record(scan.position, scan.layout.finish()),
            Err(error) => Err(self.recover(scan, error)),
        };
        (self.spill_file, self.spilled_bytes) = (None, 0);
        record
    }

    fn take_record(&mut self, length: usize, layout: Layout) -> Result<Record> {
        let size_bytes = self.spilled_bytes + length;
        if self.spill_file.is_some() {
            self.spill(length)?;
        }
        let storage =
            self.spill_file.take().map_or_else(|| Storage::Memory(self.take(length)), Storage::File);
        Ok(Record { storage, size_bytes, layout })
    }

    /// Moves to where the next record may start, after a scan that failed.
    fn recover(&mut self, Scan { position, mut restarts, .. }: Scan, error: ScanError) -> Error {
        self.open_arrays = 0;
        if restarts.len() > MAX_RESTARTS || self.spill_file.is_some() {
            restarts.clear();
        }
        if let Some(&first) = restarts.first() {
            // The lines that it swallowed may be good records. Each is scanned once more, by itself.
            self.fences.extend(restarts.into_iter().chain([position]).map(|fence| self.consumed + fence));
            self.take(first);
        } else {
            self.take(position);
            if let ScanError::Refused(error) = error {
                self.skip_to_next_record();
                return error
                    .code
                    .error(format!("{}; skipped up to the next line that starts a record", error.message));
            }
            if self.spill_file.is_some() {
                return Code::JsonInvalid.error(format!(
                    "the JSON is truncated, and no record from here to line {} was imported: remove the \
                     truncated one and import the file again",
                    self.line
                ));
            }
        }
        Code::JsonInvalid.error("the JSON is truncated: the record ends before its closing brace")
    }
}

/// `entry` starts at an item of the array of transactions that is not an object.
fn create_entry_error(entry: &[u8]) -> Error {
    if entry.starts_with(b"\"@{") {
        return slotkeep_model::rpc_json::create_powershell_error();
    }
    Code::JsonInvalid.error("the array of transactions has an item that is not an object")
}

impl<R: Read> Iterator for Splitter<R> {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        let Some(first_byte) = self.skip_separators() else {
            let is_cut = std::mem::take(&mut self.open_arrays) > 0;
            let cut = is_cut
                .then(|| Code::JsonInvalid.error("the JSON is truncated: the array has no closing bracket"));
            return self.failure.take().or(cut).map(Err);
        };
        self.number += 1;
        let (line, number, record) = (self.line, self.number, self.record(first_byte));
        // A record that a failed read cut short is not at fault itself.
        if record.is_err() && self.buffer.is_empty() && self.failure.is_some() {
            return self.failure.take().map(Err);
        }
        Some(Ok(Piece { line, number, record }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each piece as its line and its text, or `!` for a broken one.
    fn split(text: &str) -> Vec<(u64, String)> {
        let show = |piece: Piece| {
            let text = piece.record.and_then(|record| record.read(0..record.size_bytes));
            (piece.line, text.map_or("!".into(), |text| String::from_utf8_lossy(&text).into()))
        };
        Splitter::new(text.as_bytes()).map(|piece| piece.map_or((0, "!".into()), show)).collect()
    }

    fn pieces<const N: usize>(expected: [(u64, &str); N]) -> Vec<(u64, String)> {
        expected.map(|(line, text)| (line, text.to_owned())).into()
    }

    #[test]
    fn documents_arrays_and_lines_give_the_same_records() {
        assert_eq!(
            split("{\"a\":\"}\\\"\"}\r\n\r\n{\"b\":[{}]}"),
            pieces([(1, "{\"a\":\"}\\\"\"}"), (3, "{\"b\":[{}]}")])
        );
        assert_eq!(
            split("[{},\n null, {\n\"a\":\n{}}]"),
            pieces([(1, "{}"), (2, "null"), (2, "{\n\"a\":\n{}}")])
        );
    }

    #[test]
    fn a_line_cut_at_any_byte_loses_only_itself() {
        let good = r#"{"slot":1,"list":[{"text":"a\"b\\"},[2]],"x":{}}"#;
        for cut in 1..good.len() {
            let text = format!("{0}\n{good}\n{good}\n{0}\n{0}\n{good}\n{0}", &good[..cut]);
            let expected = [(1, "!"), (2, good), (3, good), (4, "!"), (5, "!"), (6, good), (7, "!")];
            assert_eq!(split(&text), pieces(expected), "cut at {cut}");
        }
    }

    #[test]
    fn a_cut_array_keeps_its_whole_records_and_is_reported_once() {
        assert_eq!(split("[{},{\"a\":"), pieces([(1, "{}"), (1, "!")]));
        assert_eq!(split("[{},"), pieces([(1, "{}"), (0, "!")]));
    }

    #[test]
    fn other_text_is_one_error_up_to_the_next_record() {
        assert_eq!(split("<html>\n<p>502</p>\n{}\n"), pieces([(1, "!"), (3, "{}")]));
    }

    #[test]
    fn a_line_that_a_large_truncated_record_absorbs_is_reported() {
        let entry = format!("{{\"a\":\"{}\"}},", "x".repeat(READ_BYTES));
        let text = format!("{{\"transactions\":[{}\n{{}}", entry.repeat(MAX_BUFFER_BYTES / READ_BYTES + 2));
        let error = Splitter::new(text.as_bytes()).next().unwrap().unwrap().record.unwrap_err();
        assert!(error.message.contains("no record from here to line 2"), "{error:?}");
    }

    #[test]
    fn a_record_may_span_many_reads() {
        let long = format!("{{\"a\":\"{}\"}}", "\\\\x".repeat(READ_BYTES));
        assert_eq!(split(&format!("{long}\n{long}")), pieces([(1, &long), (2, &long)]));
    }
}
