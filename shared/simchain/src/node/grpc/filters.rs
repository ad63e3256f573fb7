//! Reads a subscribe request's filters, and decides which updates a block gives rise to.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};
use bytes::Bytes;
use yellowstone_grpc_proto::geyser::{
    CommitmentLevel, SlotStatus, SubscribeRequest, SubscribeRequestFilterBlocks, SubscribeRequestFilterSlots,
    SubscribeRequestFilterTransactions,
};

use crate::node::filter::Filter;
use crate::node::session::Planned;
use crate::{Address, Prepared, Update};

/// A slot's statuses in the order that it passes through them.
const STATUSES: [SlotStatus; 6] = [
    SlotStatus::SlotFirstShredReceived,
    SlotStatus::SlotCreatedBank,
    SlotStatus::SlotCompleted,
    SlotStatus::SlotProcessed,
    SlotStatus::SlotConfirmed,
    SlotStatus::SlotFinalized,
];
/// How many of those come before it is processed.
const INTERSLOT_STATUSES: usize = 3;

/// Account, entry and footer filters are accepted, but the chain has nothing for them.
#[derive(Default)]
pub struct Filters {
    commitment: SlotStatus,
    transactions: BTreeMap<String, Filter>,
    statuses: BTreeMap<String, Filter>,
    /// `None` for a filter that wants no transactions.
    blocks: BTreeMap<String, Option<Filter>>,
    block_metas: Vec<String>,
    slots: BTreeMap<String, SubscribeRequestFilterSlots>,
}

pub struct Addressed {
    /// The filters that matched.
    pub names: Vec<String>,
    pub content: Content,
}

pub enum Content {
    Transaction { index: usize, encoded: Option<Bytes> },
    Status { index: usize },
    Block { indexes: Vec<usize> },
    BlockMeta,
    Slot(SlotStatus),
}

impl Filters {
    pub fn read(request: &SubscribeRequest) -> Result<Self> {
        let commitment = match CommitmentLevel::try_from(request.commitment.unwrap_or_default())? {
            CommitmentLevel::Processed => SlotStatus::SlotProcessed,
            CommitmentLevel::Confirmed => SlotStatus::SlotConfirmed,
            CommitmentLevel::Finalized => SlotStatus::SlotFinalized,
        };
        Ok(Self {
            commitment,
            transactions: read_named(&request.transactions, transaction_filter)?,
            statuses: read_named(&request.transactions_status, transaction_filter)?,
            blocks: read_named(&request.blocks, block_filter)?,
            block_metas: read_named(&request.blocks_meta, |_| Ok(()))?.into_keys().collect(),
            slots: read_named(&request.slots, |filter| Ok(*filter))?,
        })
    }

    /// Lesser statuses come first, then transactions, block and block meta, then the remaining statuses.
    pub fn plan(&self, prepared: &Prepared, block_meta_first: bool) -> Vec<Planned<Addressed>> {
        let mut plan = Plan::default();
        for status in STATUSES {
            if status == self.commitment {
                self.plan_contents(prepared, block_meta_first, &mut plan);
            }
            plan.add(
                matching(&self.slots, |filter| self.wants_status(filter, status)),
                Content::Slot(status),
            );
        }
        plan.0
    }

    fn plan_contents(&self, prepared: &Prepared, block_meta_first: bool, plan: &mut Plan) {
        if block_meta_first {
            plan.add(self.block_metas.clone(), Content::BlockMeta);
        }
        let transactions = &prepared.block.transactions;
        let mut encoded = prepared.yellowstone().into_iter();
        for index in 0..prepared.transaction_count {
            let content = Content::Transaction { index, encoded: encoded.next() };
            if let Some(transaction) = transactions.get(index) {
                plan.add(matching(&self.transactions, |filter| filter.matches(transaction)), content);
                plan.add(
                    matching(&self.statuses, |filter| filter.matches(transaction)),
                    Content::Status { index },
                );
            } else {
                plan.add(matching(&self.transactions, |_| true), content);
            }
        }
        for (name, filter) in &self.blocks {
            let wanted =
                |index: &usize| filter.as_ref().is_some_and(|filter| filter.matches(&transactions[*index]));
            plan.add(
                vec![name.clone()],
                Content::Block { indexes: (0..transactions.len()).filter(wanted).collect() },
            );
        }
        if !block_meta_first {
            plan.add(self.block_metas.clone(), Content::BlockMeta);
        }
    }

    fn wants_status(&self, filter: &SubscribeRequestFilterSlots, status: SlotStatus) -> bool {
        if filter.filter_by_commitment() {
            return status == self.commitment;
        }
        filter.interslot_updates() || !STATUSES[..INTERSLOT_STATUSES].contains(&status)
    }
}

#[derive(Default)]
struct Plan(Vec<Planned<Addressed>>);

impl Plan {
    fn add(&mut self, names: Vec<String>, content: Content) {
        let (kind, index) = match content {
            Content::Transaction { index, .. } => (Update::Transaction, Some(index)),
            Content::Status { index } => (Update::Status, Some(index)),
            Content::Block { .. } => (Update::Block, None),
            Content::BlockMeta => (Update::BlockMeta, None),
            Content::Slot(_) => (Update::Slot, None),
        };
        if !names.is_empty() {
            self.0.push(Planned { kind, index, detail: Addressed { names, content } });
        }
    }
}

fn matching<F>(filters: &BTreeMap<String, F>, matches: impl Fn(&F) -> bool) -> Vec<String> {
    filters.iter().filter(|(_, filter)| matches(filter)).map(|(name, _)| name.clone()).collect()
}

fn read_named<F, T>(
    filters: &HashMap<String, F>,
    read: impl Fn(&F) -> Result<T>,
) -> Result<BTreeMap<String, T>> {
    filters.iter().map(|(name, filter)| Ok((name.clone(), read(filter)?))).collect()
}

fn addresses(texts: &[String]) -> Result<HashSet<Address>> {
    texts.iter().map(|text| text.parse()).collect()
}

fn transaction_filter(filter: &SubscribeRequestFilterTransactions) -> Result<Filter> {
    let plain = filter.cuckoo_account_include.is_none() && filter.token_accounts.is_none();
    ensure!(plain, "cuckoo and token account filters are not simulated");
    Ok(Filter {
        vote: filter.vote,
        failed: filter.failed,
        signature: filter.signature.as_deref().map(str::parse).transpose()?,
        account_include: addresses(&filter.account_include)?,
        account_exclude: addresses(&filter.account_exclude)?,
        account_required: addresses(&filter.account_required)?,
    })
}

fn block_filter(filter: &SubscribeRequestFilterBlocks) -> Result<Option<Filter>> {
    ensure!(filter.cuckoo_account_include.is_none(), "cuckoo filters are not simulated");
    let account_include = addresses(&filter.account_include)?;
    Ok(filter.include_transactions.unwrap_or(true).then(|| Filter { account_include, ..Filter::default() }))
}
