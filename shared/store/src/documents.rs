//! The canonical documents, wherever they are: in `raw.documents`, in a pack, or in an archive.

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures::future::join_all;
use slotkeep_model::{
    Code, Error, Result, Slot,
    document::{Document, check_hash, decompress},
};
use slotkeep_packs::{Archive, FULL_PACK_BYTES, read_pack};

use crate::{
    Commit, RawTransaction, RetentionState, TransactionId,
    column::{column, slot_bounds},
    copy::Rows,
    error::Coded,
};

/// A batch ends with the document that brings its decompressed size to this. Retention writes each batch as
/// one pack.
const BATCH_BYTES: usize = FULL_PACK_BYTES;
/// Bounds the concurrent requests to an archive.
const PACKS_AT_ONCE: usize = 8;

enum Body {
    Compressed(Vec<u8>),
    Encoded(Bytes),
    Unreadable(Error),
    /// Not read, because the byte limit was reached before it.
    Skipped,
}

/// Documents as they were read, not yet checked.
#[derive(Default)]
pub struct Documents(HashMap<TransactionId, Body>);

/// Transactions whose documents fit in memory together.
pub struct DocumentBatch {
    pub transactions: Vec<RawTransaction>,
    pub documents: Documents,
    /// The decompressed size of `documents`.
    pub size_bytes: usize,
}

impl Documents {
    /// The document of `raw`, checked against its hash, signature and slot.
    pub fn open(&self, raw: &RawTransaction) -> Result<Document> {
        let document = Document::decode(self.encoded(raw)?)?;
        if (document.signature(), document.slot()) != (raw.signature, raw.slot) {
            return Err(
                Code::DocumentCorrupt.error("the document has another signature or slot than its row")
            );
        }
        Ok(document)
    }

    /// The very bytes that the hash of `raw` is of.
    pub fn encoded(&self, raw: &RawTransaction) -> Result<Bytes> {
        let encoded = match self.0.get(&raw.id) {
            Some(Body::Compressed(body)) => decompress(body)?,
            Some(Body::Encoded(encoded)) => encoded.clone(),
            Some(Body::Unreadable(error)) => return Err(error.clone()),
            Some(Body::Skipped) | None => return Err(Code::DocumentCorrupt.error("the document is missing")),
        };
        check_hash(&encoded, &raw.content_hash)?;
        Ok(encoded)
    }

    /// The decompressed size of the document of `raw`; 0 if it cannot be opened.
    pub fn get_size_bytes(&self, raw: &RawTransaction) -> usize {
        match self.0.get(&raw.id) {
            Some(Body::Compressed(body)) => zstd::bulk::Decompressor::upper_bound(body).unwrap_or(0),
            Some(Body::Encoded(encoded)) => encoded.len(),
            _ => 0,
        }
    }

    /// Fails with `archive_unavailable` if the archive of any document could not be read.
    pub fn check_archives(&self) -> Result<()> {
        self.0.values().try_for_each(|body| match body {
            Body::Unreadable(error) if error.code == Code::ArchiveUnavailable => Err(error.clone()),
            _ => Ok(()),
        })
    }

    fn set_bodies(&mut self, ids: &[TransactionId], make_body: impl Fn() -> Body) {
        self.0.extend(ids.iter().map(|id| (*id, make_body())));
    }
}

/// The transactions to read from one pack.
#[derive(sqlx::FromRow)]
struct PackRequest {
    pack_id: i64,
    #[sqlx(try_from = "i64")]
    size_bytes: usize,
    transaction_ids: Vec<TransactionId>,
}

/// Removes the packs to fetch concurrently from the front of `requests`.
fn take_pack_group<'a>(requests: &mut &'a [PackRequest]) -> &'a [PackRequest] {
    let (mut count, mut size_bytes) = (0, 0);
    while count < requests.len().min(PACKS_AT_ONCE) && size_bytes < BATCH_BYTES {
        size_bytes += requests[count].size_bytes;
        count += 1;
    }
    requests.split_off(..count).unwrap_or_default()
}

#[derive(sqlx::FromRow)]
struct StoredPack {
    body: Option<Vec<u8>>,
    location: Option<String>,
    file_name: Option<String>,
}

impl StoredPack {
    async fn fetch_body(self) -> Result<Bytes> {
        match (self.body, self.location.zip(self.file_name)) {
            (Some(body), _) => Ok(body.into()),
            (None, Some((location, name))) => Archive::open(&location.parse()?)?.read(&name).await,
            (None, None) => Err(Code::DocumentCorrupt.error("its pack is missing")),
        }
    }
}

async fn unpack_entries(body: Result<Bytes>, ids: &[TransactionId]) -> Result<Vec<(TransactionId, Bytes)>> {
    let (body, ids) = (body?, HashSet::from_iter(ids.iter().copied()));
    let entries = tokio::task::spawn_blocking(move || read_pack(&body, |id| ids.contains(&id)));
    entries.await.map_err(|_| Code::StoreFailed.error("reading a pack was cut short"))?
}

impl Commit {
    pub(crate) async fn write_documents(
        &mut self,
        mut documents: Vec<(Slot, TransactionId, &[u8])>,
    ) -> Result<()> {
        documents.sort_unstable_by_key(|(slot, id, _)| (*slot, *id));
        let mut rows = Rows::new("raw.documents", &["slot", "transaction_id", "body"]);
        for (slot, id, body) in documents {
            rows.row().field(slot.signed()).field(id).field(body);
        }
        self.copy(&rows).await
    }

    /// Removes the first transactions of `unread`, at least one, and reads their documents; `None` if `unread`
    /// is empty. An archive's outage is reported by [`Documents::open`] and [`Documents::check_archives`].
    ///
    /// Retention moves documents, so the transactions must be locked, or come from this same
    /// [`begin_reading`](crate::Store::begin_reading).
    pub async fn take_document_batch(
        &mut self,
        unread: &mut Vec<RawTransaction>,
    ) -> Result<Option<DocumentBatch>> {
        if unread.is_empty() {
            return Ok(None);
        }
        let mut documents = self.read_bodies(unread, BATCH_BYTES).await?;
        let (mut count, mut size_bytes) = (0, 0);
        for raw in unread.iter() {
            if size_bytes >= BATCH_BYTES || matches!(documents.0.get(&raw.id), Some(Body::Skipped)) {
                break;
            }
            size_bytes = size_bytes.saturating_add(documents.get_size_bytes(raw));
            count += 1;
        }
        let rest = unread.split_off(count);
        let transactions = std::mem::replace(unread, rest);
        if !unread.is_empty() {
            let ids: HashSet<_> = transactions.iter().map(|raw| raw.id).collect();
            documents.0.retain(|id, _| ids.contains(id));
        }
        Ok(Some(DocumentBatch { transactions, documents, size_bytes }))
    }

    /// Like [`Self::take_document_batch`] without its byte limit, so `of` must be a single transaction or a few.
    /// Fails with `archive_unavailable` if an archive cannot be read.
    pub async fn read_documents(&mut self, of: &[RawTransaction]) -> Result<Documents> {
        let documents = self.read_bodies(of, usize::MAX).await?;
        documents.check_archives().map(|()| documents)
    }

    /// Reads in the order of `of`, up to about `max_bytes` from `raw.documents` and as much from packs.
    /// The first document is never skipped.
    async fn read_bodies(&mut self, of: &[RawTransaction], max_bytes: usize) -> Result<Documents> {
        let (mut full, mut packed) = (Vec::new(), Vec::new());
        for raw in of {
            match raw.retention_state {
                RetentionState::Full => full.push(raw),
                RetentionState::Compacted | RetentionState::Archived => packed.push(raw.id),
                RetentionState::Purged => {}
            }
        }
        let mut documents = Documents::default();
        if !full.is_empty() {
            self.read_full(&full, max_bytes, &mut documents).await?;
        }
        if !packed.is_empty() {
            self.read_packed(&packed, max_bytes, &mut documents).await?;
        }
        Ok(documents)
    }

    async fn read_full(
        &mut self,
        of: &[&RawTransaction],
        max_bytes: usize,
        documents: &mut Documents,
    ) -> Result<()> {
        let slots = column(of, |raw| raw.slot.signed());
        let (min_slot, max_slot) = slot_bounds(&slots);
        // `octet_length` reads only a value's header, so a skipped body is not fetched from TOAST.
        let bodies: Vec<(TransactionId, Option<Vec<u8>>)> = sqlx::query_as(
            "SELECT d.transaction_id,
                    CASE WHEN sum(octet_length(d.body)) OVER (ORDER BY n ROWS UNBOUNDED PRECEDING)
                              - octet_length(d.body) < $5
                         THEN d.body END
             FROM unnest($1, $2) WITH ORDINALITY AS requested (slot, id, n)
             CROSS JOIN LATERAL (
                 SELECT transaction_id, body FROM raw.documents
                 WHERE slot = requested.slot AND transaction_id = requested.id AND slot BETWEEN $3 AND $4
                 OFFSET 0
             ) d",
        )
        .bind(slots)
        .bind(column(of, |raw| raw.id))
        .bind(min_slot)
        .bind(max_slot)
        .bind(i64::try_from(max_bytes).unwrap_or(i64::MAX))
        .fetch_all(self.connection())
        .await
        .coded()?;
        documents
            .0
            .extend(bodies.into_iter().map(|(id, body)| (id, body.map_or(Body::Skipped, Body::Compressed))));
        Ok(())
    }

    async fn read_packed(
        &mut self,
        ids: &[TransactionId],
        max_bytes: usize,
        documents: &mut Documents,
    ) -> Result<()> {
        let requests: Vec<PackRequest> = sqlx::query_as(
            "SELECT t.pack_id, coalesce((SELECT size_bytes FROM raw.packs WHERE id = t.pack_id), 0) AS size_bytes,
                    array_agg(requested.id) AS transaction_ids
             FROM unnest($1) WITH ORDINALITY AS requested (id, n)
             CROSS JOIN LATERAL (SELECT pack_id FROM raw.transactions WHERE id = requested.id OFFSET 0) t
             WHERE t.pack_id IS NOT NULL
             GROUP BY t.pack_id
             ORDER BY min(n)",
        )
        .bind(ids)
        .fetch_all(self.connection())
        .await
        .coded()?;
        let (mut unfetched, mut unpacked_count, mut size_bytes) = (requests.as_slice(), 0, 0);
        while !unfetched.is_empty() && size_bytes < max_bytes {
            let group = take_pack_group(&mut unfetched);
            let packs = self.stored_packs(&column(group, |request| request.pack_id)).await?;
            let bodies = join_all(packs.into_iter().map(StoredPack::fetch_body)).await;
            for (request, body) in group.iter().zip(bodies) {
                if size_bytes >= max_bytes {
                    break;
                }
                match unpack_entries(body, &request.transaction_ids).await {
                    Ok(entries) => {
                        size_bytes += entries.iter().map(|(_, encoded)| encoded.len()).sum::<usize>();
                        documents.0.extend(entries.into_iter().map(|(id, bytes)| (id, Body::Encoded(bytes))));
                    }
                    Err(error) => {
                        documents.set_bodies(&request.transaction_ids, || Body::Unreadable(error.clone()));
                    }
                }
                unpacked_count += 1;
            }
        }
        for request in &requests[unpacked_count..] {
            documents.set_bodies(&request.transaction_ids, || Body::Skipped);
        }
        Ok(())
    }

    /// One for each of `ids`, in that order.
    async fn stored_packs(&mut self, ids: &[i64]) -> Result<Vec<StoredPack>> {
        sqlx::query_as(
            "SELECT p.file_name,
                    (SELECT location FROM raw.archives WHERE id = p.archive_id),
                    (SELECT body FROM raw.pack_bodies WHERE slot = p.first_slot AND pack_id = p.id)
             FROM unnest($1) WITH ORDINALITY AS requested (id, n)
             LEFT JOIN raw.packs p ON p.id = requested.id
             ORDER BY n",
        )
        .bind(ids)
        .fetch_all(self.connection())
        .await
        .coded()
    }
}
