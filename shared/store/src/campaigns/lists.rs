//! `ops.campaign_lists`: the signatures that a request lists, until they have been looked up.

use slotkeep_model::{
    Result,
    replay::{CampaignId, SignatureList},
};

use crate::{
    Commit,
    column::{Sql, column},
    error::Coded,
};

/// About a megabyte, so that nobody holds a whole list as one value.
const SIGNATURES_PER_PART: usize = 10_000;

impl Commit {
    /// Also drops the lists that no campaign has claimed for a day.
    pub async fn save_list(&mut self, id: &CampaignId, list: &SignatureList) -> Result<()> {
        sqlx::query(
            "DELETE FROM ops.campaign_lists
             WHERE created_at < now() - interval '1 day'
               AND NOT EXISTS (SELECT FROM ops.campaigns WHERE id = campaign_id AND selecting)",
        )
        .execute(self.connection())
        .await
        .coded()?;
        let digest = list.digest();
        for (signatures, part) in list.signatures().chunks(SIGNATURES_PER_PART).zip(0i32..) {
            sqlx::query(
                "INSERT INTO ops.campaign_lists (campaign_id, digest, part, signatures) VALUES ($1, $2, $3, $4)
                 ON CONFLICT DO NOTHING",
            )
            .bind(id.as_str())
            .bind(&digest)
            .bind(part)
            .bind(column(signatures, |signature| Sql(*signature)))
            .execute(self.connection())
            .await
            .coded()?;
        }
        Ok(())
    }

    /// Whether the campaign `id` has this list, or is past needing one.
    pub async fn has_list(&mut self, id: &CampaignId, digest: &str) -> Result<bool> {
        sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM ops.campaign_lists WHERE campaign_id = $1 AND digest = $2)
                 OR EXISTS (SELECT FROM ops.campaigns WHERE id = $1)",
        )
        .bind(id.as_str())
        .bind(digest)
        .fetch_one(self.connection())
        .await
        .coded()
    }

    /// Notes in the locked campaign which of its list's signatures are not stored.
    pub(super) async fn note_missing(&mut self, id: &CampaignId, digest: &str) -> Result<()> {
        sqlx::query(
            "WITH absent AS (
                 SELECT listed
                 FROM ops.campaign_lists, unnest(signatures) AS listed
                 WHERE campaign_id = $1 AND digest = $2
                   AND NOT EXISTS (SELECT FROM raw.transactions WHERE signature = listed)
             )
             UPDATE ops.campaigns
             SET missing = (SELECT count(*) FROM absent),
                 missing_signatures = ARRAY(SELECT listed FROM absent ORDER BY listed LIMIT 1000)
             WHERE id = $1",
        )
        .bind(id.as_str())
        .bind(digest)
        .execute(self.connection())
        .await
        .coded()
        .map(drop)
    }

    pub(super) async fn drop_list(&mut self, id: &CampaignId, digest: &str) -> Result<()> {
        let delete = sqlx::query("DELETE FROM ops.campaign_lists WHERE campaign_id = $1 AND digest = $2");
        delete.bind(id.as_str()).bind(digest).execute(self.connection()).await.coded().map(drop)
    }
}
