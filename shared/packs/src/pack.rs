//! The pack format: one checksummed zstd frame of entries, each a big-endian `i64` transaction id,
//! a big-endian `u32` length and that many bytes of encoded document.

use bytes::{Buf, BufMut, Bytes};
use slotkeep_model::{Code, Error, Result};

/// Enough for documents to share what they have in common, and a few milliseconds to decompress for one `get`.
pub const FULL_PACK_BYTES: usize = 4 << 20;
/// A pack that was nearly full and then took the largest document stays below this.
const MAX_PACK_BYTES: usize = 3 * FULL_PACK_BYTES;
const LEVEL: i32 = 3;

pub struct Pack {
    pub body: Bytes,
    /// Its size before compression.
    pub plain_bytes: usize,
}

#[derive(Default)]
pub struct PackWriter {
    plain: Vec<u8>,
}

impl PackWriter {
    pub fn add(&mut self, id: i64, encoded: &[u8]) {
        self.plain.put_i64(id);
        self.plain.put_u32(u32::try_from(encoded.len()).expect("documents are far smaller than 4 GiB"));
        self.plain.put_slice(encoded);
    }

    /// Compresses the entries, and checks that they come back, since the pack becomes their only copy.
    pub fn finish(self) -> Result<Pack> {
        let body = compress(&self.plain)
            .map_err(|error| Code::RuntimeInvalid.error(format!("compressing a pack: {error}")))?;
        if decompress(&body)? != self.plain {
            return Err(Code::RuntimeInvalid.error("a pack did not decompress to what went into it"));
        }
        Ok(Pack { body: body.into(), plain_bytes: self.plain.len() })
    }
}

/// The `wanted` entries, copied out so that they do not keep the whole pack in memory.
pub fn read_pack(body: &[u8], wanted: impl Fn(i64) -> bool) -> Result<Vec<(i64, Bytes)>> {
    let plain = decompress(body)?;
    let (mut rest, mut entries) = (plain.as_slice(), Vec::new());
    while !rest.is_empty() {
        let (id, encoded) = next_entry(&mut rest).ok_or_else(|| corrupt("an entry is cut short"))?;
        if wanted(id) {
            entries.push((id, Bytes::copy_from_slice(encoded)));
        }
    }
    Ok(entries)
}

fn next_entry<'a>(rest: &mut &'a [u8]) -> Option<(i64, &'a [u8])> {
    let id = rest.try_get_i64().ok()?;
    let length = usize::try_from(rest.try_get_u32().ok()?).ok()?;
    Some((id, rest.split_off(..length)?))
}

fn compress(plain: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
    compressor.include_checksum(true)?;
    compressor.compress(plain)
}

fn decompress(body: &[u8]) -> Result<Vec<u8>> {
    zstd::bulk::decompress(body, MAX_PACK_BYTES).map_err(corrupt)
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    Code::DocumentCorrupt.error(format!("its pack is damaged: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Bytes {
        let mut writer = PackWriter::default();
        writer.add(7, b"seven");
        writer.add(8, b"");
        writer.add(i64::MAX, b"the last");
        writer.finish().unwrap().body
    }

    #[test]
    fn wanted_entries_come_back_in_order() {
        let entries = read_pack(&sample(), |id| id != 7).unwrap();
        assert_eq!(entries, [(8, Bytes::new()), (i64::MAX, Bytes::from("the last"))]);
    }

    #[test]
    fn no_cut_or_changed_byte_gives_other_entries() {
        let (body, all) = (sample(), |_| true);
        let whole = read_pack(&body, all).unwrap();
        for position in 1..body.len() {
            assert_eq!(read_pack(&body[..position], all).unwrap_err().code, Code::DocumentCorrupt);
            let mut changed = body.to_vec();
            changed[position] ^= 0x10;
            assert!(read_pack(&changed, all).ok().is_none_or(|entries| entries == whole));
        }
    }
}
