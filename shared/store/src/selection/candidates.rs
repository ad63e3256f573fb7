//! The index that drives a scan. It may yield too much, never too little.
//!
//! Statements here are planned anew each time, for the table's present size and the values given.

use slotkeep_model::{Address, Result, Scope, Signature};

use super::{LedgerStatus, Selection, addresses::Postings, scan::Unread};
use crate::{Commit, ProcessingState, TransactionId, column::Sql, error::Coded};

/// A filter with no index by slot is searched for in one pass if it has no more matches than this.
/// With more, walking the slots soon fills a page.
const MOST_LISTED: usize = 10_000;
/// One signature in forty holds any two characters.
const COMMON_FRAGMENT_CHARS: usize = 2;
/// This much of a stored signature's start is not looked for inside the others, which takes a full scan.
/// Among a million of them, the odds that one has it are under one in a million.
const TELLING_PREFIX_CHARS: usize = 8;

/// Every candidate from the near end of what is unread up to `last_slot`, and perhaps others.
pub(super) struct Window {
    pub last_slot: i64,
    pub ids: Vec<TransactionId>,
}

pub(super) enum Driver {
    Slots,
    Index(&'static Walk, Option<Address>),
    Postings(Postings),
    /// Every candidate, by slot.
    Listed(Vec<(i64, TransactionId)>),
}

/// The next entries of an index, to the end of a slot: the lowest and highest slot, and the ids.
pub(super) struct Walk {
    ascending: &'static str,
    descending: &'static str,
}

type Walked = (Option<i64>, Option<i64>, Option<Vec<TransactionId>>);

/// Only the index on (column, slot) can serve the row comparison, which leaves the planner no other choice.
macro_rules! walk_index {
    ($table:literal, $column:literal) => {
        walk_index!($table, $column, "$3", "true")
    };
    ($table:literal, $column:literal, $value:literal, $predicate:literal) => {
        Walk {
            ascending: walk_index!($table, $column, $value, $predicate, ">=", "<=", "ASC"),
            descending: walk_index!($table, $column, $value, $predicate, "<=", ">=", "DESC"),
        }
    };
    ($table:literal, $column:literal, $value:literal, $predicate:literal, $from:literal, $to:literal, $order:literal) => {
        concat!(
            "SELECT min(slot), max(slot), array_agg(transaction_id)",
            concat!(" FROM (SELECT slot, transaction_id FROM ", $table),
            concat!(" WHERE (", $column, ", slot) ", $from, " (", $value, ", $1)"),
            concat!(" AND ", $column, $to, $value, " AND ", $predicate),
            concat!(" ORDER BY ", $column, " ", $order, ", slot ", $order),
            " FETCH FIRST $2 ROWS WITH TIES) entries"
        )
    };
}

const FAILED_ON_CHAIN: Walk = walk_index!("core.transaction_rows", "success", "false", "NOT success");
const OUTER: Walk = walk_index!("core.instruction_rows", "program_id");
const INNER: Walk = walk_index!("core.inner_instruction_rows", "program_id");
const MINT: Walk = walk_index!("core.balance_rows", "mint");
const OWNER: Walk = walk_index!("core.balance_rows", "owner");

macro_rules! walk_slots {
    ($from:literal, $order:literal) => {
        concat!(
            "SELECT min(slot), max(slot),
                    array_agg(id) FILTER (WHERE ($3::text IS NULL OR strpos(signature, $3) > 0)
                                            AND ($4::text IS NULL OR processing_state = $4))
             FROM (SELECT slot, id, signature, processing_state FROM raw.transactions WHERE slot ",
            concat!($from, " $1 ORDER BY slot ", $order),
            " FETCH FIRST $2 ROWS WITH TIES) entries"
        )
    };
}

impl Window {
    fn walked((min, max, ids): Walked, unread: Unread) -> Self {
        Self { last_slot: unread.pick(max, min).unwrap_or(unread.far()), ids: ids.unwrap_or_default() }
    }

    fn listed(listed: &[(i64, TransactionId)], unread: Unread, size: usize) -> Self {
        let within = |slots: Unread| {
            let start = listed.partition_point(|(slot, _)| *slot < slots.min);
            &listed[start..listed.partition_point(|(slot, _)| *slot <= slots.max)]
        };
        let left = within(unread);
        let edge = unread.pick(left.get(size), left.iter().nth_back(size));
        let last_slot = edge.map_or(unread.far(), |(slot, _)| *slot);
        Self { last_slot, ids: within(unread.up_to(last_slot)).iter().map(|(_, id)| *id).collect() }
    }
}

impl Selection {
    /// The ledger entry commits with the move out of `received`, so only that state can lack one.
    fn implied_state(&self) -> Option<&'static str> {
        let not_started = self.ledger_status == Some(LedgerStatus::NotStarted);
        self.state.or(not_started.then_some(ProcessingState::Received)).map(<&str>::from)
    }

    /// The indexes that together yield every match, if any apply. An owner or a key is nearly always rarer than
    /// a mint, and a mint than a program.
    fn choose_indexes(&self) -> Vec<Driver> {
        let by_program = |program: &Address| match self.scope {
            Scope::Outer => Driver::Index(&OUTER, Some(*program)),
            Scope::Inner => Driver::Index(&INNER, Some(*program)),
            Scope::Any | Scope::Logs => Driver::Postings(Postings::new(*program)),
        };
        match (self.owner, self.account_key, self.mint) {
            (Some(owner), ..) => vec![Driver::Index(&OWNER, Some(owner))],
            (None, Some(key), _) => vec![Driver::Postings(Postings::new(key))],
            (None, None, Some(mint)) => vec![Driver::Index(&MINT, Some(mint))],
            _ if self.programs.is_empty() && self.success == Some(false) => {
                vec![Driver::Index(&FAILED_ON_CHAIN, None)]
            }
            _ => self.programs.iter().map(by_program).collect(),
        }
    }
}

fn row_count(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

impl Commit {
    /// Narrows `unread` to the slots whose block times are wanted.
    pub(super) async fn within_times(&mut self, selection: &Selection, unread: Unread) -> Result<Unread> {
        if selection.since.or(selection.until).is_none() {
            return Ok(unread);
        }
        let (min, max): (Option<i64>, Option<i64>) = sqlx::query_as(
            "SELECT min(slot), max(slot)
             FROM (SELECT slot FROM raw.slots
                   WHERE block_time BETWEEN coalesce($1, '-infinity') AND coalesce($2, 'infinity')
                   OFFSET 0) timely",
        )
        .bind(selection.since.map(Sql))
        .bind(selection.until.map(Sql))
        .persistent(false)
        .fetch_one(self.connection())
        .await
        .coded()?;
        Ok(unread.within(min.unwrap_or(1), max.unwrap_or(0)))
    }

    /// At least one; together they yield every match.
    pub(super) async fn choose_drivers(
        &mut self,
        selection: &Selection,
        unread: Unread,
    ) -> Result<Vec<Driver>> {
        let fragment = selection.signature_fragment.as_deref();
        if let Some(prefix) = fragment.filter(|text| text.len() >= TELLING_PREFIX_CHARS) {
            let found = self.list_by_prefix(prefix).await?;
            let is_settled = !found.is_empty() || prefix.parse::<Signature>().is_ok();
            if let Some(driver) = short_list(found).filter(|_| is_settled) {
                return Ok(vec![driver]);
            }
        }
        if let Some(status @ (LedgerStatus::Failed | LedgerStatus::Running)) = selection.ledger_status
            && let Some(driver) = short_list(self.list_by_ledger(status).await?)
        {
            return Ok(vec![driver]);
        }
        let indexes = selection.choose_indexes();
        if !indexes.is_empty() {
            return Ok(indexes);
        }
        if (fragment.is_some_and(|text| text.len() > COMMON_FRAGMENT_CHARS)
            || selection.implied_state().is_some())
            && let Some(driver) = short_list(self.list_by_raw_columns(selection, unread).await?)
        {
            return Ok(vec![driver]);
        }
        Ok(vec![Driver::Slots])
    }

    pub(super) async fn driver_outside_core(&mut self, unread: Unread) -> Result<Driver> {
        let absent = sqlx::query_as(
            "SELECT slot, id FROM raw.transactions t
             WHERE slot BETWEEN $1 AND $2
               AND NOT EXISTS (SELECT FROM core.transaction_rows
                               WHERE slot = t.slot AND transaction_id = t.id AND slot BETWEEN $1 AND $2)
             LIMIT $3 + 1",
        )
        .bind(unread.min)
        .bind(unread.max)
        .bind(row_count(MOST_LISTED))
        .persistent(false)
        .fetch_all(self.connection())
        .await
        .coded()?;
        Ok(short_list(absent).unwrap_or(Driver::Slots))
    }

    async fn list_by_prefix(&mut self, prefix: &str) -> Result<Vec<(i64, TransactionId)>> {
        // `~` sorts after every base58 digit.
        sqlx::query_as(
            "SELECT slot, id FROM raw.transactions WHERE signature >= $1 AND signature < $1 || '~'
             ORDER BY signature LIMIT $2 + 1",
        )
        .bind(prefix)
        .bind(row_count(MOST_LISTED))
        .persistent(false)
        .fetch_all(self.connection())
        .await
        .coded()
    }

    async fn list_by_ledger(&mut self, status: LedgerStatus) -> Result<Vec<(i64, TransactionId)>> {
        sqlx::query_as(
            "SELECT t.slot, t.id
             FROM (SELECT transaction_id FROM ops.ledger_entries WHERE status = $1 LIMIT $2 + 1) e
             CROSS JOIN LATERAL (SELECT slot, id FROM raw.transactions WHERE id = e.transaction_id OFFSET 0) t",
        )
        .bind(<&str>::from(status))
        .bind(row_count(MOST_LISTED))
        .persistent(false)
        .fetch_all(self.connection())
        .await
        .coded()
    }

    /// The planner takes `BETWEEN` to pass few rows, as it does, and so scans in parallel.
    async fn list_by_raw_columns(
        &mut self,
        selection: &Selection,
        unread: Unread,
    ) -> Result<Vec<(i64, TransactionId)>> {
        sqlx::query_as(
            "SELECT slot, id FROM raw.transactions
             WHERE slot BETWEEN $1 AND $2
               AND ($3::text IS NULL OR strpos(signature, $3) BETWEEN 1 AND 88)
               AND ($4::text IS NULL OR processing_state = $4)
             LIMIT $5 + 1",
        )
        .bind(unread.min)
        .bind(unread.max)
        .bind(&selection.signature_fragment)
        .bind(selection.implied_state())
        .bind(row_count(MOST_LISTED))
        .persistent(false)
        .fetch_all(self.connection())
        .await
        .coded()
    }

    /// About `size` candidates from the near end of `unread`.
    pub(super) async fn candidates(
        &mut self,
        driver: &mut Driver,
        selection: &Selection,
        unread: Unread,
        size: usize,
    ) -> Result<Window> {
        match driver {
            Driver::Slots => self.walk_slots(selection, unread, size).await,
            Driver::Index(walk, address) => self.walk_index(walk, *address, unread, size).await,
            Driver::Postings(postings) => self.walk_postings(postings, selection, unread, size).await,
            Driver::Listed(listed) => Ok(Window::listed(listed, unread, size)),
        }
    }

    pub(super) async fn walk_slots(
        &mut self,
        selection: &Selection,
        unread: Unread,
        size: usize,
    ) -> Result<Window> {
        let walk = sqlx::query_as(unread.pick(walk_slots!(">=", "ASC"), walk_slots!("<=", "DESC")))
            .bind(unread.near())
            .bind(row_count(size))
            .bind(&selection.signature_fragment)
            .bind(selection.implied_state())
            .persistent(false);
        Ok(Window::walked(walk.fetch_one(self.connection()).await.coded()?, unread))
    }

    async fn walk_index(
        &mut self,
        walk: &Walk,
        address: Option<Address>,
        unread: Unread,
        size: usize,
    ) -> Result<Window> {
        let walk = sqlx::query_as(unread.pick(walk.ascending, walk.descending))
            .bind(unread.near())
            .bind(row_count(size))
            .bind(address.as_ref().map(Address::to_string))
            .persistent(false);
        Ok(Window::walked(walk.fetch_one(self.connection()).await.coded()?, unread))
    }
}

fn short_list(mut listed: Vec<(i64, TransactionId)>) -> Option<Driver> {
    listed.sort_unstable();
    (listed.len() <= MOST_LISTED).then_some(Driver::Listed(listed))
}
