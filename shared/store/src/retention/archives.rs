//! `raw.archives` and `ops.loose_files`.

use slotkeep_model::Result;
use slotkeep_packs::Location;

use crate::{Commit, Store, error::Coded};

pub type ArchiveId = i32;

#[derive(Debug)]
pub struct ArchiveFile {
    pub archive: ArchiveId,
    pub name: String,
}

impl Store {
    pub async fn archives(&self) -> Result<Vec<(ArchiveId, Location)>> {
        let rows: Vec<(ArchiveId, String)> =
            sqlx::query_as("SELECT id, location FROM raw.archives ORDER BY id")
                .fetch_all(&self.pool)
                .await
                .coded()?;
        rows.into_iter().map(|(id, location)| Ok((id, location.parse()?))).collect()
    }

    pub async fn add_archive(&self, location: &Location) -> Result<ArchiveId> {
        sqlx::query_scalar("INSERT INTO raw.archives (location) VALUES ($1) RETURNING id")
            .bind(location.to_string())
            .fetch_one(&self.pool)
            .await
            .coded()
    }

    /// Said before the file is written, so that it is removed unless a pack adopts it.
    pub async fn add_loose_file(&self, file: &ArchiveFile) -> Result<()> {
        sqlx::query("INSERT INTO ops.loose_files VALUES ($1, $2) ON CONFLICT DO NOTHING")
            .bind(file.archive)
            .bind(&file.name)
            .execute(&self.pool)
            .await
            .coded()
            .map(drop)
    }

    pub async fn has_loose_files(&self) -> Result<bool> {
        sqlx::query_scalar("SELECT EXISTS (SELECT FROM ops.loose_files)").fetch_one(&self.pool).await.coded()
    }

    pub async fn forget_loose_file(&self, file: &ArchiveFile) -> Result<()> {
        sqlx::query("DELETE FROM ops.loose_files WHERE archive_id = $1 AND file_name = $2")
            .bind(file.archive)
            .bind(&file.name)
            .execute(&self.pool)
            .await
            .coded()
            .map(drop)
    }
}

impl Commit {
    /// Read under the lease's fence, so that none is a file that a later holder is writing.
    pub async fn loose_files(&mut self, archive: ArchiveId, count: i64) -> Result<Vec<ArchiveFile>> {
        let names: Vec<String> =
            sqlx::query_scalar("SELECT file_name FROM ops.loose_files WHERE archive_id = $1 LIMIT $2")
                .bind(archive)
                .bind(count)
                .fetch_all(self.connection())
                .await
                .coded()?;
        Ok(names.into_iter().map(|name| ArchiveFile { archive, name }).collect())
    }
}
