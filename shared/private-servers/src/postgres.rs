//! One PostgreSQL server.

use std::path::Path;

use slotkeep_model::Result;

use crate::access::Access;
use crate::cluster::Cluster;
use crate::files;
use crate::locks::Claim;
use crate::logs::POSTGRES_LOG;
use crate::process::Process;
use crate::tuning::Purpose;

pub(crate) const FOLDER: &str = "postgres";
pub(crate) const ACCESS_FILE: &str = "postgres.json";

/// A PostgreSQL on loopback that ends when it is dropped, or when this process ends.
pub struct Postgres {
    cluster: Cluster,
    access: Access,
    process: Process,
}

impl Postgres {
    /// Starts the server whose files are in `dir`, creating them if needed.
    pub async fn start(dir: &Path) -> Result<Self> {
        Self::start_for(dir, Purpose::Store).await
    }

    /// Like [`Self::start`], but with small buffers, and without syncing new files to disk.
    pub async fn start_throwaway(dir: &Path) -> Result<Self> {
        Self::start_for(dir, Purpose::Throwaway).await
    }

    async fn start_for(dir: &Path, purpose: Purpose) -> Result<Self> {
        let dir = files::ensure_folder(dir)?;
        let folder = files::ensure_folder(&dir.join(FOLDER))?;
        let claim = Claim::take(&folder).await?;
        let access_file = dir.join(ACCESS_FILE);
        // A new cluster does not know the password of the one before it.
        if !Cluster::exists_in(&folder) {
            files::remove_file(&access_file)?;
        }
        let cluster = Cluster::open(&folder, &claim, dir.join(POSTGRES_LOG), purpose).await?;
        let mut access = match Access::load(&access_file)? {
            Some(access) => access,
            None => {
                let access = Access::generate()?;
                cluster.set_password(&claim, &access).await?;
                access.save(&access_file)?;
                access
            }
        };
        access.move_if_taken(&access_file)?;
        let process = cluster.serve(&claim, access.port).await?;
        Ok(Self { cluster, access, process })
    }

    /// The URL of the database `slotkeep`, with the password of its superuser.
    pub fn url(&self) -> String {
        self.access.database_url()
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.process.is_running()
    }

    /// Ends the sessions, writes a checkpoint, and returns when the server has gone.
    pub async fn stop(&mut self) -> Result<()> {
        self.process.stop().await
    }

    /// Crashes the server with SIGKILL, and returns when its sessions have gone too.
    pub async fn kill(&mut self) -> Result<()> {
        self.process.kill().await?;
        Claim::take(self.cluster.folder()).await.map(drop)
    }

    /// Starts the server again at the same URL, stopping it first if it is running.
    pub async fn restart(&mut self) -> Result<()> {
        self.stop().await?;
        let claim = Claim::take(self.cluster.folder()).await?;
        self.process = self.cluster.serve(&claim, self.access.port).await?;
        Ok(())
    }
}
