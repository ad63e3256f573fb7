//! What `slotkeep doctor` asks of NATS. It leaves nothing changed.

use futures::future::join_all;
use slotkeep_model::Result;
use strum::IntoEnumIterator;

use crate::{
    Backlog, Bus, BusSettings, Lane,
    connection::Version,
    streams::check_unchanged,
    write_error::{build_write_error, has_write_error},
};

pub struct Examination {
    pub version: Version,
    pub is_clustered: bool,
    pub is_disk_full: bool,
    /// `None` for a stream that the next start makes.
    pub streams: Vec<(Lane, Result<Option<Backlog>>)>,
}

impl Bus {
    /// Fails for a server that [`Bus::connect`] refuses.
    pub async fn examine(urls: &str, settings: BusSettings) -> Result<Examination> {
        let bus = Self::dial(urls, settings).await?;
        let server = bus.client.server_info();
        let streams = join_all(Lane::iter().map(async |lane| (lane, bus.examine_stream(lane).await)));
        let (streams, is_disk_full) = tokio::join!(streams, bus.is_disk_full("doctor"));
        Ok(Examination {
            version: Version::of(&server),
            is_clustered: server.cluster.is_some(),
            is_disk_full,
            streams,
        })
    }

    async fn examine_stream(&self, lane: Lane) -> Result<Option<Backlog>> {
        let wanted = self.stream_config(lane);
        let Some(stream) = self.find_stream(&wanted.name).await? else { return Ok(None) };
        if stream.cached_info().config.description != wanted.description {
            return self.check_abandoned(lane, &stream).await.map(|()| None);
        }
        check_unchanged(&stream, &wanted)?;
        self.check_shape(lane, &stream)?;
        if has_write_error(&stream).await {
            return Err(build_write_error(lane));
        }
        Ok(Some(Backlog::of(&stream)))
    }
}
