//! Candidates from `core.address_index`, which knows a transaction's bucket but not its slot.

use slotkeep_model::{Address, Result};

use super::{Selection, candidates::Window, scan::Unread};
use crate::{
    Commit, TransactionId,
    core_rows::{BUCKET_SLOTS, bucket_of},
    error::Coded,
};

/// A bucket that lists no more than this is checked at once. A fuller one is walked slot by slot,
/// so that a page of a common address does not cost the whole bucket.
const MOST_CHECKED_AT_ONCE: usize = 2048;

/// One address, and the bucket being read.
pub(super) struct Postings {
    address: Address,
    bucket: Option<Bucket>,
}

struct Bucket {
    first_slot: i64,
    /// Sorted.
    ids: Vec<TransactionId>,
}

impl Postings {
    pub fn new(address: Address) -> Self {
        Self { address, bucket: None }
    }
}

impl Bucket {
    fn unread(&self, unread: Unread) -> Unread {
        unread.within(self.first_slot, self.first_slot + BUCKET_SLOTS - 1)
    }
}

/// Steps from bucket to bucket, as far as the first that lists the address, and gives its rows.
macro_rules! next_bucket {
    ($nearest:literal, $beyond:literal) => {
        concat!(
            "WITH RECURSIVE bucket (slot) AS (
                 SELECT ",
            $nearest,
            "(slot) FROM core.address_index WHERE slot ",
            $beyond,
            "= $1
                 UNION ALL
                 SELECT (SELECT ",
            $nearest,
            "(slot) FROM core.address_index WHERE slot ",
            $beyond,
            " bucket.slot)
                 FROM bucket
                 WHERE $2 ",
            $beyond,
            " bucket.slot
             )
             SELECT slot, transaction_ids FROM core.address_index
             WHERE address_hash = (SELECT core.address_hash($3)) AND slot = (
                 SELECT slot FROM bucket
                 WHERE EXISTS (SELECT FROM core.address_index
                               WHERE slot = bucket.slot AND address_hash = (SELECT core.address_hash($3))
                               OFFSET 0)
                 LIMIT 1
             )"
        )
    };
}

impl Commit {
    pub(super) async fn walk_postings(
        &mut self,
        postings: &mut Postings,
        selection: &Selection,
        unread: Unread,
        size: usize,
    ) -> Result<Window> {
        if postings.bucket.as_ref().is_none_or(|bucket| bucket.unread(unread).is_empty()) {
            postings.bucket = self.next_bucket(postings.address, unread).await?;
        }
        let Some(bucket) = postings.bucket.as_ref().filter(|bucket| !bucket.unread(unread).is_empty()) else {
            return Ok(Window { last_slot: unread.far(), ids: Vec::new() });
        };
        let slots = bucket.unread(unread);
        if bucket.ids.len() <= MOST_CHECKED_AT_ONCE {
            return Ok(Window { last_slot: slots.far(), ids: bucket.ids.clone() });
        }
        let mut window = self.walk_slots(selection, slots, size).await?;
        window.ids.retain(|id| bucket.ids.binary_search(id).is_ok());
        window.last_slot = window.last_slot.clamp(slots.min, slots.max);
        Ok(window)
    }

    async fn next_bucket(&mut self, address: Address, unread: Unread) -> Result<Option<Bucket>> {
        let rows: Vec<(i64, Vec<TransactionId>)> =
            sqlx::query_as(unread.pick(next_bucket!("min", ">"), next_bucket!("max", "<")))
                .bind(bucket_of(unread.near()))
                .bind(bucket_of(unread.far()))
                .bind(address.to_string())
                .persistent(false)
                .fetch_all(self.connection())
                .await
                .coded()?;
        let Some(&(first_slot, _)) = rows.first() else { return Ok(None) };
        let mut ids: Vec<_> = rows.into_iter().flat_map(|(_, ids)| ids).collect();
        ids.sort_unstable();
        Ok(Some(Bucket { first_slot, ids }))
    }
}
