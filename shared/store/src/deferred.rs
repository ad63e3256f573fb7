//! `ops.deferred_sightings`: what waits for an archive to come back.

use slotkeep_model::{
    Result,
    observation::Sighting,
    parcel::{BatchId, Parcel},
};

use crate::{
    Commit,
    column::{Sql, column},
    error::Coded,
};

impl Commit {
    pub async fn defer_sightings(&mut self, sightings: &[&Sighting]) -> Result<()> {
        if sightings.is_empty() {
            return Ok(());
        }
        let payloads = column(sightings, |&sighting| {
            Parcel { sightings: vec![sighting.clone()], blocks: Vec::new() }.encode(BatchId::default())
        });
        sqlx::query("INSERT INTO ops.deferred_sightings (signature, payload) SELECT * FROM unnest($1, $2)")
            .bind(column(sightings, |sighting| Sql(sighting.signature)))
            .bind(column(&payloads, |payload| &payload[..]))
            .execute(self.connection())
            .await
            .coded()
            .map(drop)
    }

    /// Takes the oldest that nobody else has: at most `count`, ending with the one that reaches `max_bytes`.
    /// They come back if this commit does not finish.
    pub async fn take_deferred_sightings(&mut self, count: i64, max_bytes: i64) -> Result<Vec<Sighting>> {
        let payloads: Vec<Vec<u8>> = sqlx::query_scalar(
            "DELETE FROM ops.deferred_sightings
             WHERE id = ANY (ARRAY(
                 SELECT id FROM (
                     SELECT id, sum(size_bytes) OVER (ORDER BY id) - size_bytes AS preceding_bytes
                     FROM (SELECT id, octet_length(payload) AS size_bytes FROM ops.deferred_sightings
                           ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED) oldest
                 ) sized
                 WHERE preceding_bytes < $2
             ))
             RETURNING payload",
        )
        .bind(count)
        .bind(max_bytes)
        .fetch_all(self.connection())
        .await
        .coded()?;
        let mut sightings = Vec::new();
        for payload in payloads {
            sightings.extend(Parcel::decode(payload.into())?.1.sightings);
        }
        Ok(sightings)
    }
}
