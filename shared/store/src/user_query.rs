//! A `SELECT` that the user wrote, read as the typed rows of [`relations`](crate::relations).

use futures::{Stream, StreamExt};
use slotkeep_model::{Code, Error, Fate, Result};
use sqlx::{AssertSqlSafe, Column as _, Executor, PgConnection, Row, SqlSafeStr, postgres::PgColumn};

use crate::{
    Commit, Store,
    error::{Coded, classify},
    relations::{Column, Kind, Relation, RelationRow, expression},
};

/// One statement that PostgreSQL accepts as a subquery, which rules out every command but a query.
pub struct UserQuery {
    subquery: String,
    columns: Vec<(String, Kind)>,
}

impl UserQuery {
    pub fn get_columns(&self) -> Vec<Column<'_>> {
        self.columns.iter().map(|(name, kind)| (name.as_str(), *kind)).collect()
    }

    /// Columns are referred to by position, so none of the user's names is written into SQL.
    fn build_statement(&self) -> String {
        let aliases: Vec<_> = (0..self.columns.len()).map(|index| format!("c{index}")).collect();
        let cells = aliases.iter().zip(&self.columns).map(|(alias, (_, kind))| expression((alias, *kind)));
        let (cells, aliases) = (cells.collect::<Vec<_>>().join(", "), aliases.join(", "));
        format!("SELECT {cells} FROM (\n{}\n) found ({aliases})", self.subquery)
    }
}

impl Store {
    /// Has PostgreSQL parse `sql` without running it. Fails with `settings_invalid` unless it is one query
    /// whose columns have distinct names.
    pub async fn prepare_user_query(&self, sql: &str) -> Result<UserQuery> {
        let sql = sql.trim_start_matches('\u{feff}');
        // Parsed alone first: it is then one whole statement, and cannot close the parenthesis around it.
        self.parse_statement(format!("EXPLAIN (COSTS) {sql}")).await?;
        let subquery = self.find_subquery(sql).await?.to_owned();
        // One row of nulls, through the simple protocol: the driver fails to describe a prepared statement that
        // has a multirange column, as `ops.coverage` does.
        let null_row = format!(
            "SELECT * FROM (SELECT) one LEFT JOIN (SELECT * FROM (\n{subquery}\n) q LIMIT 0) found ON true"
        );
        let mut reading = self.begin_reading().await?;
        reading.run("SET TRANSACTION READ ONLY").await?;
        let null_row = sqlx::raw_sql(AssertSqlSafe(null_row)).fetch_one(reading.connection()).await;
        let null_row = null_row.map_err(classify_query_error)?;
        if null_row.is_empty() {
            return Err(refuse_query("it must be a SELECT with at least one column"));
        }
        let mut columns = Vec::new();
        for column in null_row.columns() {
            let name = column.name().to_owned();
            if columns.iter().any(|(other, _)| *other == name) {
                return Err(refuse_query(format!("two columns are named {name:?}: rename one with AS")));
            }
            columns.push((name, reading.choose_kind(column).await?));
        }
        Ok(UserQuery { subquery, columns })
    }

    /// `sql` without its terminating semicolon and the comments after that. PostgreSQL's parser decides which
    /// semicolon that is, since others may be inside strings and comments.
    async fn find_subquery<'a>(&self, mut sql: &'a str) -> Result<&'a str> {
        loop {
            match self.parse_statement(format!("SELECT FROM (\n{sql}\n) found")).await {
                Ok(()) => return Ok(sql),
                Err(error) if error.code != Code::SettingsInvalid => return Err(error),
                Err(_) => {}
            }
            let not_a_query = || refuse_query("it must be a SELECT that modifies nothing");
            sql = sql.rsplit_once(';').ok_or_else(not_a_query)?.0;
        }
    }

    /// The extended protocol, which this uses, refuses more than one statement.
    async fn parse_statement(&self, sql: String) -> Result<()> {
        let mut reading = self.begin_reading().await?;
        reading
            .connection()
            .prepare(AssertSqlSafe(sql).into_sql_str())
            .await
            .map(drop)
            .map_err(classify_query_error)
    }
}

impl Commit {
    /// A column taken unchanged from a core view is exported as in that view's own export.
    async fn choose_kind(&mut self, column: &PgColumn) -> Result<Kind> {
        let (type_name, is_array, relation, attribute): (String, bool, String, Option<String>) = sqlx::query_as(
            "SELECT typname::text, typcategory = 'A', concat(relnamespace::regnamespace, '.', relname), attname::text
             FROM pg_type
             LEFT JOIN pg_attribute ON attrelid = $2 AND attnum = $3
             LEFT JOIN pg_class ON pg_class.oid = attrelid
             WHERE pg_type.oid = $1",
        )
        .bind(column.type_info().oid())
        .bind(column.relation_id())
        .bind(column.relation_attribute_no())
        .fetch_one(self.connection())
        .await
        .coded()?;
        let core_columns = relation.parse().map(Relation::columns).unwrap_or_default();
        let core_column = core_columns.into_iter().find(|(name, _)| Some(*name) == attribute.as_deref());
        Ok(match (core_column, type_name.as_str()) {
            (Some((_, kind)), _) => kind,
            (_, "bool") => Kind::Flag,
            (_, "int2" | "int4" | "int8") => Kind::Integer,
            (_, "numeric") => Kind::Decimal,
            (_, "float4" | "float8") => Kind::Float,
            (_, "timestamptz") => Kind::Time,
            (_, "bytea") => Kind::Bytes,
            (_, "json" | "jsonb") => Kind::Json,
            _ if is_array => Kind::Json,
            _ => Kind::Text,
        })
    }
}

/// A read-only transaction that is never committed: before version 16, PostgreSQL lets one write large objects.
///
/// Its connection is outside the pool, which would read the rest of an abandoned result before reusing it.
pub struct UserQuerySession(PgConnection);

impl UserQuerySession {
    pub async fn begin(store: &Store) -> Result<Self> {
        let mut connection = store.pool.acquire().await.coded()?.detach();
        connection.execute("BEGIN READ ONLY").await.coded()?;
        Ok(Self(connection))
    }

    pub fn stream_rows(&mut self, query: &UserQuery) -> impl Stream<Item = Result<RelationRow>> + use<'_> {
        let rows = sqlx::query(AssertSqlSafe(query.build_statement())).fetch(&mut self.0);
        rows.map(|row| row.map(RelationRow).map_err(classify_query_error))
    }
}

fn refuse_query(cause: impl std::fmt::Display) -> Error {
    Code::SettingsInvalid.error(format!("--query: {cause}"))
}

/// Unless it is an outage, PostgreSQL's answer describes a mistake in the query.
fn classify_query_error(error: sqlx::Error) -> Error {
    let Some(answer) = error.as_database_error() else { return classify(error) };
    let (state, mut message) = (answer.code().unwrap_or_default().into_owned(), answer.message().to_owned());
    let classified = classify(error);
    // Class 25 is a write in the read-only transaction.
    if classified.fate() == Fate::Retry && !state.starts_with("25") {
        return classified;
    }
    // Outside class 42, what a message quotes can be stored data.
    if let Some((start, end)) = message.find('"').zip(message.rfind('"')).filter(|_| !state.starts_with("42"))
    {
        message.replace_range(start..=end, "\"…\"");
    }
    refuse_query(format!("{message} ({state})"))
}
