//! Prints each transaction that Slotkeep extracts: signature, slot, attempt and hash.
//!
//! `NATS_URL=nats://127.0.0.1:4222 cargo run --example follow_extracted -- mainnet`

use async_nats::{Client, ConnectOptions, ServerAddr, jetstream::consumer::pull};
use futures::TryStreamExt;
use prost::Message;
use slotkeep_model::{Signature, proto::Extracted};

#[tokio::main]
async fn main() -> Result<(), async_nats::Error> {
    let network = std::env::args().nth(1).unwrap_or_else(|| "mainnet".into());
    let url = std::env::var("NATS_URL")
        .map_err(|_| "set NATS_URL; `slotkeep status` prints the private server's")?;
    follow(connect(&url).await?, &network, |line| println!("{line}")).await
}

pub async fn connect(url: &str) -> Result<Client, async_nats::Error> {
    let server: ServerAddr = url.parse()?;
    let options = match server.username().zip(server.password()) {
        Some((user, password)) => ConnectOptions::with_user_and_password(user.into(), password.into()),
        None => ConnectOptions::new(),
    };
    Ok(options.connect(server).await?)
}

pub async fn follow(
    nats: Client,
    network: &str,
    mut handle: impl FnMut(String),
) -> Result<(), async_nats::Error> {
    let stream = async_nats::jetstream::new(nats).get_stream(format!("slotkeep_{network}_extracted")).await?;
    // Under a durable name, the server remembers how far this consumer has come.
    let config = pull::Config { durable_name: Some("example".into()), ..Default::default() };
    let mut messages = stream.get_or_create_consumer("example", config).await?.messages().await?;
    while let Some(message) = messages.try_next().await? {
        for transaction in Extracted::decode(message.payload.clone())?.transactions {
            let signature = Signature::try_from(&transaction.signature[..])?;
            let (slot, attempt, hash) = (transaction.slot, transaction.attempt, transaction.content_hash);
            handle(format!("{signature} {slot} {attempt} {hash:x}"));
        }
        message.ack().await?;
    }
    Ok(())
}
