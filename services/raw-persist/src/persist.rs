//! Input: ingress batches. Output: one commit with their rows, their receipts and their entries in the
//! extraction queue, then a hint on the stored lane. Acknowledged after that commit.

use bytes::Bytes;
use prost::Message;
use slotkeep_bus::{Lane, Published};
use slotkeep_delivery::{Consumer, Links, unreceipted};
use slotkeep_model::{
    Code, Result,
    parcel::{BatchId, BlockFacts, Parcel},
    proto::Stored,
};
use slotkeep_runtime::{Counter, Meter, failpoint, trace};
use slotkeep_store::{Commit, DeadLetter, Queued, Schema, Tally};

use crate::writer::{Arrival, RawWriter};

#[derive(Clone)]
pub(crate) struct Persist {
    pub links: Links,
    pub meter: Meter,
}

/// What became of one batch.
#[derive(Default)]
pub(crate) struct Account {
    pub id: BatchId,
    pub blocks: Vec<BlockFacts>,
    pub tally: Tally,
    pub to_extract: Vec<i64>,
}

impl Consumer for Persist {
    type Message = (BatchId, Parcel);

    const LANE: Lane = Lane::Ingress;
    const TRANSACTIONS_PER_COMMIT: usize = 2000;

    fn decode(payload: Bytes) -> Result<Self::Message> {
        let (id, parcel) = Parcel::decode(payload)?;
        if parcel.sightings.iter().any(|sighting| sighting.outcome.is_none()) {
            return Err(Code::MessageInvalid.error("a record on the ingress subject has no outcome"));
        }
        Ok((id, parcel))
    }

    fn transactions((_, parcel): &Self::Message) -> usize {
        parcel.sightings.len()
    }

    async fn commit(&self, batches: Vec<Self::Message>) -> Result<()> {
        let store = &self.links.store;
        let slots: Vec<_> = batches
            .iter()
            .flat_map(|(_, parcel)| &parcel.sightings)
            .filter_map(|sighting| sighting.slot)
            .collect();
        store.ensure_partitions(Schema::Raw, &slots).await?;

        let mut commit = store.begin().await?;
        let (mut accounts, mut arrivals) = (Vec::new(), Vec::new());
        for (batch, (id, parcel)) in unreceipted(&mut commit, batches).await?.into_iter().enumerate() {
            accounts.push(Account {
                id,
                blocks: parcel.blocks,
                tally: Tally::default(),
                to_extract: Vec::new(),
            });
            arrivals.extend(parcel.sightings.into_iter().map(|sighting| Arrival { batch, sighting }));
        }
        let mut counts = write_arrivals(&mut commit, &arrivals, &mut accounts).await?;
        let hint = enqueue(&mut commit, &mut accounts).await?;
        // Last, because commits that share a slot wait for each other from here on.
        write_blocks(&mut commit, &mut accounts).await?;
        let receipts: Vec<_> = accounts.iter().map(|account| (account.id, account.tally)).collect();
        commit.insert_receipts(&receipts).await?;
        failpoint("ingress.before_commit")?;
        commit.finish().await?;
        failpoint("ingress.after_commit")?;

        counts.extend(receipts.iter().flat_map(|(_, tally)| counters(tally)));
        self.meter.add(counts);
        let conflicts: i64 = receipts.iter().map(|(_, tally)| tally.conflicts).sum();
        if conflicts > 0 {
            tracing::warn!(code = %Code::ContentConflict, conflicts, "sightings contradict the store; both sides are kept");
        }
        let deferred: i64 = receipts.iter().map(|(_, tally)| tally.deferred).sum();
        if deferred > 0 {
            tracing::warn!(code = %Code::ArchiveUnavailable, deferred, "sightings wait for the archive to come back");
        }
        self.announce(&hint).await;
        Ok(())
    }
}

impl Persist {
    /// A hint that is lost costs only time, as core-extract also sweeps the queue.
    async fn announce(&self, hint: &Stored) {
        if hint.queue_ids.is_empty() {
            return;
        }
        match self
            .links
            .bus
            .publish(Lane::Stored, hint.encode_to_vec().into(), trace::current_parent().as_deref())
            .await
        {
            Ok(Published::At { .. }) => {}
            Ok(Published::Full) => self.meter.count(Counter::BackpressureWaits, 1),
            Err(_) => self.meter.count(Counter::BusFailures, 1),
        }
    }
}

/// Returns the counts that no tally holds.
pub(crate) async fn write_arrivals(
    commit: &mut Commit,
    arrivals: &[Arrival],
    accounts: &mut [Account],
) -> Result<Vec<(Counter, u64)>> {
    let written = commit.isolate(&RawWriter, arrivals).await?;
    let mut counts = Vec::new();
    for part in written.done {
        counts.push((Counter::Persisted, part.verdicts.len() as u64));
        counts.push((Counter::ObservationsInserted, part.new_observations));
        counts.push((Counter::ObservationsAlreadyPresent, part.old_observations));
        for verdict in part.verdicts {
            accounts[verdict.batch].tally += verdict.tally;
            accounts[verdict.batch].to_extract.extend(verdict.to_extract);
        }
    }
    let mut dead_letters = Vec::new();
    for (Arrival { batch, sighting }, error) in written.set_aside {
        tracing::warn!(signature = %sighting.signature, code = %error.code, "set aside as a dead letter: {}", error.message);
        accounts[*batch].tally.failed += 1;
        dead_letters.push(DeadLetter::of(Lane::Ingress.into(), vec![sighting.clone()], error));
    }
    commit.insert_dead_letters(&dead_letters).await?;
    counts.push((Counter::DeadLetters, dead_letters.len() as u64));
    Ok(counts)
}

async fn enqueue(commit: &mut Commit, accounts: &mut [Account]) -> Result<Stored> {
    let queued = accounts.iter_mut().map(|account| Queued {
        batch: Some(account.id),
        transaction_ids: std::mem::take(&mut account.to_extract),
    });
    let queued: Vec<_> = queued.collect();
    let transactions: usize = queued.iter().map(|row| row.transaction_ids.len()).sum();
    Ok(Stored {
        queue_ids: commit.enqueue(&queued).await?,
        transactions: u32::try_from(transactions).unwrap_or(u32::MAX),
    })
}

async fn write_blocks(commit: &mut Commit, accounts: &mut [Account]) -> Result<()> {
    let blocks: Vec<_> = accounts.iter().flat_map(|account| &account.blocks).collect();
    for (slot, time) in commit.record_blocks(&blocks).await? {
        for account in accounts.iter_mut() {
            let gave_it =
                account.blocks.iter().any(|block| (block.slot, block.block_time) == (slot, Some(time)));
            account.tally.conflicts += i64::from(gave_it);
        }
    }
    Ok(())
}

pub(crate) fn counters(tally: &Tally) -> [(Counter, u64); 5] {
    [
        (Counter::TransactionsInserted, tally.inserted.unsigned_abs()),
        (Counter::TransactionsAlreadyPresent, tally.already_present.unsigned_abs()),
        (Counter::TransactionsEnriched, tally.enriched.unsigned_abs()),
        (Counter::TransactionsSkippedPurged, tally.purged.unsigned_abs()),
        (Counter::Conflicts, tally.conflicts.unsigned_abs()),
    ]
}
