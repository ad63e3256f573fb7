//! What a scenario is given: traffic, a folder of its own, and stores.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    Options,
    counts::Counts,
    outcome::Outcome,
    rig::Rig,
    scenarios::Scenario,
    workload::{Source, Workload},
};

/// `/tmp` is often in memory, where a commit would cost nothing.
const TEMPORARY_ON_DISK: &str = "/var/tmp";

pub struct Bench {
    pub options: Options,
    pub source: Source,
    root: TempDir,
    /// The running scenario's.
    folder: PathBuf,
    /// What the store that [`Self::loaded_store`] copies holds, once it is there.
    loaded: Option<Counts>,
}

impl Bench {
    pub fn new(options: Options) -> Result<Self> {
        let root = match &options.keep {
            Some(folder) => {
                fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
                let kept =
                    tempfile::Builder::new().prefix("run-").disable_cleanup(true).tempdir_in(folder)?;
                eprintln!("keeping the data in {}", kept.path().display());
                kept
            }
            None => TempDir::with_prefix_in("slotkeep-bench-", TEMPORARY_ON_DISK)?,
        };
        Ok(Self { source: Source::find()?, folder: root.path().into(), root, loaded: None, options })
    }

    pub async fn run(&mut self, name: &str, scenario: Scenario) -> Result<Outcome> {
        self.folder = self.root.path().join(name);
        fs::create_dir(&self.folder)?;
        let outcome = scenario(self).await;
        if self.options.keep.is_none() {
            fs::remove_dir_all(&self.folder)?;
        }
        outcome
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// As many transactions as the user asked for.
    pub fn workload(&self) -> Result<Workload> {
        self.workload_up_to(u32::MAX)
    }

    pub fn workload_up_to(&self, most: u32) -> Result<Workload> {
        self.source.workload(self.options.transactions.min(most))
    }

    /// New servers with a migrated store.
    pub async fn empty_store(&self) -> Result<Rig> {
        let rig = Rig::start(&self.folder).await?;
        rig.slotkeep(&["migrate"]).await?;
        Ok(rig)
    }

    /// Servers whose store holds [`Self::workload`], vacuumed and analysed. It is loaded once in a run,
    /// and each scenario gets a copy, which it may change.
    pub async fn loaded_store(&mut self) -> Result<(Rig, Counts)> {
        let original = self.root.path().join("loaded");
        let counts = match self.loaded {
            Some(counts) => counts,
            None => self.load(&original).await?,
        };
        self.loaded = Some(counts);
        let mut copy = Command::new("cp");
        copy.args(["--archive", "--reflink=auto", "--no-target-directory"]).arg(original).arg(&self.folder);
        ensure!(copy.status().await?.success(), "could not copy the loaded store");
        Ok((Rig::start(&self.folder).await?, counts))
    }

    async fn load(&self, folder: &Path) -> Result<Counts> {
        fs::create_dir_all(folder)?;
        let (files, counts) = self.workload()?.write_blocks(folder)?;
        let rig = Rig::start(folder).await?;
        rig.slotkeep(&["import", &files.path().to_string_lossy()]).await?;
        counts.check(&rig).await?;
        rig.execute("VACUUM ANALYZE").await?;
        rig.stop().await?;
        Ok(counts)
    }
}
