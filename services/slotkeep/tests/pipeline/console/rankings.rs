//! The four aggregate tables equal a plain GROUP BY over the views, whatever has happened to core.

use slotkeep_simchain::{Address, Block, Draft, Keypair, Traffic, Version};

use super::{api, lines};
use crate::harness::{Bed, Running};

const ENTITY_FIELDS: [&str; 5] = ["key", "transactions", "min_slot", "max_slot", "occurrences"];
const PROGRAM_FIELDS: [&str; 7] =
    ["key", "transactions", "min_slot", "max_slot", "outer_instructions", "inner_instructions", "log_lines"];
const ENTITIES: [(&str, &str); 3] = [
    ("mints", "SELECT mint AS key, signature, slot FROM core.balance_changes"),
    ("owners", "SELECT owner AS key, signature, slot FROM core.balance_changes"),
    ("account-keys", "SELECT account_key AS key, signature, slot FROM core.account_keys"),
];
const PROGRAMS: &str = "SELECT program_id AS key, signature, slot, 'outer' AS place FROM core.instructions
                        UNION ALL SELECT program_id, signature, slot, 'inner' FROM core.inner_instructions
                        UNION ALL SELECT program_id, signature, slot, 'log' FROM core.logs";

async fn grouped(bed: &Bed, mentions: &str, counts: &str) -> Vec<String> {
    bed.rows(&format!(
        "SELECT key, count(DISTINCT signature), min(slot), max(slot), {counts} FROM ({mentions}) m
         WHERE key IS NOT NULL GROUP BY key ORDER BY 2 DESC, key COLLATE \"C\""
    ))
    .await
}

/// Returns how each table's top rows were counted.
async fn assert_exact(bed: &Bed, console: &Running) -> Vec<String> {
    let by_place = ["outer", "inner", "log"]
        .map(|place| format!("count(*) FILTER (WHERE place = '{place}')"))
        .join(", ");
    let mut tables = vec![("programs", &PROGRAM_FIELDS[..], grouped(bed, PROGRAMS, &by_place).await)];
    for (path, mentions) in ENTITIES {
        tables.push((path, &ENTITY_FIELDS, grouped(bed, mentions, "count(*)").await));
    }
    let mut ways = Vec::new();
    for (path, fields, expected) in tables {
        assert_eq!(
            lines(&api(console, &format!("{path}?limit=5000")).await["rows"], fields),
            expected,
            "{path}"
        );
        let top = api(console, &format!("{path}?limit=1")).await;
        assert_eq!(lines(&top["rows"], fields), expected[..1], "{path}");
        ways.push(top["counted"].as_str().unwrap().to_owned());
        // Typed keys come from the summaries if they are tracked, and else through the indexes.
        for line in expected.iter().take(1).chain(expected.last()) {
            let typed = api(console, &format!("{path}?key={}", line.split('|').next().unwrap())).await;
            assert_eq!(lines(&typed["rows"], fields), std::slice::from_ref(line), "{path}");
        }
    }
    ways
}

async fn assert_exact_from_summaries(bed: &Bed, console: &Running) {
    bed.wait_for_count("ops.summary_marks", 0).await;
    assert_eq!(assert_exact(bed, console).await, ["from_summaries"; 4]);
    // A store this small shows only the top of the summaries.
    for (subject, (_, mentions)) in ["mint", "owner", "account_key"].into_iter().zip(ENTITIES) {
        let expected = grouped(bed, mentions, "count(*)").await;
        let tracked = format!(
            "SELECT key, k.transactions, min(min_slot), max(max_slot), k.occurrences
             FROM ops.summary_keys k LEFT JOIN ops.summary_counts ON key_id = id
             WHERE subject = '{subject}' GROUP BY id"
        );
        for line in bed.rows(&tracked).await {
            assert!(expected.contains(&line), "{subject}: {line}");
        }
    }
}

/// Imports into a span of its own.
async fn import_apart(bed: &Bed, blocks: &[Block]) {
    bed.execute(
        "SELECT setval(s, nextval(s) + 20000) FROM pg_get_serial_sequence('raw.transactions', 'id') s",
    )
    .await;
    bed.import_blocks(blocks).await;
}

fn traffic(slot: u64) -> Block {
    Traffic { transactions_per_block: 40, ..Traffic::new(3).unbroken() }.block(slot).unwrap()
}

/// `count` transactions that each move a token of one owner, who is also an account key.
fn paying(owner: Address, slot: u64, count: u64) -> Block {
    let pay = |number| {
        let mut draft = Draft::new(Keypair::numbered(slot + number), Version::Legacy).transfer(owner, 1);
        let mint = Address::numbered(slot);
        draft.holdings.push(slotkeep_simchain::Holding {
            account: owner,
            mint,
            owner,
            decimals: 0,
            before: 0,
            after: 1,
        });
        draft.build()
    };
    Block::new(slot, slot - 1, (0..count).map(pay).collect())
}

#[tokio::test]
async fn a_small_store_is_counted_directly_while_nothing_summarises_it() {
    let bed = Bed::new().await;
    bed.import_blocks(&[traffic(500), traffic(9_000_000)]).await;
    bed.execute("TRUNCATE ops.summary_keys, ops.summary_counts, ops.summary_spans; INSERT INTO ops.summary_marks VALUES (0)").await;
    let console = bed.run(&["--role", "console"]).await;
    assert_eq!(assert_exact(&bed, &console).await, ["directly"; 4]);
}

#[tokio::test]
async fn a_key_that_becomes_frequent_is_also_counted_where_it_was_rare() {
    let (bed, key) = (Bed::new().await, Address::numbered(77));
    let console = bed.run(&["--role", "console", "--role", "core-extract"]).await;
    for blocks in [[traffic(500), paying(key, 600, 1)], [traffic(9_000_000), paying(key, 9_000_100, 5)]] {
        import_apart(&bed, &blocks).await;
        assert_exact_from_summaries(&bed, &console).await;
    }
    for path in ["owners", "account-keys"] {
        let typed = api(&console, &format!("{path}?key={key}")).await;
        assert_eq!(typed["counted"], "from_summaries");
        assert_eq!(lines(&typed["rows"], &["transactions", "min_slot", "max_slot"]), ["6|600|9000100"]);
    }
}

#[tokio::test]
async fn summaries_stay_exact_through_enrichment_forced_replay_and_retention() {
    let bed = Bed::new().await;
    let console = bed.run(&["--role", "console", "--role", "core-extract"]).await;
    let (whole, mut bare) = (traffic(500), traffic(500));
    for meta in bare.transactions.iter_mut().filter_map(|transaction| transaction.meta.as_mut()) {
        (meta.log_messages, meta.inner_instructions) = (None, None);
    }
    import_apart(&bed, &[bare, traffic(9_000_000)]).await;
    import_apart(&bed, &[traffic(9_000_001), traffic(9_000_002)]).await;
    assert_exact_from_summaries(&bed, &console).await;

    bed.import_blocks(&[whole]).await;
    assert!(bed.count("core.logs WHERE slot = 500").await > 0);
    assert_exact_from_summaries(&bed, &console).await;

    bed.slotkeep(&["replay", "--slots", "0..9000001", "--force"]).await.ok();
    assert_exact_from_summaries(&bed, &console).await;

    // One span goes whole, and half of the other.
    bed.slotkeep(&["retain", "--drop-core-before", "9000002"]).await.ok();
    assert_eq!(bed.rows("SELECT DISTINCT slot FROM core.transactions").await, ["9000002"]);
    assert_exact_from_summaries(&bed, &console).await;
}
