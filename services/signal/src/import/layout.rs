//! Locates the array of transactions in a record while the splitter scans it.
//!
//! With that, a block or a page of any size is converted a few transactions at a time, and one that
//! exceeds a limit is refused before it is stored anywhere.

use std::ops::Range;

use slotkeep_model::{
    Code, Result,
    rpc_json::{MAX_TRANSACTION_JSON_BYTES, MAX_TRANSACTIONS_PER_RECORD},
};

/// Many times the largest block, even pretty-printed.
const MAX_RECORD_BYTES: usize = 1 << 30;

/// All offsets are from the start of the record.
#[derive(Debug, Default)]
pub(super) struct Layout {
    /// The array of transactions, with its brackets.
    pub array: Option<Range<usize>>,
    /// The objects in that array.
    pub entries: Vec<Range<usize>>,
    /// A block's `rewards` array, which can be far larger than a transaction at the start of an epoch.
    pub rewards: Option<Range<usize>>,
}

/// What the member with this name holds when it is in an envelope.
#[derive(Clone, Copy, Default, PartialEq)]
enum Key {
    Envelope,
    EnvelopeOrEntries,
    Entries,
    Rewards,
    #[default]
    Other,
}

#[derive(Default)]
pub(super) struct LayoutBuilder {
    layout: Layout,
    /// How many of the open containers, from the outermost, are the record itself and its envelopes.
    envelope_depth: usize,
    /// The last string that was directly in the innermost envelope.
    key: Key,
    /// The start of the array of transactions or of rewards, while the scan is inside it.
    open_array: Option<(Key, usize)>,
    open_entry: Option<usize>,
}

/// In each method, `depth` is the number of containers around the byte at `offset`.
impl LayoutBuilder {
    /// Whether a string at `depth` may be a name that [`Self::set_key`] needs.
    #[inline]
    pub fn is_in_envelope(&self, depth: usize) -> bool {
        depth == self.envelope_depth
    }

    /// Whether only objects and separators may appear at `depth`.
    #[inline]
    pub fn is_between_entries(&self, depth: usize) -> bool {
        depth == self.envelope_depth + 1 && matches!(self.open_array, Some((Key::Entries, _)))
    }

    pub fn set_key(&mut self, name: &[u8]) {
        self.key = match name {
            b"params" | b"block" => Key::Envelope,
            b"result" | b"value" => Key::EnvelopeOrEntries,
            b"transactions" | b"data" => Key::Entries,
            b"rewards" => Key::Rewards,
            _ => Key::Other,
        };
    }

    #[inline]
    pub fn open(&mut self, bracket: u8, offset: usize, depth: usize) {
        if self.is_between_entries(depth) {
            self.open_entry = Some(offset);
        } else if self.is_in_envelope(depth) {
            match (bracket, std::mem::take(&mut self.key)) {
                (b'{', key) if depth == 0 || matches!(key, Key::Envelope | Key::EnvelopeOrEntries) => {
                    self.envelope_depth += 1;
                }
                (b'[', Key::Entries | Key::EnvelopeOrEntries) if self.layout.array.is_none() => {
                    self.open_array = Some((Key::Entries, offset));
                }
                (_, Key::Rewards) if self.layout.rewards.is_none() => {
                    self.open_array = Some((Key::Rewards, offset))
                }
                _ => {}
            }
        }
    }

    #[inline]
    pub fn close(&mut self, offset: usize, depth: usize) {
        if depth < self.envelope_depth {
            self.envelope_depth = depth;
        } else if self.is_in_envelope(depth) {
            match self.open_array.take() {
                Some((Key::Entries, start)) => self.layout.array = Some(start..offset + 1),
                Some((_, start)) => self.layout.rewards = Some(start..offset + 1),
                None => {}
            }
        } else if self.is_between_entries(depth) {
            self.layout.entries.extend(self.open_entry.take().map(|start| start..offset + 1));
        }
    }

    /// Checks the part of the record that ends at `offset`.
    pub fn check_limits(&self, offset: usize) -> Result<()> {
        let Layout { array, entries, rewards } = &self.layout;
        let array_bytes = [array, rewards].into_iter().flatten().map(Range::len).sum::<usize>()
            + self.open_array.map_or(0, |(_, start)| offset - start);
        let transaction_bytes = self.open_entry.map_or(offset - array_bytes, |start| offset - start);
        let message = if transaction_bytes > MAX_TRANSACTION_JSON_BYTES {
            format!("a transaction's JSON is larger than {} MiB", MAX_TRANSACTION_JSON_BYTES >> 20)
        } else if entries.len() > MAX_TRANSACTIONS_PER_RECORD {
            format!("the record has more than {MAX_TRANSACTIONS_PER_RECORD} transactions")
        } else if offset > MAX_RECORD_BYTES {
            format!("the record is larger than {} MiB", MAX_RECORD_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Code::TooLarge.error(message))
    }

    pub fn finish(self) -> Layout {
        self.layout
    }
}
