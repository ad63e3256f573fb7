//! The user that a server runs as when root starts it. Anybody else stays who they are.

use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use rustix::process::geteuid;
use slotkeep_model::{Code, Result};

use crate::files::cannot;

#[derive(Clone, Copy)]
pub(crate) struct Account {
    pub uid: u32,
    pub gid: u32,
}

const NOBODY: Account = Account { uid: 65_534, gid: 65_534 };

impl Account {
    /// Root works in an ordinary user's folder as that user, so that the files stay theirs.
    pub fn owning(folder: &Path) -> Result<Option<Self>> {
        let metadata = folder.metadata().map_err(cannot("inspect", folder))?;
        let owner = Self { uid: metadata.uid(), gid: metadata.gid() };
        Ok((geteuid().is_root() && owner.uid != 0).then_some(owner))
    }

    /// Like [`Self::owning`], but root first hands a folder of its own to `postgres` or `nobody`, since
    /// PostgreSQL refuses to run as root.
    pub fn unprivileged(folder: &Path) -> Result<Option<Self>> {
        let owner = Self::owning(folder)?;
        if owner.is_some() || !geteuid().is_root() {
            return Ok(owner);
        }
        let account = Self::named("postgres").unwrap_or(NOBODY);
        chown(folder, Some(account.uid), Some(account.gid)).map_err(|cause| {
            Code::RuntimeInvalid.error(format!(
                "PostgreSQL does not run as root, and {} cannot be given to another user ({cause}): run as \
                 an ordinary user, or choose another --data-dir",
                folder.display()
            ))
        })?;
        Ok(Some(account))
    }

    fn named(name: &str) -> Option<Self> {
        let users = sysinfo::Users::new_with_refreshed_list().ok()?;
        let user = users.iter().find(|user| user.name() == name)?;
        Some(Self { uid: **user.id(), gid: *user.group_id() })
    }
}
