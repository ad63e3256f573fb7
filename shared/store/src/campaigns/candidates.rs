//! Selecting a campaign's candidates, a page of whole slots at a time.
//!
//! Those that the ledger skips are only counted: they are neither locked nor sent anywhere.
//! The rest become chunks, in order of slot and then signature.

use std::ops::RangeInclusive;

use slotkeep_model::{
    Address, Code, Result, Scope, Slot,
    replay::{Mode, Request},
};
use sqlx::AssertSqlSafe;
use strum::IntoEnumIterator;

use super::Campaign;
use crate::{
    Commit, Direction, ProcessingState, ProcessorId, Scan, Selection, TransactionId, WithinSlot, error::Coded,
};

/// A fraction of a second's work, as the campaign's row is locked meanwhile.
const ROWS_PER_PAGE: i64 = 50_000;
/// Fewer, as these pass through this process.
const PROGRAM_MATCHES_PER_PAGE: usize = 10_000;
/// Enough to make a commit's own cost small.
const CANDIDATES_PER_CHUNK: i32 = 1000;

/// The slots that a mode can select from.
pub(super) fn slots(mode: &Mode) -> RangeInclusive<Slot> {
    match mode {
        Mode::Slots(slots) => slots.clone(),
        _ => Slot::MIN..=Slot::MAX,
    }
}

struct Page {
    slots: RangeInclusive<i64>,
    /// The transactions in them that have the program, in that mode.
    ids: Vec<TransactionId>,
}

/// What follows `FROM` for the page's candidates, as `t`. The parameters are those of [`statement`].
fn source(mode: &Mode) -> &'static str {
    match mode {
        Mode::Slots(_) => "raw.transactions t WHERE slot BETWEEN $2 AND $3",
        Mode::Pending => "raw.transactions t WHERE slot BETWEEN $2 AND $3 AND processing_state = 'received'",
        Mode::Failed => "raw.transactions t WHERE slot BETWEEN $2 AND $3 AND processing_state = 'failed'",
        Mode::Stale => {
            "raw.transactions t
             WHERE slot BETWEEN $2 AND $3 AND retention_state <> 'purged' AND (
                 SELECT (processor_version <> $6 AND output_removed_at IS NULL) OR input_hash <> t.content_hash
                 FROM ops.ledger_entries WHERE transaction_id = t.id AND processor_id = $5)"
        }
        Mode::Program(..) => {
            "unnest($9) AS matching (id)
             CROSS JOIN LATERAL (SELECT * FROM raw.transactions WHERE id = matching.id OFFSET 0) t"
        }
        Mode::Signatures(_) => {
            "ops.campaign_lists
             CROSS JOIN unnest(signatures) AS listed
             CROSS JOIN LATERAL (SELECT * FROM raw.transactions WHERE signature = listed OFFSET 0) t
             WHERE campaign_id = $1 AND digest = (SELECT request ->> 'list' FROM ops.campaigns WHERE id = $1)"
        }
    }
}

/// `$1` is the campaign, `$2` and `$3` the page's slots, `$4` what is left of the limit, `$5` and `$6` the
/// processor and its version, `$7` force, `$8` the states that need no advancing, and `$9` the page's ids.
fn statement(request: &Request) -> String {
    let source = source(&request.mode);
    // Without a limit, only those that are not skipped need sorting.
    let cut = if request.limit.is_some() { "ORDER BY t.slot, t.signature LIMIT $4" } else { "" };
    format!(
        "WITH page AS MATERIALIZED (
             SELECT count(*) AS selected,
                    count(*) FILTER (WHERE skipped) AS skipped,
                    count(*) FILTER (WHERE skipped AND retention_state = 'purged') AS unavailable,
                    coalesce(array_agg(id ORDER BY slot, signature) FILTER (WHERE NOT skipped), '{{}}') AS ids
             FROM (
                 SELECT id, slot, signature, retention_state,
                        NOT $7 AND processing_state = ANY ($8) AND coalesce((
                            SELECT status = 'succeeded' AND processor_version = $6 AND input_hash = t.content_hash
                            FROM ops.ledger_entries WHERE transaction_id = t.id AND processor_id = $5
                        ), false) AS skipped
                 FROM (SELECT t.* FROM {source} {cut}) t
                 OFFSET 0
             ) candidate
         ),
         chunk AS (
             INSERT INTO ops.campaign_chunks (campaign_id, number, transaction_ids)
             SELECT $1, (SELECT chunks FROM ops.campaigns WHERE id = $1) + before / {CANDIDATES_PER_CHUNK},
                    (SELECT ids FROM page)[before + 1 : before + {CANDIDATES_PER_CHUNK}]
             FROM generate_series(0, (SELECT cardinality(ids) - 1 FROM page), {CANDIDATES_PER_CHUNK}) AS before
             RETURNING number
         )
         UPDATE ops.campaigns c
         SET selected = c.selected + page.selected, started = c.started + page.skipped,
             skipped = c.skipped + page.skipped, unavailable = c.unavailable + page.unavailable,
             chunks = c.chunks + (SELECT count(*) FROM chunk),
             next_slot = CASE WHEN $3 < c.last_slot AND NOT c.cancelled AND page.selected IS DISTINCT FROM $4
                              THEN $3 + 1 END,
             announced = false, updated_at = now()
         FROM page
         WHERE c.id = $1"
    )
}

impl Commit {
    /// Adds the next page of candidates to a locked campaign. A success of `processor` leads to `reaches`.
    pub async fn select_candidates(
        &mut self,
        campaign: &Campaign,
        processor: ProcessorId,
        reaches: ProcessingState,
    ) -> Result<()> {
        let (Some(message), Some(next_slot), Some(last_slot)) =
            (&campaign.request, campaign.next_slot, campaign.last_slot)
        else {
            return Err(Code::StoreFailed.error("a campaign that is selecting has no request or position"));
        };
        let (request, _) = Request::check(message)?;
        let page = match request.mode {
            Mode::Signatures(_) => Page { slots: next_slot..=last_slot, ids: Vec::new() },
            Mode::Program(program, scope) => self.program_page(program, scope, next_slot..=last_slot).await?,
            _ => self.slots_page(next_slot..=last_slot).await?,
        };
        let left = request.limit.map(|limit| limit.saturating_sub(campaign.event.selected));
        let settled = ProcessingState::iter().filter(|state| !state.precedes(reaches));
        sqlx::query(AssertSqlSafe(statement(&request)))
            .bind(request.id.as_str())
            .bind(page.slots.start())
            .bind(page.slots.end())
            .bind(left.map(|left| i64::try_from(left).unwrap_or(i64::MAX)))
            .bind(processor.id)
            .bind(processor.version)
            .bind(request.force)
            .bind(settled.map(<&str>::from).collect::<Vec<_>>())
            .bind(page.ids)
            .persistent(false)
            .execute(self.connection())
            .await
            .coded()?;
        if let Mode::Signatures(digest) = &request.mode {
            self.note_missing(&request.id, digest).await?;
            self.drop_list(&request.id, digest).await?;
        }
        Ok(())
    }

    async fn slots_page(&mut self, slots: RangeInclusive<i64>) -> Result<Page> {
        let edge: Option<i64> = sqlx::query_scalar(
            "SELECT slot FROM raw.transactions WHERE slot BETWEEN $1 AND $2 ORDER BY slot OFFSET $3 LIMIT 1",
        )
        .bind(slots.start())
        .bind(slots.end())
        .bind(ROWS_PER_PAGE)
        .fetch_optional(self.connection())
        .await
        .coded()?;
        Ok(Page { slots: *slots.start()..=edge.unwrap_or(*slots.end()), ids: Vec::new() })
    }

    async fn program_page(
        &mut self,
        program: Address,
        scope: Scope,
        slots: RangeInclusive<i64>,
    ) -> Result<Page> {
        let selection = Selection {
            min_slot: Some(Slot::try_from(*slots.start())?),
            max_slot: Some(Slot::try_from(*slots.end())?),
            programs: vec![program],
            scope,
            ..Selection::default()
        };
        let mut scan = Scan::new(selection, Direction::Ascending, WithinSlot::Signature);
        let mut matching = self.next_page(&mut scan, PROGRAM_MATCHES_PER_PAGE).await?;
        let edge = matching.get(PROGRAM_MATCHES_PER_PAGE - 1).map(|raw| raw.slot);
        // The rest of the last slot.
        while let Some(raw) = self.next_page(&mut scan, 1).await?.pop().filter(|raw| Some(raw.slot) == edge) {
            matching.push(raw);
        }
        let ids = matching.iter().map(|raw| raw.id).collect();
        Ok(Page { slots: *slots.start()..=edge.map_or(*slots.end(), Slot::signed), ids })
    }
}
