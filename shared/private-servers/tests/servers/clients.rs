//! Talks to the servers as their users would.

use async_nats::jetstream::{self, stream};
use sqlx::{Connection, PgConnection};
use url::Url;

pub async fn execute(url: &str, statement: &'static str) -> sqlx::Result<()> {
    sqlx::raw_sql(statement).execute(&mut PgConnection::connect(url).await?).await.map(drop)
}

pub async fn query(url: &str, statement: &'static str) -> sqlx::Result<String> {
    sqlx::query_scalar(statement).fetch_one(&mut PgConnection::connect(url).await?).await
}

pub async fn connect_nats(url: &str) -> Result<async_nats::Client, async_nats::ConnectError> {
    let url = Url::parse(url).unwrap();
    async_nats::ConnectOptions::with_user_and_password(url.username().into(), url.password().unwrap().into())
        .connect(format!("127.0.0.1:{}", url.port().unwrap()))
        .await
}

pub async fn store_row(url: &str) {
    execute(url, "CREATE TABLE kept AS SELECT 'row' AS value").await.unwrap();
}

pub async fn has_row(url: &str) -> bool {
    query(url, "SELECT value FROM kept").await.is_ok_and(|value| value == "row")
}

pub async fn store_message(url: &str) {
    let jetstream = jetstream::new(connect_nats(url).await.unwrap());
    jetstream.create_stream(stream::Config::from("kept")).await.unwrap();
    jetstream.publish("kept", "message".into()).await.unwrap().await.unwrap();
}

pub async fn has_message(url: &str) -> bool {
    let Ok(client) = connect_nats(url).await else { return false };
    jetstream::new(client).get_stream("kept").await.is_ok_and(|kept| kept.cached_info().state.messages == 1)
}

pub fn password(url: &str) -> String {
    Url::parse(url).unwrap().password().unwrap().to_owned()
}

pub fn port(url: &str) -> u16 {
    Url::parse(url).unwrap().port().unwrap()
}
