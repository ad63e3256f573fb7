//! Taking the other side of a conflict, and knowing a side that was decided against when it comes again.

use foldhash::HashMap;
use slotkeep_model::{Code, Result, Signature, Slot, document::Document, merge::merge};
use slotkeep_store::{
    Commit, Conflict, ConflictId, Queued, RawTransaction, RetentionState, Schema, Side, Store,
};

/// What one side says of a transaction.
struct Claim {
    slot: Slot,
    tx_index: Option<u32>,
    document: Option<Document>,
}

impl Claim {
    fn of(side: &Side) -> Result<Self> {
        Ok(Self { slot: side.slot, tx_index: side.tx_index, document: side.document()? })
    }

    /// All that the two say, unless they contradict each other.
    fn join(&self, other: &Self) -> Option<Self> {
        let indexes_differ = self.tx_index.zip(other.tx_index).is_some_and(|(ours, theirs)| ours != theirs);
        (self.slot == other.slot && !indexes_differ).then_some(())?;
        let document = match (&self.document, &other.document) {
            (Some(ours), Some(theirs)) => Some(merge(ours, theirs).ok()?.document),
            (ours, theirs) => ours.as_ref().or(theirs.as_ref()).cloned(),
        };
        Some(Self { slot: self.slot, tx_index: self.tx_index.or(other.tx_index), document })
    }

    /// This side, with whatever of `loser` it does not contradict.
    fn prevail_over(self, loser: &Self) -> Self {
        if self.slot != loser.slot {
            return self;
        }
        let ours = Self { tx_index: self.tx_index.or(loser.tx_index), ..self };
        ours.join(&Self { tx_index: None, document: loser.document.clone(), ..*loser }).unwrap_or(ours)
    }
}

/// Marks the conflicts that only repeat a resolved one, perhaps with more or less detail.
pub(crate) async fn mark_settled(commit: &mut Commit, conflicts: &mut [Conflict<'_>]) -> Result<()> {
    let signatures: Vec<_> = conflicts.iter().map(|conflict| conflict.sighting.signature).collect();
    let mut resolved: HashMap<_, Vec<Side>> = HashMap::default();
    for side in commit.sides_of(&signatures, true).await? {
        resolved.entry(side.signature).or_default().push(side);
    }
    for conflict in conflicts {
        let sides = resolved.get(&Some(conflict.sighting.signature)).map_or(&[][..], Vec::as_slice);
        // A side that cannot be read settles nothing.
        conflict.is_settled = sides.iter().any(|side| repeats(conflict, side).unwrap_or(false));
    }
    Ok(())
}

fn repeats(conflict: &Conflict<'_>, side: &Side) -> Result<bool> {
    let hash = conflict.document.map(|packed| &packed.content_hash[..]);
    // A side with little detail would fit anything, so it must also be over the same thing.
    if conflict.field != side.field && hash != side.content_hash.as_deref() {
        return Ok(false);
    }
    let document = conflict.document.map(|packed| Document::unpack(&packed.body, &packed.content_hash));
    let arrived = Claim {
        slot: conflict.sighting.slot.unwrap_or(side.slot),
        tx_index: conflict.sighting.tx_index,
        document: document.transpose()?,
    };
    Ok(Claim::of(side)?.join(&arrived).is_some())
}

pub async fn find_side(commit: &mut Commit, id: ConflictId) -> Result<Side> {
    commit.side(id).await?.ok_or_else(|| Code::NotFound.error(format!("there is no conflict {id}")))
}

/// Makes the side of conflict `id` the stored one, and queues it for extraction. Open conflicts that say
/// the same are resolved with it; all their ids are returned. What it displaces gets a row of its own.
pub async fn take_side(store: &Store, id: ConflictId) -> Result<Vec<ConflictId>> {
    let mut commit = store.begin().await?;
    let side = find_side(&mut commit, id).await?;
    commit.finish().await?;
    store.ensure_partitions(Schema::Raw, &[side.slot]).await?;

    let mut commit = store.begin().await?;
    let taken = match side.signature {
        Some(signature) => {
            let raw = lock(&mut commit, signature, side.slot).await?;
            replace(&mut commit, &raw, &side).await?
        }
        None => commit.adopt_block_time(&side).await.map(|()| vec![id])?,
    };
    commit.finish().await?;
    Ok(taken)
}

async fn lock(commit: &mut Commit, signature: Signature, new_slot: Slot) -> Result<RawTransaction> {
    let found = commit.find_transactions(&[signature]).await?;
    if found.iter().any(|raw| raw.slot != new_slot) {
        commit.exclude_writers().await?;
    }
    let locked = commit.lock_transactions(&found.iter().map(|raw| raw.id).collect::<Vec<_>>()).await?;
    let kept = locked.into_iter().find(|raw| raw.retention_state != RetentionState::Purged);
    kept.ok_or_else(|| Code::NotFound.error(format!("{signature} was purged, so only --keep is possible")))
}

async fn replace(commit: &mut Commit, raw: &RawTransaction, side: &Side) -> Result<Vec<ConflictId>> {
    let old_document = commit.read_documents(std::slice::from_ref(raw)).await?.open(raw)?;
    let old_packed = old_document.pack()?;
    let stored = Claim { slot: raw.slot, tx_index: raw.tx_index, document: Some(old_document) };
    let (mut winner, mut taken) = (Claim::of(side)?.prevail_over(&stored), vec![side.id]);
    for other in commit.sides_of(&[raw.signature], false).await?.iter().filter(|other| other.id != side.id) {
        if let Some(joined) = winner.join(&Claim::of(other)?) {
            winner = joined;
            taken.push(other.id);
        }
    }
    let document = winner.document.as_ref().ok_or_else(|| {
        Code::NotFound.error("that side came without its transaction, so only --keep is possible")
    })?;

    if winner.join(&stored).is_none() {
        commit.displace(raw, &old_packed, &side.field).await?;
    }
    if winner.document != stored.document {
        commit.overwrite(raw, winner.slot, &document.pack()?).await?;
        commit.enqueue(&[Queued { batch: None, transaction_ids: vec![raw.id] }]).await?;
    }
    commit.adopt(raw, (winner.slot, winner.tx_index), &taken).await?;
    Ok(taken)
}
