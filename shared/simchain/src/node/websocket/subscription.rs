//! What each kind of WebSocket subscription matches, and what it sends.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::ledger::json::{Details, View};
use crate::node::faults::Faults;
use crate::node::filter::Filter;
use crate::node::rpc::reply::{RpcError, UNKNOWN_METHOD};
use crate::{Address, Block, Call, Method, Transaction, Update};

pub enum Subscription {
    Logs(Filter),
    Blocks(Filter, View),
    /// Helius's `transactionSubscribe`.
    Transactions(Filter, View),
    Slots,
    Roots,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum LogsFilter {
    All,
    AllWithVotes,
    Mentions([Address; 1]),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum BlockFilter {
    All,
    MentionsAccountOrProgram(Address),
}

fn mentioning(address: Address) -> Filter {
    Filter { account_include: [address].into(), ..Filter::default() }
}

impl Subscription {
    pub fn read(call: &Call, failed_includes_successes: bool) -> Result<Self, RpcError> {
        match call.method {
            Method::LogsSubscribe => Ok(Self::Logs(match call.param(0)? {
                LogsFilter::All => Filter { vote: Some(false), ..Filter::default() },
                LogsFilter::AllWithVotes => Filter::default(),
                LogsFilter::Mentions([address]) => mentioning(address),
            })),
            Method::BlockSubscribe => {
                call.refuse_processed()?;
                let filter = match call.param(0)? {
                    BlockFilter::All => Filter::default(),
                    BlockFilter::MentionsAccountOrProgram(address) => mentioning(address),
                };
                Ok(Self::Blocks(filter, call.view()?))
            }
            Method::TransactionSubscribe => {
                let mut filter: Filter = call.param(0)?;
                let is_failed_set = filter.failed.unwrap_or(false);
                filter.failed = (!is_failed_set || !failed_includes_successes).then_some(is_failed_set);
                Ok(Self::Transactions(filter, call.view()?))
            }
            Method::SlotSubscribe => Ok(Self::Slots),
            Method::RootSubscribe => Ok(Self::Roots),
            _ => Err(RpcError::new(UNKNOWN_METHOD, "")),
        }
    }

    /// The notifications for a block: the index of each one's transaction, or `None` if it is for the slot.
    pub fn plan(&self, block: &Block) -> (Update, Vec<Option<usize>>) {
        let indexes = |wanted: &dyn Fn(&Transaction) -> bool| -> Vec<_> {
            (0..block.transactions.len())
                .filter(|index| wanted(&block.transactions[*index]))
                .map(Some)
                .collect()
        };
        match self {
            Self::Logs(filter) => (
                Update::Logs,
                indexes(&|transaction| transaction.logs().is_some() && filter.matches(transaction)),
            ),
            Self::Transactions(filter, view) => {
                let supported =
                    |transaction: &_| view.unsupported_version(std::slice::from_ref(transaction)).is_none();
                (
                    Update::Transaction,
                    indexes(&|transaction| filter.matches(transaction) && supported(transaction)),
                )
            }
            Self::Blocks(filter, _) => {
                // A validator says nothing of a block in which the address does not appear.
                let notified = filter.account_include.is_empty()
                    || block.transactions.iter().any(|transaction| filter.matches(transaction));
                (Update::Block, Vec::from_iter(notified.then_some(None)))
            }
            Self::Slots | Self::Roots => (Update::Slot, vec![None]),
        }
    }

    /// A notification's method and result.
    pub fn render(&self, block: &Block, index: usize, faults: &Faults) -> (&'static str, Value) {
        let (slot, shown_index) = faults.place(block.slot, index);
        match self {
            Self::Logs(_) => {
                let transaction = faults.edited(&block.transactions[index]);
                let logs = transaction.logs().unwrap_or_default();
                let value =
                    json!({"signature": transaction.signature(), "err": transaction.failure(), "logs": logs});
                ("logsNotification", json!({"context": {"slot": slot}, "value": value}))
            }
            Self::Transactions(_, view) => {
                let transaction = faults.edited(&block.transactions[index]);
                let mut result = json!({"signature": transaction.signature(), "slot": slot, "transactionIndex": shown_index});
                if view.details == Details::Full {
                    result["transaction"] = json!(view.transaction(&transaction));
                }
                ("transactionNotification", result)
            }
            Self::Blocks(filter, view) => {
                let value = block_value(block, filter, *view, faults);
                ("blockNotification", json!({"context": {"slot": block.slot}, "value": value}))
            }
            Self::Slots => {
                let parent = block.parent_slot;
                ("slotNotification", json!({"slot": block.slot, "parent": parent, "root": parent}))
            }
            Self::Roots => ("rootNotification", json!(block.slot)),
        }
    }
}

fn block_value(block: &Block, filter: &Filter, view: View, faults: &Faults) -> Value {
    let matching = block.transactions.iter().filter(|transaction| filter.matches(transaction));
    let block = block.holding(matching.cloned().collect());
    let block = faults.alter_block(&block).unwrap_or(block);
    match view.unsupported_version(&block.transactions) {
        Some(version) => {
            json!({"slot": block.slot, "block": null, "err": {"UnsupportedTransactionVersion": version}})
        }
        None => json!({"slot": block.slot, "block": view.block(&block), "err": null}),
    }
}
