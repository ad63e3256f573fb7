//! The console over HTTP on a loaded store: each filter for a common and a rare value, each aggregate table,
//! and the lookup of a signature. A figure is the median of several requests at the default limit.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use sqlx::AssertSqlSafe;
use tokio::time::sleep;

use crate::{bench::Bench, outcome::Outcome, rig::Rig, stopwatch::STALLED_AFTER};

const REQUESTS: usize = 7;
const LOOKUPS: usize = 101;
/// Each table, the filter that its rows lead to, and the keys of its kind in one slot.
const TABLES: [(&str, &str, &str); 4] = [
    ("programs", "program", "SELECT program_id FROM core.instructions"),
    ("mints", "entity=mint&address", "SELECT mint FROM core.balance_changes"),
    ("owners", "entity=owner&address", "SELECT owner FROM core.balance_changes"),
    ("account-keys", "entity=account_key&address", "SELECT account_key FROM core.account_keys"),
];
/// Each scope, and the column that tells which program is common in it.
const SCOPES: [(&str, &str); 4] = [
    ("", "transactions"),
    ("&scope=outer", "outer_instructions"),
    ("&scope=inner", "inner_instructions"),
    ("&scope=logs", "log_lines"),
];

struct Timer {
    client: reqwest::Client,
    address: String,
    outcome: Outcome,
}

pub async fn run(bench: &mut Bench) -> Result<Outcome> {
    let (rig, counts) = bench.loaded_store().await?;
    counts.check(&rig).await?;
    let process = rig.run("slotkeep", &["--role", "console", "--role", "core-extract"]).await?;
    let outcome = Outcome::default().with_figure("summarising after the load", summarised(&rig).await?, "s");
    rig.flush().await?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    let mut timer = Timer { client, address: process.address().await?, outcome };

    for (table, filter, keys) in TABLES {
        timer.time_table(table, filter, &rare_key(&rig, keys).await?).await?;
    }
    timer.time_plain_filters(&rig).await?;
    timer.time_lookups(&rig).await?;
    Ok(timer.outcome)
}

/// Waits until the aggregate tables have caught up, and gives the seconds that it took.
async fn summarised(rig: &Rig) -> Result<f64> {
    let (started, mut moved_at, mut before) = (Instant::now(), Instant::now(), 0);
    loop {
        match rig.count("ops.summary_marks").await? {
            0 => return Ok(started.elapsed().as_secs_f64()),
            marks if marks != before => (before, moved_at) = (marks, Instant::now()),
            _ => ensure!(moved_at.elapsed() < STALLED_AFTER, "the summaries have stalled"),
        }
        sleep(Duration::from_millis(200)).await;
    }
}

async fn text(rig: &Rig, sql: &str) -> Result<String> {
    Ok(sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&rig.database).await?)
}

/// The rarest in the oldest slot, which a search from the newest reaches last.
async fn rare_key(rig: &Rig, keys: &str) -> Result<String> {
    let oldest = format!("{keys} WHERE slot = (SELECT min(slot) FROM raw.transactions)");
    text(rig, &format!("SELECT key FROM ({oldest}) k (key) WHERE key IS NOT NULL GROUP BY key ORDER BY count(*), key LIMIT 1")).await
}

impl Timer {
    /// Asks for each of `paths`, records the median time, and gives the last answer.
    async fn time_each(&mut self, name: &str, paths: Vec<String>) -> Result<Value> {
        let (mut times, mut body) = (Vec::new(), String::new());
        for path in paths {
            let started = Instant::now();
            let response = self.client.get(format!("{}/api/{path}", self.address)).send().await?;
            let status = response.status();
            body = response.text().await?;
            times.push(started.elapsed());
            ensure!(status.is_success(), "{path}: {body}");
        }
        times.sort_unstable();
        let median = times.get(times.len() / 2).context("nothing to ask for")?.as_secs_f64() * 1000.0;
        let answer: Value = serde_json::from_str(&body)?;
        let rows =
            answer["rows"].as_array().map(|rows| format!(" ({} rows)", rows.len())).unwrap_or_default();
        self.outcome = std::mem::take(&mut self.outcome).with_figure(format!("{name}{rows}"), median, "ms");
        Ok(answer)
    }

    async fn time(&mut self, name: &str, path: &str) -> Result<Value> {
        self.time_each(name, vec![path.to_owned(); REQUESTS]).await
    }

    async fn time_filter(&mut self, name: &str, query: &str) -> Result<()> {
        self.time(&format!("transactions by {name}"), &format!("transactions?{query}")).await.map(drop)
    }

    async fn time_table(&mut self, table: &str, filter: &str, rare: &str) -> Result<()> {
        let ranking = self.time(table, table).await?;
        ensure!(ranking["outdated_spans"] == 0, "the {table} are not up to date");
        self.time(&format!("{table}, a rare one typed"), &format!("{table}?key={rare}")).await?;
        let rows = ranking["rows"].as_array().context("a table without rows")?;
        let scopes = if filter == "program" { &SCOPES[..] } else { &SCOPES[..1] };
        for (scope, column) in scopes {
            let common = rows.iter().max_by_key(|row| row[column].as_u64());
            let common = common.and_then(|row| row["key"].as_str()).context("an empty table")?;
            for (kind, key) in [("common", common), ("rare", rare)] {
                let (name, query) = (format!("{filter}{scope}, {kind}"), format!("{filter}={key}{scope}"));
                self.time_filter(&name, &query).await?;
            }
        }
        Ok(())
    }

    async fn time_plain_filters(&mut self, rig: &Rig) -> Result<()> {
        let signature = text(rig, "SELECT signature FROM raw.transactions ORDER BY slot LIMIT 1").await?;
        let slot = text(rig, "SELECT min(slot)::text FROM raw.transactions").await?;
        let time = "SELECT to_char(min(block_time) AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS\"Z\"') FROM raw.slots";
        let time = text(rig, time).await?;
        for (name, query) in [
            ("nothing", String::new()),
            ("signature, whole", format!("signature={signature}")),
            ("signature, prefix", format!("signature={}", &signature[..16])),
            ("signature fragment, common", format!("signature={}", &signature[40..42])),
            ("signature fragment, rare", format!("signature={}", &signature[40..52])),
            ("slots, all", format!("min_slot={slot}")),
            ("slots, one", format!("max_slot={slot}")),
            ("time, all", format!("since={time}")),
            ("time, one second", format!("until={time}")),
        ] {
            self.time_filter(name, &query).await?;
        }
        let states =
            ["state=core_extracted", "state=received", "state=failed", "success=true", "success=false"];
        let statuses =
            ["succeeded", "failed", "running", "not_started"].map(|status| format!("ledger_status={status}"));
        for query in states.into_iter().chain(statuses.iter().map(String::as_str)) {
            self.time_filter(query, query).await?;
        }
        Ok(())
    }

    async fn time_lookups(&mut self, rig: &Rig) -> Result<()> {
        let sample = format!("SELECT signature FROM raw.transactions ORDER BY signature LIMIT {LOOKUPS}");
        let signatures: Vec<String> =
            sqlx::query_scalar(AssertSqlSafe(sample)).fetch_all(&rig.database).await?;
        let paths = signatures.iter().map(|signature| format!("transactions/{signature}")).collect();
        let details = self.time_each("lookup by signature", paths).await?;
        ensure!(details["core"].is_object(), "a stored transaction was not found");
        Ok(())
    }
}
