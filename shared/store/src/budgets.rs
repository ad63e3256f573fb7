//! The rates and daily caps of the RPC endpoints, which all processes share.

use std::time::Duration;

use slotkeep_model::Result;
use uuid::Uuid;

use crate::{Store, error::Coded};

/// The limits of a process that was killed bind the others for this long.
pub const ENDPOINT_LIMIT_TTL: Duration = Duration::from_secs(20);

pub struct CallRequest<'a> {
    pub endpoint_key: &'a str,
    pub calls: u32,
    pub is_background: bool,
    /// The caller's own limits, which hold even if its declaration has expired.
    pub max_rate: Option<u32>,
    pub daily_cap: Option<u64>,
    /// Where the rate starts and stops if no process limits it.
    pub initial_rate: f64,
    pub highest_rate: u32,
    pub rate_increase: f64,
    pub max_wait: Duration,
    /// Calls booked earlier and never made.
    pub returned: u32,
}

pub struct Booking {
    /// Zero when the schedule is taken for too long; `None` when the cap is spent.
    pub calls: Option<u32>,
    pub wait: Duration,
    pub rate: f64,
}

/// An endpoint in the settings of one process.
pub struct EndpointDeclaration {
    pub code: String,
    pub key: String,
    pub max_rate: Option<u32>,
    pub daily_cap: Option<u64>,
}

#[derive(Debug, serde::Serialize, sqlx::FromRow)]
pub struct EndpointUse {
    pub endpoint_code: String,
    /// Of the endpoint, under any code.
    pub calls_today: i64,
    pub daily_cap: Option<i64>,
    /// The current calls a second, once it has been called.
    pub rate: Option<f64>,
    pub quota_spent: bool,
}

fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Takes over the count of a row that is still keyed by the code. An explicit rate is where adaptation restarts.
const DECLARE_BUDGET: &str = "
    WITH by_code AS (DELETE FROM ops.endpoint_budgets WHERE endpoint_key = $1 RETURNING day, calls_today),
    code AS (
        INSERT INTO ops.endpoint_codes (endpoint_code, endpoint_key) VALUES ($1, $2)
        ON CONFLICT (endpoint_code) DO UPDATE SET endpoint_key = excluded.endpoint_key
    )
    INSERT INTO ops.endpoint_budgets AS budget (endpoint_key, day, calls_today)
    SELECT $2, today, coalesce((SELECT calls_today FROM by_code WHERE day = today), 0)
    FROM (SELECT (now() AT TIME ZONE 'UTC')::date AS today) clock
    ON CONFLICT (endpoint_key) DO UPDATE
    SET day = excluded.day,
        calls_today = excluded.calls_today + CASE WHEN budget.day = excluded.day THEN budget.calls_today ELSE 0 END,
        rate = CASE WHEN $3::bigint IS NULL THEN budget.rate END";

const DECLARE_LIMITS: &str = "
    INSERT INTO ops.endpoint_limits AS declared (endpoint_key, process_id, max_rate, daily_cap, expires_at)
    VALUES ($1, $2, $3, $4, now() + $5 * interval '1 second')
    ON CONFLICT (endpoint_key, process_id) DO UPDATE
    SET max_rate = least(declared.max_rate, excluded.max_rate), daily_cap = least(declared.daily_cap, excluded.daily_cap)";

const WITHDRAW_LIMITS: &str =
    "DELETE FROM ops.endpoint_limits WHERE process_id = $1 OR expires_at < now() - interval '7 days'";

impl Store {
    pub async fn reserve_calls(&self, request: CallRequest<'_>) -> Result<Booking> {
        let (calls, wait_us, rate): (Option<i64>, i64, f64) =
            sqlx::query_as("SELECT * FROM ops.reserve_calls($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)")
                .bind(request.endpoint_key)
                .bind(i64::from(request.calls))
                .bind(request.is_background)
                .bind(request.max_rate.map(i64::from))
                .bind(request.daily_cap.map(bigint))
                .bind(request.initial_rate)
                .bind(i64::from(request.highest_rate))
                .bind(request.rate_increase)
                .bind(bigint(request.max_wait.as_micros()))
                .bind(i64::from(request.returned))
                .fetch_one(&self.pool)
                .await
                .coded()?;
        let calls = calls.map(|calls| u32::try_from(calls).unwrap_or(0));
        Ok(Booking { calls, wait: Duration::from_micros(wait_us.unsigned_abs()), rate })
    }

    /// Books no call for `pause`, and lowers the rate to at most `rate`.
    pub async fn throttle_endpoint(&self, endpoint_key: &str, pause: Duration, rate: f64) -> Result<()> {
        sqlx::query(
            "UPDATE ops.endpoint_budgets
             SET next_free = greatest(next_free, now() + $2 * interval '1 second'), rate = least(rate, $3)
             WHERE endpoint_key = $1",
        )
        .bind(endpoint_key)
        .bind(pause.as_secs_f64())
        .bind(rate)
        .execute(&self.pool)
        .await
        .coded()
        .map(drop)
    }

    pub async fn set_quota_spent(&self, endpoint_key: &str, is_spent: bool) -> Result<()> {
        sqlx::query("UPDATE ops.endpoint_budgets SET quota_is_spent = $2 WHERE endpoint_key = $1 AND quota_is_spent <> $2")
            .bind(endpoint_key)
            .bind(is_spent)
            .execute(&self.pool)
            .await
            .coded()
            .map(drop)
    }

    /// Replaces the endpoints of `process_id`. Their limits bind every process for [`ENDPOINT_LIMIT_TTL`].
    pub async fn declare_endpoints(&self, process_id: Uuid, endpoints: &[EndpointDeclaration]) -> Result<()> {
        let mut commit = self.begin().await?;
        // Two processes may list the same endpoints in different orders.
        commit.run("SELECT pg_advisory_xact_lock(hashtext('slotkeep.endpoints'))").await?;
        sqlx::query(WITHDRAW_LIMITS).bind(process_id).execute(commit.connection()).await.coded()?;
        for endpoint in endpoints {
            let max_rate = endpoint.max_rate.map(i64::from);
            let budget = sqlx::query(DECLARE_BUDGET).bind(&endpoint.code).bind(&endpoint.key).bind(max_rate);
            budget.execute(commit.connection()).await.coded()?;
            sqlx::query(DECLARE_LIMITS)
                .bind(&endpoint.key)
                .bind(process_id)
                .bind(max_rate)
                .bind(endpoint.daily_cap.map(bigint))
                .bind(ENDPOINT_LIMIT_TTL.as_secs_f64())
                .execute(commit.connection())
                .await
                .coded()?;
        }
        commit.finish().await
    }

    pub async fn renew_endpoint_limits(&self, process_id: Uuid) -> Result<()> {
        sqlx::query("UPDATE ops.endpoint_limits SET expires_at = now() + $2 * interval '1 second' WHERE process_id = $1")
            .bind(process_id)
            .bind(ENDPOINT_LIMIT_TTL.as_secs_f64())
            .execute(&self.pool)
            .await
            .coded()
            .map(drop)
    }

    /// One row for each code.
    pub async fn endpoint_use(&self) -> Result<Vec<EndpointUse>> {
        sqlx::query_as(
            "SELECT endpoint_code, rate, quota_is_spent AS quota_spent,
                    CASE WHEN day = (now() AT TIME ZONE 'UTC')::date THEN calls_today ELSE 0 END AS calls_today,
                    (SELECT min(daily_cap) FROM ops.endpoint_limits declared
                     WHERE declared.endpoint_key = budget.endpoint_key AND expires_at > now()) AS daily_cap
             FROM ops.endpoint_codes JOIN ops.endpoint_budgets budget USING (endpoint_key)
             ORDER BY endpoint_code",
        )
        .fetch_all(&self.pool)
        .await
        .coded()
    }
}
