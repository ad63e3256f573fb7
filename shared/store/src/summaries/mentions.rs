//! What is counted, as pieces of SQL. No piece holds anything that a caller wrote.

use crate::core_rows::BUCKET_SLOTS;

/// What a ranking ranks. Mints and owners are those of balance changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Subject {
    Program,
    Mint,
    Owner,
    AccountKey,
}

/// The aggregates over mentions `m` that describe one key.
pub(super) const COUNTS: &str = "
    count(DISTINCT m.transaction_id) AS transactions, sum(m.occurrences)::bigint AS occurrences,
    sum(m.outers) AS outers, sum(m.inners) AS inners, min(m.slot) AS min_slot, max(m.slot) AS max_slot";

const PROGRAMS: &str = "
    SELECT program_id, slot, transaction_id, cardinality(calls), cardinality(calls), 0
    FROM core.instruction_rows
    UNION ALL
    SELECT program_id, slot, transaction_id, cardinality(calls), 0, cardinality(calls)
    FROM core.inner_instruction_rows
    UNION ALL
    SELECT core.logged_program(program, account_keys, other_programs), slot, transaction_id, lines, 0, 0
    FROM core.transaction_rows
    CROSS JOIN LATERAL (
        SELECT mark & 65535 AS program, count(*)::integer AS lines FROM unnest(log_marks) mark GROUP BY 1
    ) logged";

impl Subject {
    /// Whether every key is tracked, and not only the frequent ones.
    pub(super) fn is_tracked_whole(self) -> bool {
        matches!(self, Self::Program | Self::Mint)
    }

    /// The relation `m`: each place in core that names a key.
    pub(super) fn mentions(self) -> String {
        let rows = match self {
            Self::Program => PROGRAMS,
            Self::Mint => "SELECT mint, slot, transaction_id, 1, 0, 0 FROM core.balance_rows",
            Self::Owner => "SELECT owner, slot, transaction_id, 1, 0, 0 FROM core.balance_rows",
            Self::AccountKey => {
                "SELECT key, slot, transaction_id, 1, 0, 0 FROM core.transaction_rows, unnest(account_keys) key"
            }
        };
        format!("({rows}) m (key, slot, transaction_id, occurrences, outers, inners)")
    }

    /// The mentions `m` in the transactions whose ids meet `ids`, a condition on `id`.
    pub(super) fn mentions_in(self, ids: &str) -> String {
        format!(
            "(SELECT slot, min(id) AS first_id, max(id) AS last_id FROM raw.transactions WHERE {ids} GROUP BY slot) t
             CROSS JOIN LATERAL (
                 SELECT * FROM {}
                 WHERE m.slot = t.slot AND m.transaction_id BETWEEN t.first_id AND t.last_id
                 OFFSET 0
             ) m",
            self.mentions()
        )
    }

    /// The mentions `m` of the keys `$1` from slot `$2` to `$3`, found through the indexes, in the
    /// transactions whose ids meet `ids`, a condition on `id`.
    pub(super) fn mentions_of_keys(self, ids: &str) -> String {
        let mentions = self.mentions();
        if matches!(self, Self::Mint | Self::Owner) {
            return format!(
                "(SELECT m.* FROM unnest($1::text[]) wanted
                  CROSS JOIN LATERAL (SELECT * FROM {mentions} WHERE m.key = wanted AND m.slot BETWEEN $2 AND $3 OFFSET 0) m
                  CROSS JOIN LATERAL (SELECT m.transaction_id AS id) t
                  WHERE {ids}) m"
            );
        }
        format!(
            "(WITH RECURSIVE bucket (slot) AS (
                  SELECT min(slot) FROM core.address_index WHERE slot > $2 - {BUCKET_SLOTS}
                  UNION ALL
                  SELECT (SELECT min(slot) FROM core.address_index WHERE slot > bucket.slot)
                  FROM bucket WHERE bucket.slot + {BUCKET_SLOTS} <= $3
              ),
              wanted AS MATERIALIZED (SELECT key, core.address_hash(key) AS hash FROM unnest($1::text[]) key)
              SELECT DISTINCT wanted.key, id
              FROM bucket CROSS JOIN wanted
              CROSS JOIN LATERAL (
                  SELECT unnest(transaction_ids) AS id FROM core.address_index
                  WHERE slot = bucket.slot AND address_hash = wanted.hash
                  OFFSET 0
              ) listed
              WHERE {ids}) candidate
             CROSS JOIN LATERAL (SELECT slot FROM raw.transactions WHERE id = candidate.id OFFSET 0) t
             CROSS JOIN LATERAL (
                 SELECT * FROM {mentions}
                 WHERE m.slot = t.slot AND m.transaction_id = candidate.id AND m.key = candidate.key
                 OFFSET 0
             ) m"
        )
    }
}
