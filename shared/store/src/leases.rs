//! `ops.leases`: one holder at a time, fenced.

use std::time::Duration;

use slotkeep_model::{Code, Result};

use crate::{Commit, Store, error::Coded};

#[derive(Clone, Debug)]
pub struct Lease {
    name: String,
    fence: i64,
}

impl Lease {
    fn held(&self, rows: u64) -> Result<()> {
        (rows > 0).ok_or_else(|| Code::LeaseLost.error(format!("{} has another holder now", self.name)))
    }
}

impl Store {
    /// Takes the lease `name` for `term`, unless somebody holds it.
    pub(crate) async fn acquire_lease(&self, name: &str, term: Duration) -> Result<Option<Lease>> {
        // Looking first, a replica that stands by takes no lock. The term starts after any wait for one.
        let fence = sqlx::query_scalar(
            "INSERT INTO ops.leases AS l (name, fence, expires_at)
             SELECT $1, 1, now() + $2 * interval '1 second'
             WHERE NOT EXISTS (SELECT FROM ops.leases WHERE name = $1 AND expires_at > now())
             ON CONFLICT (name) DO UPDATE
             SET fence = l.fence + 1, expires_at = clock_timestamp() + $2 * interval '1 second'
             WHERE l.expires_at <= now()
             RETURNING fence",
        )
        .bind(name)
        .bind(term.as_secs_f64())
        .fetch_optional(&self.pool)
        .await
        .coded()?;
        Ok(fence.map(|fence| Lease { name: name.to_owned(), fence }))
    }

    /// Makes the lease end `term` from now; a zero term releases it. It is ours until another takes it.
    pub(crate) async fn renew_lease(&self, lease: &Lease, term: Duration) -> Result<()> {
        let renewed = sqlx::query(
            "UPDATE ops.leases SET expires_at = now() + $3 * interval '1 second' WHERE name = $1 AND fence = $2",
        )
        .bind(&lease.name)
        .bind(lease.fence)
        .bind(term.as_secs_f64())
        .execute(&self.pool)
        .await
        .coded()?;
        lease.held(renewed.rows_affected())
    }
}

impl Commit {
    /// Fails unless `lease` is still ours, and keeps it so until this commit ends.
    pub async fn fence(&mut self, lease: &Lease) -> Result<()> {
        let found = sqlx::query("SELECT FROM ops.leases WHERE name = $1 AND fence = $2 FOR SHARE")
            .bind(&lease.name)
            .bind(lease.fence)
            .execute(self.connection())
            .await
            .coded()?;
        lease.held(found.rows_affected())
    }
}
