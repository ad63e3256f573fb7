//! The rows of a page of transactions in any relation, as typed cells, for exports.

use futures::{Stream, StreamExt};
use slotkeep_model::{Code, Result};
use sqlx::{AssertSqlSafe, Row, ValueRef, postgres::PgRow};

use crate::{
    Commit, RawTransaction,
    column::{POSTGRES_EPOCH_MICROS, Sql, column},
    error::Coded,
};

/// In a list of addresses, one that is unknown because the node did not give the loaded addresses.
const UNKNOWN_ADDRESS: &str = "?";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
pub enum Relation {
    /// One row for each stored transaction, extracted or not.
    #[strum(to_string = "transactions")]
    Stored,
    #[strum(to_string = "core.transactions")]
    Transactions,
    #[strum(to_string = "core.account_keys")]
    AccountKeys,
    #[strum(to_string = "core.instructions")]
    Instructions,
    #[strum(to_string = "core.inner_instructions")]
    InnerInstructions,
    #[strum(to_string = "core.logs")]
    Logs,
    #[strum(to_string = "core.balance_changes")]
    BalanceChanges,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Flag,
    Integer,
    /// Up to 2^64-1, of either sign.
    Amount,
    /// A `numeric` of any precision and scale.
    Decimal,
    Float,
    Time,
    Text,
    Json,
    Bytes,
    Addresses,
}

#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Flag(bool),
    Integer(i64),
    Amount(i128),
    /// As PostgreSQL prints it.
    Decimal(&'a str),
    Float(f64),
    /// Microseconds since the Unix epoch; `i64::MIN` and `i64::MAX` are the infinities.
    Time(i64),
    Text(&'a str),
    Json(&'a str),
    Bytes(&'a [u8]),
    /// Separated by spaces.
    Addresses(&'a str),
}

/// The elements of a [`Cell::Addresses`].
pub fn addresses(list: &str) -> impl Iterator<Item = Option<&str>> {
    list.split_terminator(' ').map(|address| (address != UNKNOWN_ADDRESS).then_some(address))
}

pub type Column<'a> = (&'a str, Kind);

const IDENTITY: &[Column] = &[("signature", Kind::Text), ("slot", Kind::Integer)];
const TRANSACTIONS: &[Column] = &[
    ("tx_index", Kind::Integer),
    ("block_time", Kind::Time),
    ("version", Kind::Text),
    ("success", Kind::Flag),
    ("error", Kind::Json),
    ("fee", Kind::Amount),
    ("priority_fee", Kind::Amount),
    ("fee_payer", Kind::Text),
    ("compute_units", Kind::Amount),
    ("is_vote", Kind::Flag),
    ("logs_truncated", Kind::Flag),
];
const STATES: &[Column] = &[
    ("content_hash", Kind::Bytes),
    ("retention_state", Kind::Text),
    ("processing_state", Kind::Text),
    ("ledger_status", Kind::Text),
    ("processor_version", Kind::Integer),
    ("attempt_count", Kind::Integer),
    ("updated_at", Kind::Time),
];
const POSITION: &[Column] = &[("position", Kind::Integer)];
const KEY: &[Column] = &[
    ("account_key", Kind::Text),
    ("is_signer", Kind::Flag),
    ("is_writable", Kind::Flag),
    ("source", Kind::Text),
];
const NESTING: &[Column] = &[
    ("outer_position", Kind::Integer),
    ("position", Kind::Integer),
    ("parent_position", Kind::Integer),
    ("stack_height", Kind::Integer),
];
const CALL: &[Column] = &[("program_id", Kind::Text), ("accounts", Kind::Addresses), ("data", Kind::Bytes)];
const LOG_LINE: &[Column] = &[
    ("program_id", Kind::Text),
    ("outer_position", Kind::Integer),
    ("inner_position", Kind::Integer),
    ("message", Kind::Text),
];
const BALANCE_CHANGE: &[Column] = &[
    ("account_key", Kind::Text),
    ("mint", Kind::Text),
    ("owner", Kind::Text),
    ("pre_owner", Kind::Text),
    ("decimals", Kind::Integer),
    ("pre_amount", Kind::Amount),
    ("post_amount", Kind::Amount),
    ("delta", Kind::Amount),
];

/// [`Relation::Stored`] for the transaction `wanted`.
const STORED: &str = "
    SELECT t.signature, t.slot, t.tx_index, (SELECT block_time FROM raw.slots WHERE slot = t.slot),
           r.version, r.success, r.error, r.fee, r.priority_fee, r.account_keys[1] AS fee_payer, r.compute_units,
           r.is_vote, r.logs_truncated, t.content_hash, t.retention_state, t.processing_state,
           coalesce(e.status, 'not_started') AS ledger_status, e.processor_version, e.attempt_count, t.updated_at
    FROM raw.transactions t
    LEFT JOIN core.transaction_rows r ON r.slot = wanted.slot AND r.transaction_id = wanted.id
    LEFT JOIN ops.ledger_entries e ON e.transaction_id = wanted.id AND e.processor_id = (SELECT id FROM ops.core_processor)
    WHERE t.id = wanted.id";

impl Relation {
    pub fn columns(self) -> Vec<Column<'static>> {
        let groups: &[&[Column]] = match self {
            Self::Stored => &[IDENTITY, TRANSACTIONS, STATES],
            Self::Transactions => &[IDENTITY, TRANSACTIONS],
            Self::AccountKeys => &[IDENTITY, POSITION, KEY],
            Self::Instructions => &[IDENTITY, POSITION, CALL, &[("processing_state", Kind::Text)]],
            Self::InnerInstructions => &[IDENTITY, NESTING, CALL],
            Self::Logs => &[IDENTITY, POSITION, LOG_LINE],
            Self::BalanceChanges => &[IDENTITY, BALANCE_CHANGE],
        };
        groups.concat()
    }

    fn order(self) -> &'static str {
        match self {
            Self::Stored | Self::Transactions => "n",
            Self::AccountKeys | Self::Instructions | Self::Logs => "n, found.position",
            Self::InnerInstructions => "n, found.outer_position, found.position",
            Self::BalanceChanges => "n, found.account_key, found.mint NULLS FIRST",
        }
    }

    /// Made of this file's constants alone. Core is read through the views that people query.
    fn query(self) -> String {
        let source = match self {
            Self::Stored => STORED.to_owned(),
            view => format!("SELECT * FROM {view} WHERE signature = wanted.signature"),
        };
        let cells: Vec<_> = self.columns().into_iter().map(expression).collect();
        let (cells, order) = (cells.join(", "), self.order());
        format!(
            "SELECT {cells}
             FROM unnest($1, $2, $3) WITH ORDINALITY AS wanted (signature, slot, id, n)
             CROSS JOIN LATERAL ({source} OFFSET 0) found
             ORDER BY {order}"
        )
    }
}

/// Casts the column `name` of the relation `found` to the type that [`RelationRow::cell`] decodes.
pub(crate) fn expression((name, kind): Column) -> String {
    match kind {
        Kind::Integer => format!("found.{name}::bigint"),
        Kind::Amount | Kind::Decimal | Kind::Text => format!("found.{name}::text"),
        // Through text, so that the `real` 0.1 stays 0.1.
        Kind::Float => format!("found.{name}::text::float8"),
        Kind::Json => format!("to_jsonb(found.{name})::text"),
        Kind::Addresses => format!("array_to_string(found.{name}, ' ', '{UNKNOWN_ADDRESS}')"),
        Kind::Flag | Kind::Time | Kind::Bytes => format!("found.{name}"),
    }
}

/// One row of a relation, as it came from PostgreSQL.
pub struct RelationRow(pub(crate) PgRow);

impl RelationRow {
    /// The cell at `index` of [`Relation::columns`], which gives its `kind`; `None` for null.
    pub fn cell(&self, index: usize, kind: Kind) -> Result<Option<Cell<'_>>> {
        Ok(match kind {
            Kind::Flag => self.get(index)?.map(Cell::Flag),
            Kind::Integer => self.get(index)?.map(Cell::Integer),
            Kind::Amount => self.get(index)?.map(amount).transpose()?,
            Kind::Decimal => self.get(index)?.map(Cell::Decimal),
            Kind::Float => self.get(index)?.map(Cell::Float),
            Kind::Time => self.get(index)?.map(|micros: i64| match micros {
                i64::MIN => Cell::Time(i64::MIN),
                _ => Cell::Time(micros.saturating_add(POSTGRES_EPOCH_MICROS)),
            }),
            Kind::Text => self.get(index)?.map(Cell::Text),
            Kind::Json => self.get(index)?.map(Cell::Json),
            Kind::Bytes => self.get(index)?.map(Cell::Bytes),
            Kind::Addresses => self.get(index)?.map(Cell::Addresses),
        })
    }

    /// For a row of [`Relation::Stored`]: whether core does not hold its transaction.
    pub fn lacks_core_columns(&self) -> bool {
        self.0.try_get_raw("version").is_ok_and(|version| version.is_null())
    }

    /// The memory that the row holds: its values, and the driver's range for each.
    pub fn get_size_bytes(&self) -> usize {
        let get_cell_bytes = |index| self.get::<&[u8]>(index).ok().flatten().map_or(0, <[u8]>::len) + 16;
        size_of::<Self>() + (0..self.0.len()).map(get_cell_bytes).sum::<usize>()
    }

    /// The query casts by the same kinds, so the types need no check.
    fn get<'a, T: sqlx::Decode<'a, sqlx::Postgres>>(&'a self, index: usize) -> Result<Option<T>> {
        self.0.try_get_unchecked(index).coded()
    }
}

fn amount(digits: &str) -> Result<Cell<'_>> {
    digits.parse().map(Cell::Amount).map_err(|_| Code::StoreFailed.error("an amount is not a whole number"))
}

impl Commit {
    /// The rows that `of` have in `relation`: in the order of `of`, then in the order of execution.
    pub fn stream_relation_rows(
        &mut self,
        relation: Relation,
        of: &[RawTransaction],
    ) -> impl Stream<Item = Result<RelationRow>> + use<'_> {
        sqlx::query(AssertSqlSafe(relation.query()))
            .bind(column(of, |raw| Sql(raw.signature)))
            .bind(column(of, |raw| Sql(raw.slot)))
            .bind(column(of, |raw| raw.id))
            .fetch(self.connection())
            .map(|row| row.map(RelationRow).coded())
    }

    /// Those of `of` that core does not hold: not yet extracted, failed, or past core's retention.
    pub async fn absent_from_core<'a>(
        &mut self,
        of: &'a [RawTransaction],
    ) -> Result<Vec<&'a RawTransaction>> {
        let held: Vec<bool> = sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM core.transaction_rows
                            WHERE slot = wanted.slot AND transaction_id = wanted.id OFFSET 0)
             FROM unnest($1, $2) WITH ORDINALITY AS wanted (slot, id, n)
             ORDER BY n",
        )
        .bind(column(of, |raw| Sql(raw.slot)))
        .bind(column(of, |raw| raw.id))
        .fetch_all(self.connection())
        .await
        .coded()?;
        Ok(of.iter().zip(held).filter_map(|(raw, held)| (!held).then_some(raw)).collect())
    }
}
