//! Where the bytes go. A file gets its name only when it is whole, and never takes another's.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind, Write},
    os::{fd::AsFd, unix::fs::PermissionsExt},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};
use slotkeep_model::{Code, Error, Result};
use tempfile::NamedTempFile;

use crate::Manifest;

/// Not `.json`, so that importing the folder passes over it.
const MANIFEST_EXTENSION: &str = "manifest";

pub enum Destination {
    StandardOutput,
    /// A pipe or a device, such as `/dev/null`.
    Stream(PathBuf),
    File(PathBuf),
    /// The file is named for the relation.
    Folder(PathBuf),
}

impl Destination {
    /// What a path means to someone who types it.
    pub fn of(path: PathBuf) -> Self {
        if path.as_os_str() == "-" {
            Self::StandardOutput
        } else if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            Self::Folder(path)
        } else if path.starts_with("/dev/fd")
            || path == Path::new("/dev/stdout")
            || path.exists() && !path.is_file()
        {
            Self::Stream(path)
        } else {
            Self::File(path)
        }
    }
}

pub(crate) fn unwritable(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::BrokenPipe => Code::OutputClosed.error("the reader of the export has gone"),
        _ => Code::OutputUnwritable.error(format!("the export cannot be written: {error}")),
    }
}

/// Counts and hashes what is written.
pub(crate) struct Output {
    file: File,
    hash: Sha256,
    bytes: usize,
}

pub(crate) struct Written {
    pub bytes: usize,
    pub sha256: [u8; 32],
}

/// What is left to do once everything is written. Dropping it removes the unfinished file.
pub(crate) enum Target {
    Stream,
    File { partial: NamedTempFile, wanted: PathBuf },
}

impl Output {
    /// `default_file_name` is used when `destination` is a directory.
    pub fn open(destination: &Destination, default_file_name: &str) -> Result<(Self, Target)> {
        let (file, target) = match destination {
            Destination::StandardOutput => {
                (io::stdout().as_fd().try_clone_to_owned().map_err(unwritable)?.into(), Target::Stream)
            }
            Destination::Stream(path) => {
                (File::options().append(true).open(path).map_err(at(path))?, Target::Stream)
            }
            Destination::File(path) => Target::file(path.clone())?,
            Destination::Folder(folder) => Target::file(folder.join(default_file_name))?,
        };
        Ok((Self { file, hash: Sha256::new(), bytes: 0 }, target))
    }

    pub fn finish(self) -> Result<Written> {
        if self.file.metadata().map_err(unwritable)?.is_file() {
            self.file.sync_all().map_err(unwritable)?;
        }
        Ok(Written { bytes: self.bytes, sha256: self.hash.finalize().into() })
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.hash.update(&bytes[..count]);
        self.bytes += count;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| unwritable(error).within(path.display())
}

/// Hidden, and in the folder of `path`, so that renaming it is atomic.
fn partial_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let as_the_umask_allows = Permissions::from_mode(0o666);
    tempfile::Builder::new()
        .prefix(".export-")
        .suffix(".partial")
        .permissions(as_the_umask_allows)
        .tempfile_in(folder)
}

/// `name.csv`, `name_1.csv`, `name_2.csv` and so on.
fn numbered(wanted: &Path, number: u64) -> PathBuf {
    if number == 0 {
        return wanted.to_owned();
    }
    let mut name = wanted.file_stem().unwrap_or_default().to_owned();
    name.push(format!("_{number}"));
    wanted.with_file_name(name).with_added_extension(wanted.extension().unwrap_or_default())
}

/// Gives `partial` the first name that is free, together with its manifest's.
fn take_free_name(mut partial: NamedTempFile, wanted: &Path) -> io::Result<PathBuf> {
    let names = (0..).map(|number| numbered(wanted, number));
    for name in names.filter(|name| !name.with_added_extension(MANIFEST_EXTENSION).exists()) {
        match partial.persist_noclobber(&name) {
            Ok(_) => return Ok(name),
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => partial = taken.file,
            Err(failed) => return Err(failed.error),
        }
    }
    unreachable!("the numbers do not end")
}

fn write_manifest(manifest: &Manifest, path: &Path) -> io::Result<()> {
    let mut partial = partial_beside(path)?;
    writeln!(partial, "{}", serde_json::to_string_pretty(manifest)?)?;
    partial.as_file().sync_all()?;
    Ok(partial.persist_noclobber(path).map(drop)?)
}

impl Target {
    fn file(wanted: PathBuf) -> Result<(File, Self)> {
        let partial = partial_beside(&wanted).map_err(at(&wanted))?;
        Ok((partial.as_file().try_clone().map_err(at(&wanted))?, Self::File { partial, wanted }))
    }

    /// Names the file, notes that name in `manifest`, and puts the manifest beside it.
    pub fn publish(self, manifest: &mut Manifest) -> Result<()> {
        let Self::File { partial, wanted } = self else { return Ok(()) };
        let path = take_free_name(partial, &wanted).map_err(at(&wanted))?;
        manifest.file = Some(path.display().to_string());
        let beside = path.with_added_extension(MANIFEST_EXTENSION);
        write_manifest(manifest, &beside).map_err(at(&beside))
    }
}
