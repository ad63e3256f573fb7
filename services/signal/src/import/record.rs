//! The text of one record: in memory, or in a temporary file when it is large.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

use bytes::Bytes;
use slotkeep_model::{Code, Error, Result};

use super::layout::Layout;

/// Rewards that are larger than this as JSON are not read.
const MAX_REWARDS_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub(super) enum Storage {
    Memory(Bytes),
    /// Already unlinked.
    File(File),
}

#[derive(Debug)]
pub(super) struct Record {
    pub storage: Storage,
    pub size_bytes: usize,
    pub layout: Layout,
}

impl Record {
    pub fn read(&self, range: Range<usize>) -> Result<Bytes> {
        match &self.storage {
            Storage::Memory(bytes) => Ok(bytes.slice(range)),
            Storage::File(file) => {
                let mut bytes = vec![0; range.len()];
                file.read_exact_at(&mut bytes, range.start as u64).map_err(create_spill_error)?;
                Ok(bytes.into())
            }
        }
    }

    /// The record with an empty array for its transactions, and `null` for oversized rewards.
    pub fn read_without_entries(&self) -> Result<Bytes> {
        let Layout { array, rewards, .. } = &self.layout;
        let oversized_rewards = rewards.as_ref().filter(|range| range.len() > MAX_REWARDS_BYTES);
        let mut replacements: Vec<_> = [array.as_ref().zip(Some("[]")), oversized_rewards.zip(Some("null"))]
            .into_iter()
            .flatten()
            .collect();
        if replacements.is_empty() {
            return self.read(0..self.size_bytes);
        }
        replacements.sort_by_key(|(range, _)| range.start);
        let (mut text, mut offset) = (Vec::new(), 0);
        for (range, replacement) in replacements {
            text.extend_from_slice(&self.read(offset..range.start)?);
            text.extend_from_slice(replacement.as_bytes());
            offset = range.end;
        }
        text.extend_from_slice(&self.read(offset..self.size_bytes)?);
        Ok(text.into())
    }
}

pub(super) fn create_spill_error(error: io::Error) -> Error {
    Code::InputUnreadable.error(format!("a large record needs a temporary file in TMPDIR: {error}"))
}

pub(super) fn decode_utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Code::JsonInvalid.error("the text is not UTF-8"))
}
