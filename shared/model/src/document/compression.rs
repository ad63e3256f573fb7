//! Compresses each document alone, so that any one can be read without its neighbours.

use std::{cell::RefCell, sync::LazyLock};

use bytes::Bytes;
use zstd::{
    bulk::{Compressor, Decompressor},
    dict::{DecoderDictionary, EncoderDictionary},
};

use super::dictionary;
use crate::{Code, Result};

/// From level 1 on, each document gets a Huffman table, which takes long and saves little on keys.
const LEVEL: i32 = -1;

static ENCODER_DICTIONARY: LazyLock<EncoderDictionary> =
    LazyLock::new(|| EncoderDictionary::copy(&dictionary::content(), LEVEL));
static DECODER_DICTIONARY: LazyLock<DecoderDictionary> =
    LazyLock::new(|| DecoderDictionary::copy(&dictionary::content()));

// Making a context costs more than compressing a document.
thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(
        Compressor::with_prepared_dictionary(&ENCODER_DICTIONARY).expect("a new context takes a dictionary"),
    );
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::new(
        Decompressor::with_prepared_dictionary(&DECODER_DICTIONARY).expect("a new context takes a dictionary"),
    );
}

pub(super) fn compress(encoded: &[u8]) -> Result<Bytes> {
    let body = COMPRESSOR
        .with_borrow_mut(|compressor| compressor.compress(encoded))
        .map_err(|error| Code::RuntimeInvalid.error(format!("compressing a document: {error}")))?;
    // Bodies wait in queues that count their length, so they must not hold a larger buffer.
    Ok(Bytes::copy_from_slice(&body))
}

pub(super) fn decompress(body: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
    DECOMPRESSOR
        .with_borrow_mut(|decompressor| decompressor.decompress(body, max_bytes))
        .map_err(|error| Code::DocumentCorrupt.error(format!("the document does not decompress: {error}")))
}
