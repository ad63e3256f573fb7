//! Where an archive is. The store keeps this, so it never holds a credential.

use std::{fmt, path::PathBuf, str::FromStr};

use slotkeep_model::{Code, Error, Result};
use url::Url;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// An absolute path.
    Folder(PathBuf),
    Bucket {
        name: String,
        prefix: String,
    },
}

impl Location {
    #[must_use]
    pub fn join(&self, folder: &str) -> Self {
        match self {
            Self::Folder(path) => Self::Folder(path.join(folder)),
            Self::Bucket { name, prefix } => {
                let prefix = format!("{prefix}/{folder}").trim_start_matches('/').to_owned();
                Self::Bucket { name: name.clone(), prefix }
            }
        }
    }

    fn bucket(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let (name, prefix) = (url.host_str()?, url.path().trim_matches('/'));
        let is_plain = text.trim_end_matches('/') == format!("s3://{name}/{prefix}").trim_end_matches('/');
        let is_valid = is_plain && object_store::path::Path::parse(prefix).is_ok();
        is_valid.then(|| Self::Bucket { name: name.to_owned(), prefix: prefix.to_owned() })
    }
}

impl FromStr for Location {
    type Err = Error;

    /// The refusal does not quote the text, which may hold a credential.
    fn from_str(text: &str) -> Result<Self> {
        let location = if text.contains("://") {
            Self::bucket(text)
        } else {
            std::path::absolute(text).ok().map(|path| Self::Folder(path.components().collect()))
        };
        location.ok_or_else(|| {
            Code::SettingsInvalid.error(
                "an archive is a folder or s3://BUCKET/PREFIX; its endpoint and credentials go in the AWS_* variables",
            )
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => path.display().fmt(f),
            Self::Bucket { name, prefix } => write!(f, "s3://{name}/{prefix}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_reads_back_as_it_is_stored() {
        for text in ["s3://cold", "s3://cold/", "s3://cold/a/b/", "/srv/cold/", "cold"] {
            let location = text.parse::<Location>().unwrap().join("store");
            assert_eq!(location.to_string().parse(), Ok(location));
        }
    }

    #[test]
    fn a_location_with_more_than_a_bucket_and_prefix_is_refused_unquoted() {
        for text in ["s3://key:hush@cold/a", "s3://cold/a?hush", "s3://cold:9000/a", "gs://hush", "s3://", ""]
        {
            assert!(!text.parse::<Location>().unwrap_err().message.contains("hush"));
        }
    }
}
