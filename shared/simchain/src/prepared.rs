//! A block together with encodings made ahead of time, so that serving it costs a benchmark little.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use prost::Message;

use crate::ledger::json::{View, to_text};
use crate::{Block, Encoding};

/// The error for a request that needs what [`Prepared::spill`] let go of.
pub const SPILLED: &str = "the block was spilled without this encoding";

/// What a [`Chain`](crate::Chain) holds. Any [`Block`] converts into one that has no encodings yet.
#[derive(Clone)]
pub struct Prepared {
    pub(crate) block: Arc<Block>,
    pub(crate) transaction_count: usize,
    get_block: Option<(View, Blob)>,
    yellowstone: Option<(Vec<Range<usize>>, Blob)>,
}

/// An unnamed temporary file that holds the encodings of spilled blocks. Threads may share it.
pub struct Spool {
    file: Arc<File>,
    appending: Mutex<()>,
}

#[derive(Clone)]
enum Blob {
    InMemory(Bytes),
    Spilled { file: Arc<File>, offset: u64, length: usize },
}

impl From<Block> for Prepared {
    fn from(block: Block) -> Self {
        let transaction_count = block.transactions.len();
        Self { block: Arc::new(block), transaction_count, get_block: None, yellowstone: None }
    }
}

impl Prepared {
    /// Renders the `getBlock` answer for base64, full details, version ceiling 1 and this `rewards` option.
    pub fn with_get_block(mut self, rewards: bool) -> Self {
        let view = View { rewards, ..View::whole(Encoding::Base64) };
        self.get_block = Some((view, Blob::InMemory(to_text(&view.block(&self.block)).into())));
        self
    }

    /// Encodes the block's Yellowstone transaction updates.
    pub fn with_yellowstone(mut self) -> Self {
        let mut encoded = Vec::new();
        let mut ranges = Vec::new();
        for (index, transaction) in self.block.transactions.iter().enumerate() {
            let start = encoded.len();
            transaction.to_protobuf(index).encode(&mut encoded).expect("a vector grows");
            ranges.push(start..encoded.len());
        }
        self.yellowstone = Some((ranges, Blob::InMemory(encoded.into_boxed_slice().into())));
        self
    }

    /// Moves the encodings to disk and forgets the transactions, leaving 16 bytes of memory for each.
    ///
    /// The prepared `getBlock` answer and Yellowstone transaction updates are then all that shows them, and
    /// every transaction matches every filter. Other requests for the block fail or find nothing.
    pub fn spill(mut self, spool: &Spool) -> io::Result<Self> {
        let get_block = self.get_block.iter_mut().map(|(_, blob)| blob);
        for blob in get_block.chain(self.yellowstone.iter_mut().map(|(_, blob)| blob)) {
            *blob = spool.append(&blob.read())?;
        }
        self.block = Arc::new(self.block.holding(Vec::new()));
        Ok(self)
    }

    pub(crate) fn is_spilled(&self) -> bool {
        self.transaction_count > self.block.transactions.len()
    }

    pub(crate) fn get_block(&self, view: View) -> Option<Bytes> {
        self.get_block.as_ref().filter(|(prepared, _)| *prepared == view).map(|(_, blob)| blob.read())
    }

    /// Each transaction's `SubscribeUpdateTransactionInfo`, or nothing if they were not prepared.
    pub(crate) fn yellowstone(&self) -> Vec<Bytes> {
        let Some((ranges, blob)) = &self.yellowstone else { return Vec::new() };
        let encoded = blob.read();
        ranges.iter().map(|range| encoded.slice(range.clone())).collect()
    }
}

impl Spool {
    pub fn new_in(folder: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self { file: Arc::new(tempfile::tempfile_in(folder)?), appending: Mutex::default() })
    }

    fn append(&self, bytes: &[u8]) -> io::Result<Blob> {
        let _turn = self.appending.lock().expect("no writer panics");
        let mut file = &*self.file;
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)?;
        Ok(Blob::Spilled { file: self.file.clone(), offset, length: bytes.len() })
    }
}

impl Blob {
    fn read(&self) -> Bytes {
        match self {
            Self::InMemory(bytes) => bytes.clone(),
            Self::Spilled { file, offset, length } => {
                let mut bytes = vec![0; *length];
                file.read_exact_at(&mut bytes, *offset).expect("the spool holds what was written to it");
                bytes.into()
            }
        }
    }
}
