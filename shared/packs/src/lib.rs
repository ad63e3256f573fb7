//! Packs of documents, and the archives that hold them as files.

mod archive;
mod location;
mod pack;

pub use archive::Archive;
pub use location::Location;
pub use pack::{FULL_PACK_BYTES, Pack, PackWriter, read_pack};
