//! Faults: what goes wrong ([`Fault`]), and to which calls or updates ([`Scope`]).

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::{Address, Block, Hash, Keypair, Method, Signature, Transaction, Version};

/// What goes wrong. A fault has no effect where it has no meaning, and several may strike at once.
#[derive(Clone)]
pub enum Fault {
    /// A call or an update is held up.
    Delay(Duration),
    /// A call is never answered.
    Never,
    /// A call's result is null.
    Null,
    /// A call fails with this JSON-RPC code. A Yellowstone subscription fails with `Internal`.
    Error(i64),
    /// The HTTP request that carries a call fails as a whole.
    Http { status: u16, retry_after_seconds: Option<u64> },
    /// `getTransaction` and `getBlock` answer in another encoding.
    WrongEncoding,
    /// `getSignaturesForAddress` pages on past `until`.
    IgnoreUntil,
    /// `getSignaturesForAddress` leaves out what is older than `minContextSlot`.
    FilterByContextSlot,
    /// `getSignaturesForAddress` orders each slot backwards. Scoped to `every(2)`, pages disagree.
    ReverseWithinSlot,
    /// `getSignaturesForAddress` matches `before` only within the address's own history, and else gives `[]`.
    OwnCursorsOnly,
    /// `getSignaturesForAddress` returns at most this many entries. Scoped to some calls, pages are short at times.
    ClampLimit(usize),
    /// `getSignaturesForAddress` returns a page's epochs, of this many slots each, oldest first.
    ReverseEpochs(u64),
    /// The address index starts at this slot, although older blocks are served.
    IndexFrom(u64),
    /// The address index holds `address` only from `slot` on, as long-term storage leaves out reserved keys.
    IndexAddressFrom { address: Address, slot: u64 },
    /// `getSignaturesForAddress`, `getBlocks` and `getBlocksWithLimit` give `[]`.
    EmptyList,
    /// A block's `parentSlot` is off by this much, while its `previousBlockhash` is right.
    WrongParent(i64),
    /// A block is that of a fork which starts at this slot, with another hash and other valid transactions.
    ForkFrom(u64),
    /// A block lacks its first transactions, up to this many. `usize::MAX` leaves it empty.
    OmitTransactions(usize),
    /// A lone transaction, answered or streamed, is placed one slot later; `getSlot` is far too high.
    WrongSlot,
    /// A lone transaction, answered or streamed, is placed one position later.
    WrongIndex,
    /// Each transaction in an answer or an update is altered.
    Edit(Edit),
    /// An update is not sent.
    Omit,
    /// A transaction's update is followed by this many for signatures that the chain does not hold: see
    /// [`Signature::phantom`].
    Phantoms(u64),
    /// The stream breaks in place of an update.
    Break(Break),
}

#[derive(Clone)]
pub enum Edit {
    /// Another validly signed transaction takes its place.
    Substitute,
    /// The fee is one lamport higher.
    RaiseFee,
    /// Version 1 looks like version 0, as through an old relay, so that its signature fails.
    StripConfig,
    /// Logs, inner instructions and return data are missing, as on a node that does not record them.
    StripExtendedMeta,
    /// `meta` is null.
    StripMeta,
    /// `loadedAddresses` and `innerInstructions` are missing.
    StripLoadedAddresses,
    /// The message is changed after signing.
    Tamper,
    /// A log entry of this many bytes is added, to make a very large message.
    PadLogs(usize),
    PlaceholderSignature,
    /// A failure is reported as a success with empty logs.
    ClaimSuccess,
    With(Arc<dyn Fn(&mut Transaction) + Send + Sync>),
}

/// How a subscription's stream breaks. Later connections are not affected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Break {
    /// The socket closes without a goodbye.
    Disconnect,
    /// The stream ends cleanly.
    End,
    /// Yellowstone's "lagged" error. A WebSocket is just closed.
    Lagged,
    /// The socket stays open, but nothing crosses it, not even the transport's pings.
    Silence,
    /// Pings and pongs go on, but no more data comes.
    Stall,
}

/// The kinds of message on a stream, over either protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    Transaction,
    Status,
    Logs,
    Block,
    BlockMeta,
    Slot,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Topic {
    Call(Method),
    Update(Update),
}

/// One call received, or one update about to be sent.
pub(super) struct Event {
    pub topic: Topic,
    pub slot: Option<u64>,
    pub signature: Option<Signature>,
}

/// Which calls or updates a fault strikes. Counts run over the whole node, from the moment of injection.
#[derive(Clone)]
pub struct Scope {
    topics: Topics,
    slots: Option<RangeInclusive<u64>>,
    signatures: Option<HashSet<Signature>>,
    after: u64,
    every: u64,
    times: u64,
    times_each: Option<u64>,
}

#[derive(Clone, Copy)]
enum Topics {
    Calls,
    Updates,
    One(Topic),
}

impl Scope {
    fn new(topics: Topics) -> Self {
        Self { topics, slots: None, signatures: None, after: 0, every: 1, times: u64::MAX, times_each: None }
    }

    /// Every JSON-RPC call and every request to subscribe.
    pub fn calls() -> Self {
        Self::new(Topics::Calls)
    }

    pub fn call(method: Method) -> Self {
        Self::new(Topics::One(Topic::Call(method)))
    }

    /// Every message on every stream, except pings, pongs and replies.
    pub fn updates() -> Self {
        Self::new(Topics::Updates)
    }

    pub fn update(kind: Update) -> Self {
        Self::new(Topics::One(Topic::Update(kind)))
    }

    /// Only updates of these slots, and calls that ask for them or for a transaction in them.
    pub fn slots(self, slots: RangeInclusive<u64>) -> Self {
        Self { slots: Some(slots), ..self }
    }

    /// Only calls and updates that are about one of these transactions alone.
    pub fn signatures(self, signatures: impl IntoIterator<Item = Signature>) -> Self {
        Self { signatures: Some(signatures.into_iter().collect()), ..self }
    }

    /// Lets the first `count` pass.
    pub fn after(self, count: u64) -> Self {
        Self { after: count, ..self }
    }

    /// Strikes only each `count`th.
    pub fn every(self, count: u64) -> Self {
        Self { every: count, ..self }
    }

    /// Strikes at most `count` times in all.
    pub fn times(self, count: u64) -> Self {
        Self { times: count, ..self }
    }

    /// Strikes at most `count` times for any one signature or slot.
    pub fn times_each(self, count: u64) -> Self {
        Self { times_each: Some(count), ..self }
    }

    fn covers(&self, event: &Event) -> bool {
        let on_topic = match self.topics {
            Topics::Calls => matches!(event.topic, Topic::Call(_)),
            Topics::Updates => matches!(event.topic, Topic::Update(_)),
            Topics::One(topic) => topic == event.topic,
        };
        on_topic
            && self.slots.as_ref().is_none_or(|slots| event.slot.is_some_and(|slot| slots.contains(&slot)))
            && self
                .signatures
                .as_ref()
                .is_none_or(|set| event.signature.is_some_and(|one| set.contains(&one)))
    }
}

/// An injected fault, and how often it has struck.
pub(super) struct Rule {
    fault: Fault,
    scope: Scope,
    seen: u64,
    pub struck: u64,
    struck_each: HashMap<(Option<u64>, Option<Signature>), u64>,
}

impl Rule {
    pub fn new(fault: Fault, scope: Scope) -> Self {
        Self { fault, scope, seen: 0, struck: 0, struck_each: HashMap::new() }
    }

    pub fn strike(&mut self, event: &Event) -> Option<Fault> {
        let scope = &self.scope;
        if self.struck >= scope.times || !scope.covers(event) {
            return None;
        }
        self.seen += 1;
        if self.seen <= scope.after || !(self.seen - scope.after).is_multiple_of(scope.every) {
            return None;
        }
        if let Some(limit) = scope.times_each {
            let count = self.struck_each.entry((event.slot, event.signature)).or_default();
            *count += 1;
            if *count > limit {
                return None;
            }
        }
        self.struck += 1;
        Some(self.fault.clone())
    }
}

/// The faults that struck one event.
#[derive(Clone, Default)]
pub(super) struct Faults(pub Vec<Fault>);

/// Whether a fault that matches the pattern is among the [`Faults`].
macro_rules! struck {
    ($faults:expr, $pattern:pat) => {
        $faults.0.iter().any(|fault| matches!(fault, $pattern))
    };
}
pub(super) use struck;

impl Faults {
    pub async fn hold_up(&self) {
        for fault in &self.0 {
            match fault {
                Fault::Delay(delay) => tokio::time::sleep(*delay).await,
                Fault::Never => std::future::pending().await,
                _ => {}
            }
        }
    }

    pub fn error_code(&self) -> Option<i64> {
        self.0.iter().find_map(|fault| match fault {
            Fault::Error(code) => Some(*code),
            _ => None,
        })
    }

    /// The slot and index to report.
    pub fn place(&self, slot: u64, index: usize) -> (u64, usize) {
        (
            slot + u64::from(struck!(self, Fault::WrongSlot)),
            index + usize::from(struck!(self, Fault::WrongIndex)),
        )
    }

    /// The block as these faults show it, or `None` if they leave it alone.
    pub fn alter_block(&self, block: &Block) -> Option<Block> {
        use Fault::{Edit as EditEach, ForkFrom, OmitTransactions, WrongParent};
        if !struck!(self, EditEach(_) | WrongParent(_) | ForkFrom(_) | OmitTransactions(_)) {
            return None;
        }
        let mut block = block.clone();
        let hash_on_fork = |slot: u64| Hash::numbered(slot | 1 << 62);
        // Before `WrongParent`, which would hide where the fork starts.
        if let Some(first_slot) =
            self.0.iter().find_map(|fault| if let ForkFrom(slot) = fault { Some(*slot) } else { None })
        {
            block.blockhash = hash_on_fork(block.slot);
            if block.parent_slot >= first_slot {
                block.previous_blockhash = hash_on_fork(block.parent_slot);
            }
            block.transactions.iter_mut().for_each(|transaction| Edit::Substitute.apply(transaction));
        }
        for fault in &self.0 {
            match fault {
                EditEach(edit) => {
                    block.transactions.iter_mut().for_each(|transaction| edit.apply(transaction))
                }
                WrongParent(offset) => block.parent_slot = block.parent_slot.saturating_add_signed(*offset),
                OmitTransactions(count) => {
                    drop(block.transactions.drain(..block.transactions.len().min(*count)))
                }
                _ => {}
            }
        }
        Some(block)
    }

    pub fn edited<'a>(&self, transaction: &'a Transaction) -> Cow<'a, Transaction> {
        let mut transaction = Cow::Borrowed(transaction);
        for fault in &self.0 {
            if let Fault::Edit(edit) = fault {
                edit.apply(transaction.to_mut());
            }
        }
        transaction
    }
}

impl Edit {
    pub fn with(edit: impl Fn(&mut Transaction) + Send + Sync + 'static) -> Self {
        Self::With(Arc::new(edit))
    }

    pub fn apply(&self, transaction: &mut Transaction) {
        match (self, &mut transaction.meta) {
            (Self::With(edit), _) => edit(transaction),
            (Self::Substitute, _) => transaction.sign(&Keypair::numbered(u64::MAX)),
            (Self::PlaceholderSignature, _) => transaction.signatures[0] = Signature::PLACEHOLDER,
            (Self::StripConfig, _) => {
                if let Version::V1(_) = transaction.message.version {
                    transaction.message.version = Version::V0;
                }
            }
            (Self::Tamper, _) => transaction.message.recent_blockhash.0[0] ^= 1,
            (Self::StripMeta, meta) => *meta = None,
            (_, None) => {}
            (Self::StripLoadedAddresses, Some(meta)) => {
                (meta.loaded_addresses, meta.inner_instructions) = (None, None)
            }
            (Self::RaiseFee, Some(meta)) => meta.fee += 1,
            (Self::StripExtendedMeta, Some(meta)) => {
                (meta.log_messages, meta.inner_instructions, meta.return_data) = (None, None, None);
            }
            (Self::PadLogs(bytes), Some(meta)) => {
                meta.log_messages
                    .get_or_insert_default()
                    .push(format!("Program log: {}", "x".repeat(*bytes)));
            }
            (Self::ClaimSuccess, Some(meta)) => {
                if meta.err.take().is_some() {
                    meta.log_messages = Some(Vec::new());
                }
            }
        }
    }
}
