//! Files and folders that only their owner may read, and errors that name them.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use slotkeep_model::{Code, Error, Result};

use crate::account::Account;

/// Makes the error "cannot `verb` `path`".
pub(crate) fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Code::RuntimeInvalid.error(format!("cannot {verb} {}: {cause}", path.display()))
}

/// Creates the folder if it is missing, and gives its absolute path.
pub(crate) fn ensure_folder(path: &Path) -> Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(cannot("create the folder", path))?;
    path.canonicalize().map_err(cannot("resolve", path))
}

pub(crate) fn open_for_append(path: &Path) -> Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path).map_err(cannot("open", path))
}

/// Gives `None` when there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<String>> {
    unless_missing(std::fs::read_to_string(path)).map_err(cannot("read", path))
}

pub(crate) fn remove_file(path: &Path) -> Result<()> {
    unless_missing(std::fs::remove_file(path)).map(drop).map_err(cannot("remove", path))
}

pub(crate) fn remove_folder(path: &Path) -> Result<()> {
    unless_missing(std::fs::remove_dir_all(path)).map(drop).map_err(cannot("remove", path))
}

/// Replaces a file in one step, so that neither a reader nor a crash sees half of it.
pub(crate) fn replace(path: &Path, content: impl AsRef<[u8]>, owner: Option<Account>) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.with_file_name("."))?;
        file.write_all(content.as_ref())?;
        if let Some(owner) = owner {
            fchown(&file, Some(owner.uid), Some(owner.gid))?;
        }
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(cannot("write", path))
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
