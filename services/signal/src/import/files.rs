//! Finds the files to import, and opens them as text.

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use slotkeep_model::{Code, Error, Result, Slot};
use walkdir::WalkDir;

const JSON_EXTENSIONS: [&str; 3] = ["json", "jsonl", "ndjson"];

#[derive(Clone, Debug)]
pub enum Input {
    Standard,
    File(Arc<Path>),
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Standard => f.write_str("standard input"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

impl Input {
    pub(crate) fn named(path: &Path) -> Self {
        if path.as_os_str() == "-" { Self::Standard } else { Self::File(path.into()) }
    }

    pub(super) fn size_bytes(&self) -> Option<u64> {
        let Self::File(path) = self else { return None };
        path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len())
    }

    /// Each run of digits in the file's name, outside a date and time. A pipe's name, such as `/dev/fd/63`, gives none.
    pub(super) fn list_name_numbers(&self) -> Vec<Slot> {
        let Self::File(path) = self else { return Vec::new() };
        let name = path.file_name().filter(|_| path.is_file()).unwrap_or_default().to_string_lossy();
        let mut runs: Vec<_> =
            name.split(|character: char| !character.is_ascii_digit()).filter(|run| !run.is_empty()).collect();
        let is_date = |[year, month, day]: &[&str; 3]| {
            year.starts_with("20") && [year.len(), month.len(), day.len()] == [4, 2, 2]
        };
        if let Some(start) = runs.array_windows().position(is_date) {
            let field_count = runs[start + 1..].iter().take(5).take_while(|run| run.len() == 2).count();
            runs.drain(start..=start + field_count);
        }
        runs.into_iter().flat_map(str::parse).collect()
    }

    pub(crate) fn open<'a>(&self, bytes_read: &'a AtomicU64) -> Result<impl Read + use<'a>> {
        let file: Box<dyn Read> = match self {
            Self::Standard => Box::new(io::stdin()),
            Self::File(path) => Box::new(File::open(path).map_err(unreadable)?),
        };
        let (text, _) =
            niffler::get_reader(Box::new(Counted { file, bytes_read })).map_err(|error| match error {
                niffler::Error::FileTooShort => {
                    Code::InputUnreadable.error("it is empty, or too short to hold a record")
                }
                niffler::Error::FeatureDisabled => {
                    Code::InputUnreadable.error("only gzip and zstd compression are read")
                }
                niffler::Error::IOError(error) => unreadable(error),
            })?;
        Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(text))
    }
}

pub(crate) fn unreadable(error: io::Error) -> Error {
    Code::InputUnreadable.error(error.to_string())
}

struct Counted<'a> {
    file: Box<dyn Read>,
    bytes_read: &'a AtomicU64,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file
            .read(buffer)
            .inspect(|count| _ = self.bytes_read.fetch_add(*count as u64, Ordering::Relaxed))
    }
}

/// A path that names a file is taken whatever its name, and fails when it is read. Of a folder, only
/// JSON and compressed files are taken.
pub(super) fn find(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for path in paths {
        match Input::named(path) {
            Input::File(folder) if folder.is_dir() => inputs.extend(find_in(&folder)?),
            input => inputs.push(input),
        }
    }
    Ok(inputs)
}

fn find_in(folder: &Path) -> Result<Vec<Input>> {
    let is_hidden = |entry: &walkdir::DirEntry| {
        entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut inputs = Vec::new();
    for entry in WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_hidden(entry))
    {
        match entry {
            Ok(entry) if !entry.file_type().is_file() => {}
            Ok(entry) if is_saved_answer(entry.path()) => inputs.push(Input::File(entry.path().into())),
            Ok(entry) => {
                tracing::info!("passing over {}, which is not named as JSON", entry.path().display())
            }
            // Opening it fails again, and is then reported like any other bad file.
            Err(error) => inputs.push(Input::File(error.path().unwrap_or(folder).into())),
        }
    }
    if inputs.is_empty() {
        let message = format!("{} holds no .json, .jsonl, .ndjson, .gz or .zst file", folder.display());
        return Err(Code::InputUnreadable.error(message));
    }
    Ok(inputs)
}

fn is_saved_answer(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    JSON_EXTENSIONS.iter().chain(&["gz", "zst"]).any(|known| extension.eq_ignore_ascii_case(known))
}
