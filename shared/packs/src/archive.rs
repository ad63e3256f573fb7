//! Files in a folder or an S3-compatible bucket. Every failure is an outage, which loses nothing.

use std::{
    collections::HashMap,
    io::ErrorKind,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use object_store::{
    ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    local::LocalFileSystem,
    prefix::PrefixStore,
};
use slotkeep_model::{Code, Error, Result};
use tokio::time::{Instant, timeout};

use crate::Location;

/// Short, because a commit may be waiting.
const READ_DEADLINE: Duration = Duration::from_secs(10);
const WRITE_DEADLINE: Duration = Duration::from_secs(60);
/// After a read has timed out, others fail at once for this long, so that a silent archive takes little
/// of ingestion's time.
const REST: Duration = Duration::from_secs(40);

/// One for each location, shared by the whole process for the sake of its connections and its rest.
static OPENED: LazyLock<Mutex<HashMap<Location, Arc<Archive>>>> = LazyLock::new(Mutex::default);

pub struct Archive {
    location: Location,
    files: Box<dyn ObjectStore>,
    resting_until: Mutex<Instant>,
}

impl Archive {
    /// Makes the folder of an archive that has never been used. Once in use, a missing folder is an outage:
    /// its disk may not be mounted.
    pub fn create(location: &Location) -> Result<()> {
        let Location::Folder(path) = location else { return Ok(()) };
        let make = || {
            std::fs::create_dir_all(path)?;
            path.ancestors().take(3).try_for_each(|folder| std::fs::File::open(folder)?.sync_all())
        };
        make().map_err(|error| outage(format!("its folder cannot be made: {error}")))
    }

    pub fn open(location: &Location) -> Result<Arc<Self>> {
        if let Some(archive) = locked(&OPENED).get(location) {
            return Ok(Arc::clone(archive));
        }
        let files: Box<dyn ObjectStore> = match location {
            Location::Folder(path) => {
                let folder = LocalFileSystem::new_with_prefix(path).map_err(|_| folder_missing(location))?;
                Box::new(folder.with_fsync(true))
            }
            Location::Bucket { name, prefix } => {
                let prefix =
                    object_store::path::Path::parse(prefix).map_err(|_| outage("its prefix is invalid"))?;
                Box::new(PrefixStore::new(bucket(AmazonS3Builder::from_env(), name)?, prefix))
            }
        };
        let archive =
            Arc::new(Self { location: location.clone(), files, resting_until: Mutex::new(Instant::now()) });
        locked(&OPENED).insert(location.clone(), Arc::clone(&archive));
        Ok(archive)
    }

    pub async fn read(&self, name: &str) -> Result<Bytes> {
        if Instant::now() < *locked(&self.resting_until) {
            return Err(silent());
        }
        let fetch = async { self.files.get(&name.into()).await?.bytes().await };
        let fetched = timeout(READ_DEADLINE, fetch).await.map_err(|_| {
            *locked(&self.resting_until) = Instant::now() + REST;
            silent()
        })?;
        fetched.map_err(|error| self.explain(name, &error))
    }

    /// Writes and syncs the file, then reads it back and compares.
    pub async fn write(&self, name: &str, body: &Bytes) -> Result<()> {
        self.check_folder().await?;
        let written = timeout(WRITE_DEADLINE, self.files.put(&name.into(), body.clone().into())).await;
        written.map_err(|_| silent())?.map_err(|error| self.explain(name, &error))?;
        if self.read(name).await? != *body {
            return Err(outage(format!("{name} did not read back as it was written")));
        }
        Ok(())
    }

    /// Removes the file, whether it was written wholly, in part or not at all.
    pub async fn delete(&self, name: &str) -> Result<()> {
        self.check_folder().await?;
        if let Location::Folder(path) = &self.location {
            // What a write that was killed leaves behind. `object_store` refuses to name it.
            match tokio::fs::remove_file(path.join(format!("{name}#1"))).await {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(outage(error.kind())),
                _ => {}
            }
        }
        match timeout(WRITE_DEADLINE, self.files.delete(&name.into())).await.map_err(|_| silent())? {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.explain(name, &error)),
        }
    }

    /// Without its folder, a write would make a new one and a deletion would seem to have worked.
    async fn check_folder(&self) -> Result<()> {
        match &self.location {
            Location::Folder(path) if tokio::fs::metadata(path).await.is_err() => {
                Err(folder_missing(&self.location))
            }
            _ => Ok(()),
        }
    }

    /// A server's errors quote its URL and its answer, so only their kind is passed on.
    fn explain(&self, name: &str, error: &object_store::Error) -> Error {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        match (error, &self.location) {
            (NotFound { .. }, Location::Folder(_)) => outage(format!("{}/{name} is missing", self.location)),
            (_, Location::Folder(_)) => outage(error),
            (NotFound { .. }, _) => outage(format!("the bucket, or {name} in it, is missing")),
            (PermissionDenied { .. } | Unauthenticated { .. }, _) => {
                outage("the server refused the credentials in the AWS_* variables")
            }
            _ => outage(
                "the request failed: check AWS_ENDPOINT_URL, AWS_REGION and, for http://, AWS_ALLOW_HTTP",
            ),
        }
    }
}

/// With no credentials named, the library would go looking for a cloud's metadata service.
fn bucket(settings: AmazonS3Builder, name: &str) -> Result<impl ObjectStore> {
    let credential_sources = [
        AmazonS3ConfigKey::AccessKeyId,
        AmazonS3ConfigKey::WebIdentityTokenFile,
        AmazonS3ConfigKey::ContainerCredentialsRelativeUri,
        AmazonS3ConfigKey::ContainerCredentialsFullUri,
        AmazonS3ConfigKey::MetadataEndpoint,
    ];
    if credential_sources.iter().all(|source| settings.get_config_value(source).is_none()) {
        return Err(outage("it needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
    }
    let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
    // Files are deleted one at a time, and some S3-compatible stores lack the bulk request.
    let built = settings.with_bucket_name(name).with_retry(retry).with_disable_bulk_delete(true).build();
    built.map_err(|_| outage("the AWS_* variables are incomplete or invalid"))
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn outage(cause: impl std::fmt::Display) -> Error {
    Code::ArchiveUnavailable.error(format!("the archive cannot be used: {cause}"))
}

fn silent() -> Error {
    outage("it did not answer in time")
}

fn folder_missing(location: &Location) -> Error {
    outage(format!("the folder {location} is missing"))
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncBufReadExt, BufReader},
        net::TcpListener,
    };

    use super::*;

    #[test]
    fn a_bucket_is_not_opened_without_credentials() {
        let error = bucket(AmazonS3Builder::new(), "cold").err().unwrap();
        assert!(error.message.contains("AWS_ACCESS_KEY_ID"));
    }

    #[tokio::test]
    async fn a_deletion_does_not_use_the_bulk_request() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let settings = AmazonS3Builder::new()
            .with_endpoint(format!("http://{}", listener.local_addr().unwrap()))
            .with_allow_http(true)
            .with_access_key_id("key")
            .with_secret_access_key("secret");
        let (store, path) = (bucket(settings, "cold").unwrap(), "pack".into());
        let read_request_line = async {
            BufReader::new(listener.accept().await.unwrap().0).lines().next_line().await.unwrap().unwrap()
        };
        tokio::select! {
            biased;
            line = read_request_line => assert_eq!(line, "DELETE /cold/pack HTTP/1.1"),
            outcome = store.delete(&path) => panic!("no request arrived: {outcome:?}"),
        }
    }
}
