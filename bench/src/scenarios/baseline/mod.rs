//! The row baseline: the plain way to do Slotkeep's job, with two commits for each transaction and one
//! prepared statement for each row. Parsing and extraction are done before the clock starts.

mod rows;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use futures::future::try_join_all;
use sqlx::{Connection, PgConnection};

use self::rows::Rows;
use crate::{bench::Bench, outcome::Outcome, rig::Rig, stopwatch::Stopwatch};

const CONNECTIONS: usize = 8;

pub async fn run(bench: &Bench) -> Result<Outcome> {
    let workload = bench.workload_up_to(bench.options.baseline_transactions)?;
    let (blocks, expected) = workload.prepare(|block| Rows::of_block(&block))?;
    let rig = Rig::start(bench.folder()).await?;
    rig.execute(include_str!("schema.sql")).await?;
    let url = rig.postgres.url();
    let connections = try_join_all((0..CONNECTIONS).map(|_| PgConnection::connect(&url))).await?;
    let waiting = Arc::new(Mutex::new(blocks.into_iter().flatten()));

    let stopwatch = Stopwatch::start(&rig, &[]).await?;
    let writers =
        connections.into_iter().map(|connection| tokio::spawn(write_all(connection, waiting.clone())));
    try_join_all(writers).await?.into_iter().collect::<Result<()>>()?;
    stopwatch.stop(&[])?.core_outcome(&expected).await
}

async fn write_all(
    mut connection: PgConnection,
    waiting: Arc<Mutex<impl Iterator<Item = Rows>>>,
) -> Result<()> {
    let next = || waiting.lock().expect("no writer panics").next();
    while let Some(rows) = next() {
        write(&mut connection, rows).await?;
    }
    Ok(())
}

async fn write(connection: &mut PgConnection, rows: Rows) -> Result<()> {
    let mut commit = connection.begin().await?;
    let id: i64 = sqlx::query_scalar(
        "INSERT INTO raw.transactions (signature, slot, content_hash, document) VALUES ($1, $2, $3, $4::jsonb)
         ON CONFLICT (signature) DO NOTHING
         RETURNING id",
    )
    .bind(rows.signature)
    .bind(rows.slot)
    .bind(rows.content_hash)
    .bind(rows.json)
    .fetch_one(&mut *commit)
    .await?;
    sqlx::query(
        "INSERT INTO raw.observations (transaction_id, provider, status) VALUES ($1, 'bench', 'inserted')",
    )
    .bind(id)
    .execute(&mut *commit)
    .await?;
    commit.commit().await?;

    let mut commit = connection.begin().await?;
    for statement in rows.core {
        statement.bind(id).execute(&mut *commit).await?;
    }
    Ok(commit.commit().await?)
}
