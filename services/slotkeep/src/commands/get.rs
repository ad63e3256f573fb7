//! `slotkeep get`

use clap::Args;
use slotkeep_model::{
    Code, Result, Signature, observation::Time, render::transaction_result, rpc_json::Encoding,
};
use slotkeep_store::RetentionState;

use crate::{instance::Instance, settings::values::typed, terminal::say};

#[derive(Args)]
pub struct Options {
    /// The signature, in base58
    #[arg(value_parser = typed::<Signature>)]
    signature: Signature,
    /// Changes nothing: the output is always JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(instance: &Instance, Options { signature, .. }: Options) -> Result<bool> {
    let mut reading = instance.store().await?.begin_reading().await?;
    let found = reading.find_transactions(&[signature]).await?;
    let raw = found.first().ok_or_else(|| Code::NotFound.error(format!("{signature} is not stored")))?;
    if raw.retention_state == RetentionState::Purged {
        return Err(Code::NotFound.error(format!("{signature} was purged")));
    }
    let document = reading.read_documents(&found).await?.open(raw)?;
    let block_time = reading.block_time(raw.slot).await?.map(Time::seconds);
    say(transaction_result(&document, block_time, raw.tx_index, Encoding::Base64));
    Ok(true)
}
