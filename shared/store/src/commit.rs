//! One PostgreSQL transaction, and how a bad item is kept from taking the others with it.

use slotkeep_model::{Code, Error, Fate, Result};
use sqlx::{AssertSqlSafe, PgConnection, Postgres, Transaction};

use crate::{Store, error::Coded};

/// Every statement of a commit looks rows up by key. A plan made while a table was still empty would
/// go on scanning it, so scans are ruled out. The time-out frees the locks of a worker that hangs.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config(name, setting, true)
    FROM (VALUES ('enable_seqscan', 'off'), ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off'),
                 ('enable_bitmapscan', 'off'), ('jit', 'off'), ('idle_in_transaction_session_timeout', '30s')
    ) AS settings (name, setting)";

/// Work that becomes visible together, or not at all if this is dropped.
pub struct Commit(Transaction<'static, Postgres>);

/// A write of many items that can also be done in parts.
pub trait Write: Sync {
    type Item: Sync;
    type Done: Send;

    fn write(
        &self,
        commit: &mut Commit,
        items: &[Self::Item],
    ) -> impl Future<Output = Result<Self::Done>> + Send;
}

/// What [`Commit::isolate`] wrote, part by part, and the items that it could not.
pub struct Isolated<'a, W: Write> {
    pub done: Vec<W::Done>,
    pub set_aside: Vec<(&'a W::Item, Error)>,
}

impl Store {
    pub async fn begin(&self) -> Result<Commit> {
        self.begin_with(BEGIN).await
    }

    /// For reading several things as they stood at one instant.
    pub async fn begin_reading(&self) -> Result<Commit> {
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL jit = off";
        self.begin_with(begin).await
    }

    /// Ends the commits of workers that hang in the middle of a `COPY` or of reading rows, where PostgreSQL's
    /// own time-out does not reach. Returns how many.
    pub async fn end_hung_commits(&self) -> Result<u64> {
        sqlx::query(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
             WHERE (application_name, datname, usename) = ('slotkeep', current_database(), session_user)
               AND backend_xid IS NOT NULL AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
               AND state_change < now() - interval '30 seconds'",
        )
        .execute(&self.pool)
        .await
        .coded()
        .map(|ended| ended.rows_affected())
    }

    async fn begin_with(&self, begin: &'static str) -> Result<Commit> {
        let Some(timeout) = self.read_only_timeout else {
            return self.pool.begin_with(begin).await.coded().map(Commit);
        };
        let millis = timeout.as_millis().max(1);
        let begin = format!("{begin}; SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = {millis}");
        self.pool.begin_with(AssertSqlSafe(begin)).await.coded().map(Commit)
    }
}

impl Commit {
    pub(crate) fn connection(&mut self) -> &mut PgConnection {
        &mut self.0
    }

    pub async fn finish(mut self) -> Result<()> {
        // Otherwise every pooled connection keeps buffers of the size of its largest statement and row.
        sqlx::Connection::shrink_buffers(self.connection());
        // A deferred constraint that fails here cannot be pinned on one item.
        self.0.commit().await.coded().map_err(|error| match error.fate() {
            Fate::SetAside => Code::StoreFailed.error(error.message),
            _ => error,
        })
    }

    /// Writes `items` in order. A part that is refused is undone and halved until the items at fault
    /// stand alone; those leave no trace.
    pub async fn isolate<'a, W: Write>(
        &mut self,
        writer: &W,
        items: &'a [W::Item],
    ) -> Result<Isolated<'a, W>> {
        let mut isolated = Isolated { done: Vec::new(), set_aside: Vec::new() };
        let mut parts = Vec::from_iter((!items.is_empty()).then_some(items));
        while let Some(part) = parts.pop() {
            self.run("SAVEPOINT part").await?;
            match writer.write(self, part).await {
                Ok(done) => {
                    self.run("RELEASE part").await?;
                    isolated.done.push(done);
                }
                Err(error) if error.fate() == Fate::SetAside => {
                    self.run("ROLLBACK TO part; RELEASE part").await?;
                    if let [item] = part {
                        isolated.set_aside.push((item, error));
                    } else {
                        let (first, second) = part.split_at(part.len() / 2);
                        parts.extend([second, first]);
                    }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(isolated)
    }

    pub(crate) async fn run(&mut self, sql: &'static str) -> Result<()> {
        sqlx::Executor::execute(self.connection(), sql).await.coded().map(drop)
    }
}
