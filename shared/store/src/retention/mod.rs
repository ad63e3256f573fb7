//! The statements of a retention pass. Only the holder of its lease runs those that write.

mod archives;
mod due;
mod packs;
mod removal;
mod space;

pub use archives::{ArchiveFile, ArchiveId};
pub use due::{Candidate, Cutoff, Holding, Position, Stretch};
pub use packs::{NewPack, PackId, UntidyPack};
pub use removal::Removed;
pub use space::Partition;
