//! Every SQL statement that Slotkeep runs.
//!
//! Single statements are methods of [`Store`]; what must happen together is a method of [`Commit`].

mod audit;
mod budgets;
mod campaigns;
mod column;
mod commit;
mod conflicts;
mod connection;
mod copy;
mod core_rows;
mod coverage;
mod dead_letters;
mod deferred;
mod documents;
mod error;
mod examination;
mod extraction_queue;
mod feed_outbox;
mod gaps;
mod hydration_tasks;
mod inspection;
mod instances;
mod inventory;
mod jobs;
mod leases;
mod ledger;
mod needs;
mod observations;
mod partitions;
mod providers;
mod receipts;
pub mod relations;
mod resolutions;
pub mod retention;
mod schema;
mod selection;
mod signature_entries;
mod slot_sets;
mod slots;
mod story;
mod summaries;
mod totals;
mod transactions;

pub use budgets::{Booking, CallRequest, EndpointUse};
pub use campaigns::{Campaign, Chunk, ChunkOutcome};
pub use commit::{Commit, Isolated, Write};
pub use conflicts::{Conflict, Disagreement};
pub use connection::Store;
pub use core_rows::{CoreRows, Indexed, SealedRows};
pub use coverage::FilterId;
pub use dead_letters::DeadLetter;
pub use documents::Documents;
pub use examination::Examination;
pub use extraction_queue::Queued;
pub use gaps::{Coverage, Gap, GapReason};
pub use hydration_tasks::{Settlement, Task, TaskLane};
pub use jobs::{Job, JobId, JobRequest, JobState, JobSummary};
pub use leases::Lease;
pub use ledger::{Attempt, LedgerEntry, ProcessorId};
pub use needs::{Deferral, Need, Needs};
pub use observations::{Observation, Status};
pub use partitions::Schema;
pub use providers::{EndpointMisses, ProviderComparison, SourceStanding};
pub use receipts::{Receipt, Tally};
pub use resolutions::{ConflictId, Side};
pub use schema::{DEFAULT_PARTITION_SLOTS, Identity};
pub use selection::{Direction, Entity, LedgerStatus, Position, Scan, Selection, WithinSlot};
pub use signature_entries::SignatureEntry;
pub use story::{
    ConflictLine, DisagreementLine, Hydrating, LedgerLine, LetterLine, Seen, StoredAs, Story, Verdict,
};
pub use summaries::{Counted, KeyCounts, Ranking, Subject};
pub use totals::Totals;
pub use transactions::{NewTransaction, ProcessingState, RawTransaction, RetentionState, TransactionId};
