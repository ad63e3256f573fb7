//! A record that cannot be imported, and where it is.

use std::fmt;

use slotkeep_model::Error;

use super::files::Input;

#[derive(Clone, Debug)]
pub(super) struct Location {
    input: Input,
    /// The record's first line and its number in the file.
    line_and_record: Option<(u64, u64)>,
    transaction: Option<u32>,
}

impl Location {
    pub fn of_file(input: &Input) -> Self {
        Self { input: input.clone(), line_and_record: None, transaction: None }
    }

    pub fn of_record(input: &Input, line: u64, record: u64) -> Self {
        Self { line_and_record: Some((line, record)), ..Self::of_file(input) }
    }

    pub fn with_transaction(&self, index: u32) -> Self {
        Self { transaction: Some(index), ..self.clone() }
    }
}

#[derive(Debug, serde::Serialize)]
pub struct Rejection {
    pub file: String,
    /// Counted from 1; none when the whole file is at fault.
    pub line: Option<u64>,
    /// Which of the file's records it is, counted from 1.
    pub record: Option<u64>,
    /// Its index in its block or page.
    pub transaction: Option<u32>,
    pub code: &'static str,
    pub message: String,
}

impl Rejection {
    pub(super) fn new(location: &Location, error: Error) -> Self {
        let (line, record) = location.line_and_record.unzip();
        Self {
            file: location.input.to_string(),
            line,
            record,
            transaction: location.transaction,
            code: error.code.into(),
            message: error.message,
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file)?;
        if let Some((line, record)) = self.line.zip(self.record) {
            write!(f, ", line {line}, record {record}")?;
        }
        if let Some(index) = self.transaction {
            write!(f, ", transaction {index}")?;
        }
        write!(f, ": {}: {}", self.code, self.message)
    }
}
