//! A batch is refused with a reason, or else survives being encoded again and being split.

use bytes::Bytes;
use slotkeep_model::{
    Code,
    document::Document,
    parcel::{BatchId, Parcel},
};

const PART_BYTES: usize = 2048;

pub(crate) fn check(input: &[u8]) {
    match Parcel::decode(Bytes::copy_from_slice(input)) {
        Ok((id, parcel)) => check_parcel(id, &parcel),
        Err(error) => {
            assert_eq!(error.code, Code::MessageInvalid);
            crate::check_message(&error.message);
        }
    }
}

pub(crate) fn check_parcel(id: BatchId, parcel: &Parcel) {
    let mut joined = Parcel::default();
    for part in parcel.clone().split(PART_BYTES) {
        let encoded = part.encode(id);
        assert!(
            encoded.len() <= PART_BYTES || part.sightings.len() == 1,
            "a part has {} bytes",
            encoded.len()
        );
        let (decoded_id, decoded) = Parcel::decode(encoded).unwrap();
        assert_eq!(decoded_id, id);
        joined.append(decoded);
    }
    assert_eq!(&joined, parcel);

    for packed in parcel.sightings.iter().filter_map(|sighting| sighting.document()) {
        match Document::unpack(&packed.body, &packed.content_hash) {
            Ok(document) => assert_eq!(document.content_hash(), packed.content_hash[..]),
            Err(error) => assert_eq!(error.code, Code::DocumentCorrupt),
        }
    }
}
