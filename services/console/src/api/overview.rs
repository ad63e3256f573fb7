//! The parts of the overview page, each at an address of its own so that each has its own pace.

use axum::{Json, extract::State};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use slotkeep_model::document::IncompleteDocuments;
use slotkeep_store::{Coverage, ProviderComparison, Totals};

use super::Answer;
use crate::reader::Reader;

#[derive(Serialize)]
pub(super) struct Holdings {
    #[serde(flatten)]
    totals: Totals,
    migrations: Box<RawValue>,
    tables: Box<RawValue>,
}

pub(super) async fn pipeline(State(reader): State<Reader>) -> Answer<Value> {
    let store = reader.store()?;
    let running = store.running_instances().await?.into_iter();
    let services: Vec<_> =
        running.map(|(process, snapshot)| json!({"process": process, "snapshot": snapshot})).collect();
    Ok(Json(json!({"network": store.identity().network.name(), "services": services})))
}

pub(super) async fn store(State(reader): State<Reader>) -> Answer<Holdings> {
    let totals = reader.store()?.totals().await?;
    let mut reading = reader.begin().await?;
    Ok(Json(Holdings {
        totals,
        migrations: reading.migrations().await?,
        tables: reading.table_sizes().await?,
    }))
}

pub(super) async fn coverage(State(reader): State<Reader>) -> Answer<Vec<Coverage>> {
    Ok(Json(reader.store()?.coverage().await?))
}

pub(super) async fn count_incomplete_documents(State(reader): State<Reader>) -> Answer<IncompleteDocuments> {
    Ok(Json(reader.store()?.count_incomplete_documents(None).await?))
}

pub(super) async fn campaigns(State(reader): State<Reader>) -> Answer<Box<RawValue>> {
    Ok(Json(reader.begin().await?.recent_campaigns().await?))
}

pub(super) async fn providers(State(reader): State<Reader>) -> Answer<ProviderComparison> {
    Ok(Json(reader.store()?.compare_providers().await?))
}
