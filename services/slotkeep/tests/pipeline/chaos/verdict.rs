//! What must hold of a store once its chain has stopped, read through the documented relations.

use super::load::{Load, SOURCES};
use crate::harness::{Bed, START, eventually};

const RELATIONS: [&str; 7] = [
    "raw.transactions",
    "core.transactions",
    "core.account_keys",
    "core.instructions",
    "core.inner_instructions",
    "core.logs",
    "core.balance_changes",
];

/// A row `t` without the columns that tell when, and in what order, it was written.
const CONTENT: &str = "(to_jsonb(t) - '{id, raw_transaction_id, created_at, updated_at}'::text[])::text";

/// Waits until each transaction is in core, each slot is proven, and no work is left.
pub async fn wait_until_complete(bed: &Bed, load: &Load) {
    bed.wait_for_exactly(load.live.signatures()).await;
    let (first, last) = (START + 1, load.tip());
    let whole = format!("ops.coverage WHERE covered @> int8range({first}, {last}, '[]') AND isempty(gaps)");
    bed.wait_for_count(&whole, SOURCES.len().try_into().unwrap()).await;
    eventually("no work is left", async || {
        let work = ["ops.extraction_queue", "ops.feed_outbox", "ops.campaigns WHERE state = 'running'"];
        bed.count(&format!("({}) work", work.map(|rows| format!("SELECT FROM {rows}")).join(" UNION ALL ")))
            .await
            == 0
    })
    .await;
}

pub async fn assert_sound(bed: &Bed) {
    let faults = [
        "raw.conflicts",
        "raw.disagreements",
        "ops.dead_letters WHERE NOT starts_with(encode(payload, 'escape'), 'unreadable ')",
        "ops.campaigns WHERE state = 'rejected' OR failed > 0",
        "ops.processing_ledger WHERE status <> 'succeeded'",
        "(SELECT FROM raw.transactions GROUP BY signature HAVING count(*) > 1) repeated",
        "(SELECT FROM raw.observations GROUP BY observation_key HAVING count(*) > 1) repeated",
        "(SELECT FROM raw.observations GROUP BY signature HAVING sum((status = 'inserted')::int) <> 1) reinserted",
    ];
    for rows in faults {
        assert_eq!(bed.count(rows).await, 0, "{rows}");
    }
    assert_eq!(
        bed.rows("SELECT sum(attempt_count - 1) FROM ops.processing_ledger").await,
        bed.rows("SELECT coalesce(sum(extracted), 0) FROM ops.campaigns").await,
        "a transaction is extracted once, and once more for each replay that counts it"
    );
    bed.slotkeep(&["coverage"]).await.ok();
    bed.slotkeep(&["verify"]).await.ok();
}

pub async fn assert_equal(disturbed: &Bed, undisturbed: &Bed) {
    let both = async |sql: String| tokio::join!(disturbed.rows(&sql), undisturbed.rows(&sql));
    for relation in RELATIONS {
        let (found, expected) = both(format!(
            "SELECT signature, count(*), sum(hashtextextended({CONTENT}, 0)) FROM {relation} t GROUP BY 1 ORDER BY 1"
        ))
        .await;
        assert!(!expected.is_empty(), "{relation} is empty");
        if let Some((line, _)) = found.iter().zip(&expected).find(|(found, expected)| found != expected) {
            let signature = line.split('|').next().unwrap();
            let rows =
                format!("SELECT {CONTENT} FROM {relation} t WHERE signature = '{signature}' ORDER BY 1");
            let (found, expected) = both(rows).await;
            let seen = disturbed
                .rows(&format!("SELECT * FROM raw.observations WHERE signature = '{signature}'"))
                .await;
            panic!("{relation} has {found:#?}\nand not {expected:#?}\nafter {seen:#?}");
        }
        assert_eq!(found.len(), expected.len(), "{relation}");
    }
}
