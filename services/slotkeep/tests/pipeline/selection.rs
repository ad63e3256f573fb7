//! The filters and paging that exports, campaigns and the console share, against plain SQL on the views.

use slotkeep_model::{Address, Scope, Slot, observation::Time};
use slotkeep_simchain::{
    Traffic,
    addresses::{COMMON_PROGRAM, INNER_PROGRAM, LOADED_ADDRESS, RARE_PROGRAM, VOTE_PROGRAM},
};
use slotkeep_store::{
    DEFAULT_PARTITION_SLOTS, Direction, Entity, LedgerStatus, Position, ProcessingState, Scan, Selection,
    Store, WithinSlot,
};

use crate::harness::Bed;

/// A selection, and the same as a condition on `raw.transactions`.
type Case = (Selection, String);

fn case(condition: impl Into<String>, set: impl FnOnce(&mut Selection)) -> Case {
    let mut selection = Selection::default();
    set(&mut selection);
    (selection, condition.into())
}

fn in_core(relation: &str, column: &str, value: impl std::fmt::Display) -> String {
    format!("signature IN (SELECT signature FROM core.{relation} WHERE {column} = '{value}')")
}

fn program_case(program: Address, scope: Scope) -> Case {
    make_programs_case(&[program], scope)
}

fn make_programs_case(programs: &[Address], scope: Scope) -> Case {
    let relations: &[_] = match scope {
        Scope::Any => &["instructions", "inner_instructions", "logs"],
        Scope::Outer => &["instructions"],
        Scope::Inner => &["inner_instructions"],
        Scope::Logs => &["logs"],
    };
    let conditions: Vec<_> = relations
        .iter()
        .flat_map(|relation| programs.iter().map(|program| in_core(relation, "program_id", program)))
        .collect();
    case(format!("({})", conditions.join(" OR ")), |selection| {
        (selection.programs, selection.scope) = (programs.to_vec(), scope);
    })
}

fn entity_case(entity: Entity, address: Address) -> Case {
    let relation = if entity == Entity::AccountKey { "account_keys" } else { "balance_changes" };
    case(in_core(relation, entity.into(), address), |selection| selection.set_entity(entity, address))
}

fn narrowed((mut selection, condition): Case, first: u64, last: u64) -> Case {
    (selection.min_slot, selection.max_slot) = (Slot::try_from(first).ok(), Slot::try_from(last).ok());
    (selection, format!("{condition} AND slot BETWEEN {first} AND {last}"))
}

/// Reads the first page, then the rest with a new scan that resumes after it.
async fn read(store: &Store, selection: &Selection, direction: Direction, order: WithinSlot) -> Vec<String> {
    let mut reading = store.begin_reading().await.unwrap();
    let scan = || Scan::new(selection.clone(), direction, order);
    let mut found = reading.next_page(&mut scan(), 7).await.unwrap();
    let mut rest = scan().after(found.last().map(Position::from));
    loop {
        let page = reading.next_page(&mut rest, 100).await.unwrap();
        if page.is_empty() {
            return found.iter().map(|raw| raw.signature.to_string()).collect();
        }
        found.extend(page);
    }
}

/// Returns how many of the cases select anything.
async fn check(bed: &Bed, cases: Vec<Case>) -> usize {
    let store = Store::open(&bed.postgres.url().to_string(), DEFAULT_PARTITION_SLOTS).await.unwrap();
    let mut not_empty = 0;
    for (selection, condition) in cases {
        let query = format!("SELECT signature FROM raw.transactions WHERE {condition}");
        let up = bed.rows(&format!("{query} ORDER BY slot, tx_index, signature")).await;
        let down = bed.rows(&format!("{query} ORDER BY slot DESC, signature DESC")).await;
        assert_eq!(
            read(&store, &selection, Direction::Ascending, WithinSlot::Execution).await,
            up,
            "{condition}"
        );
        assert_eq!(
            read(&store, &selection, Direction::Descending, WithinSlot::Signature).await,
            down,
            "{condition}"
        );
        not_empty += usize::from(!up.is_empty());
    }
    not_empty
}

async fn commonest(bed: &Bed, column: &str) -> Address {
    let query = format!("SELECT mode() WITHIN GROUP (ORDER BY {column}) FROM core.balance_changes");
    bed.rows(&query).await[0].parse().unwrap()
}

#[tokio::test]
async fn each_filter_selects_what_the_views_say_across_buckets_and_partitions() {
    let bed = Bed::new().await;
    let traffic = Traffic { transactions_per_block: 60, ..Traffic::new(3).unbroken() };
    let blocks: Vec<_> = traffic.blocks([5, 1023, 1024, 1025, 9000, 9_000_000]).collect();
    bed.import_blocks(&blocks).await;
    bed.execute(
        "UPDATE raw.transactions SET tx_index = NULL WHERE tx_index % 9 = 0;
         UPDATE raw.transactions SET processing_state = 'failed' WHERE tx_index = 1;
         UPDATE raw.transactions SET processing_state = 'received' WHERE tx_index = 2;
         UPDATE ops.ledger_entries SET status = 'failed'
         WHERE transaction_id IN (SELECT id FROM raw.transactions WHERE tx_index = 1);
         DELETE FROM ops.ledger_entries WHERE transaction_id IN (SELECT id FROM raw.transactions WHERE tx_index = 2);
         UPDATE raw.slots SET block_time = NULL WHERE slot = 1024",
    )
    .await;
    let signature = blocks[2].transactions[4].signature().to_string();
    let fragment = |text: &str| {
        case(format!("strpos(signature, '{text}') > 0"), |wanted| {
            wanted.signature_fragment = Some(text.into())
        })
    };
    let ledger = |condition, status| case(condition, |wanted| wanted.ledger_status = Some(status));
    let time = |block: usize| blocks[block].block_time.and_then(Time::from_seconds);
    let (common, failed) = (Address(COMMON_PROGRAM.0), in_core("transactions", "success", false));
    let (mut combined, by_mint) = entity_case(Entity::Mint, commonest(&bed, "mint").await);
    (combined.programs, combined.scope, combined.success) = (vec![common], Scope::Outer, Some(true));
    let by_program = program_case(common, Scope::Outer).1;
    let several = [RARE_PROGRAM.0, INNER_PROGRAM.0, [9; 32], COMMON_PROGRAM.0, VOTE_PROGRAM.0].map(Address);

    let cases = vec![
        case("true", |_| {}),
        narrowed(case("true", |_| {}), 1023, 1025),
        fragment("a"),
        fragment(&signature[30..50]),
        fragment(&signature[..8]),
        fragment(&signature),
        case("slot IN (1023, 1025)", |wanted| (wanted.since, wanted.until) = (time(1), time(3))),
        case("slot >= 9000", |wanted| wanted.since = time(4)),
        case("tx_index = 1", |wanted| wanted.state = Some(ProcessingState::Failed)),
        ledger("tx_index = 1", LedgerStatus::Failed),
        ledger("tx_index = 2", LedgerStatus::NotStarted),
        ledger("coalesce(tx_index, 0) NOT IN (1, 2)", LedgerStatus::Succeeded),
        case(&failed, |wanted| wanted.success = Some(false)),
        case(format!("NOT {failed}"), |wanted| wanted.success = Some(true)),
        program_case(Address(RARE_PROGRAM.0), Scope::Any),
        program_case(Address(INNER_PROGRAM.0), Scope::Any),
        program_case(Address(INNER_PROGRAM.0), Scope::Inner),
        program_case(common, Scope::Logs),
        make_programs_case(&several, Scope::Any),
        make_programs_case(&several, Scope::Outer),
        make_programs_case(&several, Scope::Logs),
        narrowed(make_programs_case(&several, Scope::Inner), 1024, 9000),
        narrowed(program_case(common, Scope::Outer), 1024, 9000),
        narrowed(program_case(common, Scope::Any), 6, 1024),
        entity_case(Entity::Owner, commonest(&bed, "owner").await),
        entity_case(Entity::AccountKey, Address(LOADED_ADDRESS.0)),
        (combined, format!("{by_mint} AND {by_program} AND NOT {failed}")),
    ];
    let count = cases.len();
    assert_eq!(check(&bed, cases).await, count);

    let matching_nothing = vec![
        fragment("%"),
        ledger("false", LedgerStatus::Running),
        case("false", |wanted| wanted.until = Time::from_seconds(0)),
        program_case(Address(INNER_PROGRAM.0), Scope::Outer),
        program_case(Address(LOADED_ADDRESS.0), Scope::Any),
        entity_case(Entity::AccountKey, Address([9; 32])),
        narrowed(program_case(common, Scope::Any), 1026, 8999),
    ];
    assert_eq!(check(&bed, matching_nothing).await, 0);
}

#[tokio::test]
async fn an_address_that_fills_a_bucket_is_paged_like_any_other() {
    let bed = Bed::new().await;
    let traffic = Traffic { transactions_per_block: 290, vote_percent: 97, ..Traffic::new(4).unbroken() };
    bed.import_blocks(&traffic.blocks(1023..=1031).chain(traffic.blocks([2048])).collect::<Vec<_>>()).await;
    let votes = || entity_case(Entity::AccountKey, Address(VOTE_PROGRAM.0));
    // Indexes that advance at different rates, and yield some transactions twice.
    let programs = [VOTE_PROGRAM.0, COMMON_PROGRAM.0, INNER_PROGRAM.0].map(Address);
    let [any, outer] = [Scope::Any, Scope::Outer].map(|scope| make_programs_case(&programs, scope));
    assert_eq!(check(&bed, vec![votes(), narrowed(votes(), 1026, 1029), any, outer]).await, 4);
}

#[tokio::test]
async fn a_program_that_only_the_logs_name_is_found() {
    let (bed, mut block) = (Bed::new().await, Traffic::new(5).unbroken().block(7).unwrap());
    let program = Address([8; 32]);
    let lines = vec![format!("Program {program} invoke [1]"), format!("Program {program} success")];
    block.transactions[0].meta.as_mut().unwrap().log_messages = Some(lines);
    bed.import_blocks(&[block]).await;
    assert_eq!(
        check(&bed, vec![program_case(program, Scope::Logs), program_case(program, Scope::Any)]).await,
        2
    );
}
