//! The baseline's statements for one transaction.

use anyhow::Result;
use slotkeep_model::{
    Address,
    extract::{Extraction, KeyLayout, extract},
    rpc_json::parse_transaction,
};
use slotkeep_simchain::{Block, Encoding};
use sqlx::{Postgres, postgres::PgArguments, query};

/// Bound but for its last parameter, the raw row's id.
type Statement = query::Query<'static, Postgres, PgArguments>;

pub struct Rows {
    pub signature: String,
    pub slot: i64,
    pub content_hash: [u8; 32],
    pub json: String,
    /// The second commit: core rows, the ledger and the raw row's state.
    pub core: Vec<Statement>,
}

impl Rows {
    pub fn of_block(block: &Block) -> Result<Vec<Self>> {
        let json = |index| block.transaction_json(index, Encoding::Base64).to_string();
        (0..block.transactions.len()).map(json).map(Self::of).collect()
    }

    fn of(json: String) -> Result<Self> {
        let document = parse_transaction(&json, None)?.document;
        let (facts, slot, content_hash) =
            (extract(&document), document.slot().signed(), document.content_hash());
        let mut core = vec![transaction(&facts, slot)];
        core.extend(account_keys(&facts).chain(instructions(&facts)));
        core.extend(logs(&facts).chain(balance_changes(&facts)));
        core.push(ledger_entry(content_hash));
        core.push(query(
            "UPDATE raw.transactions SET processing_state = 'core_extracted', updated_at = now() WHERE id = $1",
        ));
        Ok(Self { signature: document.signature().to_string(), slot, content_hash, json, core })
    }
}

fn transaction(facts: &Extraction, slot: i64) -> Statement {
    let bigint = |value: Option<u64>| value.and_then(|value| i64::try_from(value).ok());
    query("INSERT INTO core.transactions VALUES ($8, $1, $2, $3::jsonb, $4, $5, $6, $7)")
        .bind(slot)
        .bind(facts.success)
        .bind(facts.error.as_deref())
        .bind(bigint(facts.fee))
        .bind(bigint(facts.priority_fee))
        .bind(bigint(facts.compute_units))
        .bind(facts.is_vote)
}

fn account_keys(facts: &Extraction) -> impl Iterator<Item = Statement> {
    (0u16..).zip(&facts.keys).map(|(position, key)| {
        query("INSERT INTO core.account_keys VALUES ($5, $1, $2, $3, $4)")
            .bind(i32::from(position))
            .bind(key.to_string())
            .bind(position < facts.layout.signers)
            .bind(is_writable(facts.layout, position))
    })
}

fn is_writable(layout: KeyLayout, position: u16) -> bool {
    if position < layout.signers {
        position < layout.signers - layout.readonly_signers
    } else if position < layout.static_keys {
        position < layout.static_keys - layout.readonly_unsigned
    } else {
        position < layout.static_keys + layout.loaded_writable
    }
}

fn instructions(facts: &Extraction) -> impl Iterator<Item = Statement> {
    facts.instructions.iter().map(|instruction| {
        let insert = |sql: &'static str| {
            query(sql)
                .bind(i32::from(instruction.outer_position))
                .bind(key_at(facts, instruction.program))
                .bind(instruction.accounts)
                .bind(instruction.data)
        };
        match instruction.inner_position {
            None => insert("INSERT INTO core.instructions VALUES ($5, $1, $2, $3, $4)"),
            Some(position) => {
                insert("INSERT INTO core.inner_instructions VALUES ($7, $1, $2, $3, $4, $5, $6)")
                    .bind(i32::from(position))
                    .bind(instruction.parent_position.map(i32::from))
            }
        }
    })
}

fn logs(facts: &Extraction) -> impl Iterator<Item = Statement> {
    (0i32..).zip(&facts.logs).map(|(position, line)| {
        query("INSERT INTO core.logs VALUES ($4, $1, $2, $3)")
            .bind(position)
            .bind(text(line.program))
            .bind(&*line.message)
    })
}

fn balance_changes(facts: &Extraction) -> impl Iterator<Item = Statement> {
    (0i32..).zip(&facts.balance_changes).map(|(position, change)| {
        query("INSERT INTO core.balance_changes VALUES ($8, $1, $2, $3, $4, $5, $6::numeric, $7::numeric)")
            .bind(position)
            .bind(key_at(facts, change.account))
            .bind(text(change.mint))
            .bind(text(change.owner))
            .bind(i16::from(change.decimals))
            .bind(change.pre_amount.to_string())
            .bind(change.post_amount.to_string())
    })
}

fn ledger_entry(content_hash: [u8; 32]) -> Statement {
    query(
        "INSERT INTO ops.ledger_entries AS e VALUES ($2, 'core', 1, $1, 'succeeded')
         ON CONFLICT (transaction_id, processor) DO UPDATE
         SET processor_version = excluded.processor_version, input_hash = excluded.input_hash,
             status = excluded.status, attempt_count = e.attempt_count + 1, finished_at = now()",
    )
    .bind(content_hash)
}

fn key_at(facts: &Extraction, index: u8) -> Option<String> {
    text(facts.keys.get(usize::from(index)).copied())
}

fn text(address: Option<Address>) -> Option<String> {
    address.as_ref().map(Address::to_string)
}
