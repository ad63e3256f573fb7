//! Writes sightings to the raw store: new transactions in bulk, the others by meeting what is stored.

use foldhash::{HashMap, HashSet};
use slotkeep_model::{
    Code, Result, Signature,
    observation::{Outcome, Sighting},
};
use slotkeep_store::{
    Commit, Conflict, Documents, NewTransaction, Observation, ProcessingState, RawTransaction,
    RetentionState, Status, Tally, TransactionId, Write,
};

use crate::{
    meeting::{Held, Met, brings_other_document, may_change},
    resolution::mark_settled,
};

pub(crate) struct Arrival {
    /// Which of the commit's batches it came in.
    pub batch: usize,
    pub sighting: Sighting,
}

pub(crate) struct Verdict {
    pub batch: usize,
    pub tally: Tally,
    pub to_extract: Option<TransactionId>,
}

pub(crate) struct Written {
    pub verdicts: Vec<Verdict>,
    pub new_observations: u64,
    pub old_observations: u64,
}

pub(crate) struct RawWriter;

impl Write for RawWriter {
    type Item = Arrival;
    type Done = Written;

    async fn write(&self, commit: &mut Commit, arrivals: &[Arrival]) -> Result<Written> {
        let inserted = insert_new(commit, arrivals).await?;
        let others = arrivals
            .iter()
            .zip(&inserted)
            .filter(|(_, id)| id.is_none())
            .map(|(arrival, _)| &arrival.sighting);
        let (mut held, mut unread) =
            hold_stored(commit, &others.filter(|sighting| is_of_stored(sighting)).collect::<Vec<_>>())
                .await?;

        // The arrivals of a signature whose stored document is needed are merged when its batch is read.
        let mut to_merge: HashMap<_, _> = unread.iter().map(|raw| (raw.signature, Vec::new())).collect();
        let mut findings = Findings::default();
        for (arrival, inserted) in arrivals.iter().zip(inserted) {
            let signature = &arrival.sighting.signature;
            let stored = held.get_mut(signature).filter(|_| is_of_stored(&arrival.sighting));
            match (inserted, stored, to_merge.get_mut(signature)) {
                (Some(id), ..) => findings.inserted(arrival, id),
                (None, Some(_), Some(pending)) => pending.push(arrival),
                (None, Some(stored), None) => findings.met(arrival, stored, &Documents::default())?,
                (None, None, _) => findings.absent(arrival),
            }
        }
        while let Some(batch) = commit.take_document_batch(&mut unread).await? {
            let mut merged: Vec<_> =
                batch.transactions.iter().filter_map(|raw| held.remove(&raw.signature)).collect();
            for stored in &mut merged {
                for arrival in &to_merge[&stored.raw.signature] {
                    findings.met(arrival, stored, &batch.documents)?;
                }
            }
            write_changes(commit, merged).await?;
        }

        write_changes(commit, held.into_values().collect()).await?;
        findings.excuse_settled(commit).await?;
        commit.defer_sightings(&findings.deferred).await?;
        commit.insert_conflicts(&findings.conflicts).await?;
        let observations = findings.observations.len() as u64;
        let new_observations = commit.insert_observations(findings.observations).await?;
        Ok(Written {
            verdicts: findings.verdicts,
            new_observations,
            old_observations: observations - new_observations,
        })
    }
}

fn is_of_stored(sighting: &Sighting) -> bool {
    matches!(sighting.outcome, Some(Outcome::Document(_) | Outcome::AlreadyStored(_)))
}

/// Offers the first document of each signature, and returns for each arrival the id that it created.
async fn insert_new(commit: &mut Commit, arrivals: &[Arrival]) -> Result<Vec<Option<TransactionId>>> {
    let mut seen = HashSet::default();
    let offers = arrivals.iter().filter_map(|Arrival { sighting, .. }| {
        let (document, slot) = sighting.document().zip(sighting.slot)?;
        let Sighting { signature, tx_index, .. } = *sighting;
        seen.insert(signature).then_some(NewTransaction { signature, slot, tx_index, document })
    });
    let mut ids = commit.insert_transactions(offers.collect()).await?;
    let created = |Arrival { sighting, .. }: &Arrival| {
        sighting.document().and_then(|_| ids.remove(&sighting.signature))
    };
    Ok(arrivals.iter().map(created).collect())
}

/// Reads the stored side of `sightings`. Only what may change is locked, so that a plain repeat never
/// waits for an extraction. Also returns the transactions whose stored document differs from a sighting's.
async fn hold_stored(
    commit: &mut Commit,
    sightings: &[&Sighting],
) -> Result<(HashMap<Signature, Held>, Vec<RawTransaction>)> {
    let signatures: Vec<_> = sightings.iter().map(|sighting| sighting.signature).collect();
    let mut stored: HashMap<_, _> =
        commit.find_transactions(&signatures).await?.into_iter().map(|raw| (raw.signature, raw)).collect();
    let changing = sightings
        .iter()
        .filter_map(|sighting| stored.get(&sighting.signature).filter(|raw| may_change(raw, sighting)));
    let locked = commit.lock_transactions(&changing.map(|raw| raw.id).collect::<Vec<_>>()).await?;
    stored.extend(locked.into_iter().map(|raw| (raw.signature, raw)));
    let differing = sightings.iter().filter_map(|sighting| {
        stored.get(&sighting.signature).filter(|raw| brings_other_document(raw, sighting)).cloned()
    });
    let mut differing: Vec<_> = differing.collect();
    differing.sort_unstable_by_key(|raw| raw.id);
    differing.dedup_by_key(|raw| raw.id);
    Ok((stored.into_iter().map(|(signature, raw)| (signature, Held::new(raw))).collect(), differing))
}

async fn write_changes(commit: &mut Commit, held: Vec<Held>) -> Result<()> {
    let documents = held.iter().filter_map(|held| Some((&held.raw, held.new_document.as_ref()?)));
    commit.replace_documents(&documents.collect::<Vec<_>>()).await?;
    let indexes = held.iter().filter_map(|held| Some((held.raw.id, held.new_index?)));
    commit.set_indexes(&indexes.collect::<Vec<_>>()).await?;
    commit
        .insert_disagreements(&held.into_iter().flat_map(|held| held.disagreements).collect::<Vec<_>>())
        .await
}

#[derive(Default)]
struct Findings<'a> {
    verdicts: Vec<Verdict>,
    observations: Vec<Observation<'a>>,
    conflicts: Vec<Conflict<'a>>,
    deferred: Vec<&'a Sighting>,
}

impl<'a> Findings<'a> {
    /// A side that a person has decided against is kept, but counts as a repeat.
    async fn excuse_settled(&mut self, commit: &mut Commit) -> Result<()> {
        mark_settled(commit, &mut self.conflicts).await?;
        // Each conflict has one such verdict, in the same order.
        let tallies =
            self.verdicts.iter_mut().map(|verdict| &mut verdict.tally).filter(|tally| tally.conflicts > 0);
        for (tally, _) in tallies.zip(&self.conflicts).filter(|(_, conflict)| conflict.is_settled) {
            (tally.conflicts, tally.already_present) = (0, 1);
        }
        Ok(())
    }

    fn inserted(&mut self, Arrival { batch, sighting }: &'a Arrival, id: TransactionId) {
        self.observations.push(Observation {
            sighting,
            status: Status::Inserted,
            transaction_id: Some(id),
            slot: sighting.slot,
        });
        self.verdicts.push(Verdict {
            batch: *batch,
            tally: Tally { inserted: 1, ..Tally::default() },
            to_extract: Some(id),
        });
    }

    fn absent(&mut self, Arrival { batch, sighting }: &'a Arrival) {
        let status = if matches!(sighting.outcome, Some(Outcome::Failure(_))) {
            Status::Error
        } else {
            Status::Missing
        };
        self.observations.push(Observation { sighting, status, transaction_id: None, slot: sighting.slot });
        self.verdicts.push(Verdict { batch: *batch, tally: Tally::default(), to_extract: None });
    }

    fn met(
        &mut self,
        Arrival { batch, sighting }: &'a Arrival,
        held: &mut Held,
        documents: &Documents,
    ) -> Result<()> {
        let (mut tally, transaction_id) = (Tally::default(), held.raw.id);
        if held.raw.retention_state == RetentionState::Purged {
            tally.purged = 1;
            self.verdicts.push(Verdict { batch: *batch, tally, to_extract: None });
            return Ok(());
        }
        let met = match held.meet(sighting, documents) {
            // Waiting here would hold up every other transaction.
            Err(error) if error.code == Code::ArchiveUnavailable => {
                tally.deferred = 1;
                self.deferred.push(sighting);
                self.verdicts.push(Verdict { batch: *batch, tally, to_extract: None });
                return Ok(());
            }
            met => met?,
        };
        let (status, slot, count) = match met {
            Met::NothingNew => (Status::AlreadyPresent, Some(held.raw.slot), &mut tally.already_present),
            Met::Enriched => (Status::Enriched, Some(held.raw.slot), &mut tally.enriched),
            Met::Conflict { field } => {
                self.conflicts.push(Conflict {
                    transaction_id,
                    field,
                    sighting,
                    document: sighting.document(),
                    is_settled: false,
                });
                (Status::Conflict, sighting.slot, &mut tally.conflicts)
            }
        };
        *count = 1;
        self.observations.push(Observation { sighting, status, transaction_id: Some(transaction_id), slot });
        // Whoever sent this waits for its extraction too, even if an earlier batch has queued it already.
        let state =
            if held.new_document.is_some() { ProcessingState::Received } else { held.raw.processing_state };
        tally.failed = i64::from(state == ProcessingState::Failed);
        let to_extract = (state == ProcessingState::Received).then_some(transaction_id);
        self.verdicts.push(Verdict { batch: *batch, tally, to_extract });
        Ok(())
    }
}
