//! How the live sources compare, from the observations of the newest slots.

use serde::{Deserialize, Serialize};
use slotkeep_model::Result;
use sqlx::types::Json;

use crate::{Store, error::Coded};

/// The window is the whole slots within this many of the newest observations.
const WINDOW_OBSERVATIONS: i64 = 20_000;
/// A transaction first seen more recently is left out, since the slower sources may yet deliver it.
const SETTLING_SECONDS: i32 = 5;

#[derive(Debug, Serialize, Deserialize)]
pub struct ProviderComparison {
    /// Those in the window that any live source saw.
    pub transactions: u64,
    pub min_slot: Option<u64>,
    pub max_slot: Option<u64>,
    pub sources: Vec<SourceStanding>,
    pub endpoints: Vec<EndpointMisses>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SourceStanding {
    pub source: String,
    pub provider: String,
    pub seen: u64,
    /// A tie counts for each source in it.
    pub seen_first: u64,
    /// Transactions that another source saw, and this one did not.
    pub missed: u64,
    /// Behind whichever source was first, over all that this one saw.
    pub delay_p50_ms: f64,
    pub delay_p90_ms: f64,
    pub delay_p99_ms: f64,
}

/// An RPC endpoint's fruitless answers to the hydration of live signals.
#[derive(Debug, Serialize, Deserialize)]
pub struct EndpointMisses {
    pub endpoint: String,
    pub not_found: u64,
    pub errors: u64,
}

/// A hydrated signal keeps the time at which it was received, and counts for the source that signalled it.
const COMPARISON: &str = r"
    WITH newest AS MATERIALIZED (
        SELECT slot, transaction_id, provenance_id, received_at FROM raw.matched_observations
        ORDER BY slot DESC FETCH FIRST $1 ROWS WITH TIES
    ),
    live AS MATERIALIZED (
        SELECT id, regexp_replace(endpoint_code, '^[yw]s\.(.*):http\..*$', '\1') AS source,
               regexp_replace(provider, '^[yw]s\.(.*):http\..*$', '\1') AS provider,
               regexp_replace(endpoint_code, '^.*:http\.', '') AS answered_by
        FROM raw.provenances WHERE origin = 'live'
    ),
    sighting AS MATERIALIZED (
        SELECT *, extract(epoch FROM received_at - first_at)::float8 * 1000 AS delay_ms
        FROM (
            SELECT transaction_id, source, min(slot) AS slot, min(provider) AS provider,
                   min(received_at) AS received_at,
                   min(min(received_at)) OVER (PARTITION BY transaction_id) AS first_at
            FROM newest JOIN live ON live.id = newest.provenance_id
            GROUP BY transaction_id, source
        ) earliest
        WHERE first_at <= now() - $2 * interval '1 second'
    ),
    whole AS (
        SELECT count(DISTINCT transaction_id) AS transactions, min(slot) AS min_slot, max(slot) AS max_slot
        FROM sighting
    )
    SELECT to_json(comparison) FROM (
        SELECT whole.*,
               ARRAY(SELECT to_json(line) FROM (
                   SELECT source, min(provider) AS provider, count(*) AS seen,
                          count(*) FILTER (WHERE received_at = first_at) AS seen_first,
                          whole.transactions - count(*) AS missed,
                          percentile_disc(0.5) WITHIN GROUP (ORDER BY delay_ms) AS delay_p50_ms,
                          percentile_disc(0.9) WITHIN GROUP (ORDER BY delay_ms) AS delay_p90_ms,
                          percentile_disc(0.99) WITHIN GROUP (ORDER BY delay_ms) AS delay_p99_ms
                   FROM sighting GROUP BY source ORDER BY seen_first DESC, source
               ) line) AS sources,
               ARRAY(SELECT to_json(line) FROM (
                   SELECT answered_by AS endpoint,
                          count(*) FILTER (WHERE status = 'missing') AS not_found,
                          count(*) FILTER (WHERE status = 'error') AS errors
                   FROM raw.unmatched_observations o JOIN live ON live.id = o.provenance_id
                   WHERE o.slot BETWEEN whole.min_slot AND whole.max_slot AND status <> 'conflict'
                   GROUP BY 1 ORDER BY 1
               ) line) AS endpoints
        FROM whole
    ) comparison";

impl Store {
    pub async fn compare_providers(&self) -> Result<ProviderComparison> {
        let mut reading = self.begin_reading().await?;
        reading.run("SET LOCAL enable_seqscan = off; SET LOCAL enable_nestloop = off; SET LOCAL work_mem = '16MB'").await?;
        let query = sqlx::query_scalar(COMPARISON).bind(WINDOW_OBSERVATIONS).bind(SETTLING_SECONDS);
        let Json(comparison) = query.persistent(false).fetch_one(reading.connection()).await.coded()?;
        reading.finish().await?;
        Ok(comparison)
    }
}
