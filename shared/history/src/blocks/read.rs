//! Reads one endpoint's `getBlock` result. No I/O.

use std::{collections::HashSet, sync::Arc};

use slotkeep_model::{
    Code, Error, Filter, Result, Signature, Slot,
    block::BlockFacts,
    evidence::Link,
    observation::{Sighting, Time, Witness},
    rpc_json,
    signing::verify_signatures,
};

/// Documents that are held unpacked at once: one batch of signature checks.
const CHUNK_SIZE: usize = 128;
const MAX_CHUNK_BYTES: usize = 4 << 20;

/// One endpoint's version of a block.
pub(crate) struct BlockVersion {
    pub facts: BlockFacts,
    pub link: Link,
    /// Of every transaction that could be read, matching or not, in order. Empty for a bare header.
    pub signatures: Vec<Signature>,
    /// Of the valid transactions that match a filter.
    pub observations: Vec<Sighting>,
    /// Those of `observations` that match only because their loaded addresses are unknown.
    pub uncertain: HashSet<Signature>,
    /// The first transaction that could not be read, or whose signature does not verify.
    pub error: Option<Error>,
    pub json_bytes: usize,
}

impl BlockVersion {
    fn new(facts: BlockFacts, json_bytes: usize) -> Result<Self> {
        let link = Link::from_facts(&facts)
            .ok_or_else(|| Code::ReplyInvalid.error("the block has no blockhash or no previousBlockhash"))?;
        Ok(Self {
            facts,
            link,
            signatures: Vec::new(),
            observations: Vec::new(),
            uncertain: HashSet::new(),
            error: None,
            json_bytes,
        })
    }

    /// Reads a result whose `transactionDetails` is `signatures` or `none`.
    pub fn read_outline(json: &str, slot: Slot) -> Result<Self> {
        let block = rpc_json::parse_block(json, slot)?;
        let version = Self::new(block.facts, 0)?;
        Ok(Self { signatures: block.signatures.unwrap_or_default(), ..version })
    }

    pub fn get_packed_bytes(&self) -> usize {
        let get_bytes = |observation: &Sighting| {
            size_of::<Sighting>() + observation.document().map_or(0, |document| document.body.len())
        };
        self.observations.iter().map(get_bytes).sum()
    }
}

pub(super) struct FullBlockReader {
    pub filters: Vec<Arc<Filter>>,
    pub witness: Arc<Witness>,
    pub received_at: Time,
    pub verifies_signatures: bool,
}

impl FullBlockReader {
    /// Transactions that match no filter are verified too, since an altered one may have lost a filter's address.
    pub fn read_block(&self, json: &str, slot: Slot) -> Result<BlockVersion> {
        let (facts, transactions) = rpc_json::read_block_answer(json, slot)?;
        let (mut version, mut transactions) =
            (BlockVersion::new(facts, json.len())?, transactions.peekable());
        while transactions.peek().is_some() {
            let (mut chunk, mut chunk_bytes) = (Vec::with_capacity(CHUNK_SIZE), 0);
            while chunk.len() < CHUNK_SIZE
                && chunk_bytes < MAX_CHUNK_BYTES
                && let Some(transaction) = transactions.next()
            {
                match transaction {
                    Ok((parsed, payload)) => {
                        chunk_bytes += payload.size_bytes as usize;
                        chunk.push((parsed, payload));
                    }
                    Err(error) => drop(version.error.get_or_insert(error)),
                }
            }
            let documents: Vec<_> = chunk.iter().map(|(parsed, _)| &parsed.document).collect();
            let verified = if self.verifies_signatures {
                verify_signatures(&documents)
            } else {
                vec![true; chunk.len()]
            };
            for ((parsed, payload), is_verified) in chunk.iter().zip(verified) {
                let signature = parsed.document.signature();
                version.signatures.push(signature);
                if !is_verified {
                    let message = format!("the signature of transaction {signature} does not verify");
                    version.error.get_or_insert(Code::SignatureMismatch.error(message));
                } else if self.filters.iter().any(|filter| filter.matches(&parsed.document)) {
                    let is_certain =
                        |filter: &Arc<Filter>| filter.check_match(&parsed.document) == Some(true);
                    if !parsed.document.is_complete() && !self.filters.iter().any(is_certain) {
                        version.uncertain.insert(signature);
                    }
                    let observation = parsed.sighting(self.witness.clone(), *payload, self.received_at);
                    match observation.with_document(&parsed.document) {
                        Ok(observation) => version.observations.push(observation),
                        Err(error) => drop(version.error.get_or_insert(error)),
                    }
                }
            }
        }
        Ok(version)
    }
}
