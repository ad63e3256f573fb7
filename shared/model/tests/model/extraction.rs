//! The core facts, including those of transactions that have broken other indexers.

use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};
use slotkeep_model::{
    Address,
    extract::{BalanceChange, KeyLayout, Version, extract},
};

use crate::sample::{
    CALLEE, FORMATS, Format, MINT, OWNER, PROGRAM, Sample, edited, invoke, key, parse, seeded, success,
};

type Attribution = (Option<Address>, Option<u16>, Option<u16>);
const NOBODY: Attribution = (None, None, None);

fn attribution(mut result: Value, lines: &[String]) -> Vec<Attribution> {
    result["meta"]["logMessages"] = json!(lines);
    let document = parse(&result);
    extract(&document)
        .logs
        .iter()
        .map(|line| (line.program, line.outer_position, line.inner_position))
        .collect()
}

fn token_changes(edits: &[(&str, Value)]) -> Vec<BalanceChange> {
    let changes = extract(&parse(&edited(edits))).balance_changes;
    changes.into_iter().filter(|change| change.mint.is_some()).collect()
}

const RECEIVED: BalanceChange = BalanceChange {
    account: 1,
    mint: Some(MINT),
    owner: Some(OWNER),
    pre_owner: Some(OWNER),
    decimals: 6,
    pre_amount: 0,
    post_amount: 1_500_000,
};

#[test]
fn a_transaction_with_lookups_gives_all_its_facts() {
    let document = parse(&edited(&[]));
    let facts = extract(&document);
    assert_eq!((facts.version, facts.success, facts.is_vote), (Version::V0, Some(true), false));
    assert_eq!((facts.fee, facts.compute_units, facts.logs_truncated), (Some(5700), Some(1200), Some(false)));
    assert_eq!(facts.keys[1..], [key(1), PROGRAM, CALLEE, key(51), key(52)]);
    let layout = KeyLayout {
        signers: 1,
        readonly_signers: 0,
        readonly_unsigned: 2,
        static_keys: 4,
        loaded_writable: 1,
    };
    assert_eq!(facts.layout, layout);

    let calls: Vec<_> = facts
        .instructions
        .iter()
        .map(|call| (call.inner_position, call.program, call.accounts, call.data))
        .collect();
    assert_eq!(calls, [(None, 2, &[0, 1, 3][..], &[0, 0, 9, 255][..]), (Some(0), 3, &[1], &[0, 3])]);

    let paid = BalanceChange {
        account: 0,
        mint: None,
        owner: None,
        pre_owner: None,
        decimals: 9,
        pre_amount: 100_000,
        post_amount: 94_300,
    };
    assert_eq!(facts.balance_changes, [paid, RECEIVED]);
}

#[test]
fn without_metadata_only_the_message_is_known() {
    let document = parse(&edited(&[("/meta", Value::Null)]));
    let facts = extract(&document);
    assert_eq!(
        (facts.success, facts.fee, facts.compute_units, facts.logs_truncated),
        (None, None, None, None)
    );
    assert_eq!((facts.keys.len(), facts.instructions.len()), (4, 1));
    assert!(facts.logs.is_empty() && facts.balance_changes.is_empty());
}

#[test]
fn nul_is_replaced_in_facts_and_kept_in_the_document() {
    let edits = [("/meta/logMessages", json!(["a\0b"])), ("/meta/err", json!({"Novel": "\0 \\u0000 \\\0"}))];
    let document = parse(&edited(&edits));
    let facts = extract(&document);
    assert_eq!(facts.logs[0].message, "a\u{fffd}b");
    let error: Value = serde_json::from_str(&facts.error.unwrap()).unwrap();
    assert_eq!(error["Novel"], "\u{fffd} \\u0000 \\\u{fffd}");
    assert!(document.encode().windows(3).any(|bytes| bytes == b"a\0b"));
}

#[test]
fn amounts_are_exact_to_the_largest() {
    let document = parse(&edited(&[
        ("/meta/preBalances/0", json!(1_u64 << 63)),
        ("/meta/postTokenBalances/0/uiTokenAmount/amount", json!(u64::MAX.to_string())),
    ]));
    let changes = extract(&document).balance_changes;
    assert_eq!((changes[0].pre_amount, changes[1].post_amount), (1 << 63, u64::MAX));
}

#[test]
fn token_balances_are_compared_from_both_sides() {
    let post = edited(&[])["meta"]["postTokenBalances"].clone();
    let unchanged = ("/meta/preTokenBalances", post);
    let spent = BalanceChange { pre_amount: 1_500_000, post_amount: 0, ..RECEIVED };

    let opened = token_changes(&[("/meta/preTokenBalances", json!([]))]);
    assert_eq!(opened, [BalanceChange { pre_owner: None, ..RECEIVED }]);
    assert_eq!(token_changes(&[unchanged.clone(), ("/meta/postTokenBalances", json!([]))]), [spent]);
    assert_eq!(token_changes(&[("/meta/postTokenBalances", json!([]))]), [], "closed while empty");

    let given_away = token_changes(&[unchanged.clone(), ("/meta/postTokenBalances/0/owner", json!(key(9)))]);
    assert_eq!(given_away, [BalanceChange { owner: Some(key(9)), pre_amount: 1_500_000, ..RECEIVED }]);
    assert_eq!(token_changes(&[unchanged.clone(), ("/meta/preTokenBalances/0/owner", Value::Null)]), []);

    let reopened = token_changes(&[unchanged, ("/meta/postTokenBalances/0/mint", json!(key(9)))]);
    assert_eq!(reopened, [spent, BalanceChange { mint: Some(key(9)), pre_owner: None, ..RECEIVED }]);
}

#[test]
fn early_messages_with_repeated_keys_and_loose_headers_are_extracted() {
    let mut sample = Sample::new(Format::Legacy);
    sample.header = [1, 2, 9];
    sample.keys[3] = sample.keys[0];
    let mut result = sample.base64();
    result["meta"]["preBalances"][3] = json!(100_000);
    result["meta"]["postBalances"][3] = json!(94_300);
    let document = parse(&result);
    let facts = extract(&document);
    assert_eq!((facts.layout.readonly_signers, facts.layout.readonly_unsigned), (1, 3));
    assert_eq!(facts.balance_changes.iter().filter(|change| change.mint.is_none()).count(), 1);
}

#[test]
fn callers_follow_stack_heights_and_are_never_guessed() {
    let heights = json!([2, 3, 4, 3, 2, null, 3, 2, 0, 2, 4, 2, 3, u32::MAX]);
    let calls = heights
        .as_array()
        .unwrap()
        .iter()
        .map(|height| json!({"programIdIndex": 3, "accounts": [], "data": "", "stackHeight": height}));
    let document = parse(&edited(&[("/meta/innerInstructions/0/instructions", calls.collect())]));
    let instructions = extract(&document).instructions;
    let parents: Value = instructions[1..].iter().map(|inner| inner.parent_position).collect();
    assert_eq!(parents, json!([null, 0, 1, 0, null, null, null, null, null, null, null, null, 11, null]));
    assert_eq!(instructions.last().unwrap().stack_height, None);
}

#[test]
fn a_line_belongs_to_the_call_on_top_of_the_stack() {
    let lines = [
        "before any call".to_owned(),
        invoke(PROGRAM, 1),
        format!("Program log: {}", invoke(CALLEE, 2)),
        format!("Program log: x\n{}", success(PROGRAM)),
        "Program log: success".to_owned(),
        invoke(CALLEE, 2),
        format!("Program {CALLEE} failed: panicked\nat line 2"),
        success(PROGRAM),
        "after the calls".to_owned(),
    ];
    let (outer, inner) = ((Some(PROGRAM), Some(0), None), (Some(CALLEE), Some(0), Some(0)));
    assert_eq!(
        attribution(edited(&[]), &lines),
        [NOBODY, outer, outer, outer, outer, inner, inner, outer, NOBODY]
    );
}

#[test]
fn attribution_ends_at_the_first_doubt() {
    for doubt in ["Log truncated".to_owned(), invoke(CALLEE, 3), invoke(CALLEE, 1), success(CALLEE)] {
        let lines = [invoke(PROGRAM, 1), doubt, success(PROGRAM), invoke(PROGRAM, 1)];
        assert_eq!(
            attribution(edited(&[]), &lines),
            [(Some(PROGRAM), Some(0), None), NOBODY, NOBODY, NOBODY]
        );
    }
}

#[test]
fn positions_pass_over_precompiles_and_give_up_on_a_mismatch() {
    let mut sample = Sample::new(Format::Legacy);
    sample.keys.push("Ed25519SigVerify111111111111111111111111111".parse().unwrap());
    sample.instructions.extend([(4, vec![], vec![1]), (2, vec![], vec![]), (2, vec![], vec![])]);
    let calls = [
        (invoke(PROGRAM, 1), (Some(PROGRAM), Some(0), None)),
        (invoke(key(9), 2), (Some(key(9)), None, None)),
        (success(key(9)), (Some(key(9)), None, None)),
        (invoke(CALLEE, 2), (Some(CALLEE), None, None)),
        (success(CALLEE), (Some(CALLEE), None, None)),
        (success(PROGRAM), (Some(PROGRAM), Some(0), None)),
        (invoke(PROGRAM, 1), (Some(PROGRAM), Some(2), None)),
        (success(PROGRAM), (Some(PROGRAM), Some(2), None)),
        (invoke(CALLEE, 1), (Some(CALLEE), None, None)),
    ];
    let (lines, expected): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
    assert_eq!(attribution(sample.base64(), &lines), expected);
}

#[test]
fn the_priority_fee_is_what_was_offered_and_paid() {
    let limit = |units: u32| (4, vec![], [&[2], &units.to_le_bytes()[..]].concat());
    let price = |micro_lamports: u64| (4, vec![], [&[3], &micro_lamports.to_le_bytes()[..]].concat());
    let two_precompiled_signatures = (5, vec![], vec![2]);
    let cases = [
        (Format::Legacy, vec![], Some(10_000), Some(0)),
        (Format::Legacy, vec![limit(1001), price(1000)], Some(5002), Some(2)),
        (Format::Legacy, vec![limit(u32::MAX), price(1000)], None, Some(1400)),
        (Format::Legacy, vec![limit(1001), price(u64::MAX)], Some(0), Some(0)),
        (Format::V0, vec![price(1000)], Some(5203), Some(203)),
        (Format::V0, vec![price(1000), two_precompiled_signatures], Some(15_203), Some(203)),
        (Format::V0, vec![price(1000)], None, None),
        (Format::Legacy, vec![(4, vec![], vec![0, 9, 9, 0, 0, 77, 0, 0, 0])], None, Some(77)),
        (FORMATS[2], vec![limit(1001), price(1000)], Some(5700), Some(700)),
        (FORMATS[3], vec![limit(1001), price(1000)], Some(5000), Some(0)),
    ];
    for (case, (format, instructions, fee, expected)) in cases.into_iter().enumerate() {
        let mut sample = Sample::new(format);
        let programs =
            ["ComputeBudget111111111111111111111111111111", "KeccakSecp256k11111111111111111111111111111"];
        sample.keys.extend(programs.map(|program| program.parse::<Address>().unwrap()));
        sample.instructions.extend(instructions);
        let mut result = sample.base64();
        match fee {
            Some(fee) => result["meta"]["fee"] = json!(fee),
            None => result["meta"] = Value::Null,
        }
        assert_eq!(extract(&parse(&result)).priority_fee, expected, "case {case}");
    }
}

#[test]
fn a_vote_is_a_legacy_transaction_with_one_voting_instruction() {
    let (tower_sync, withdraw) = (14, 3);
    for (format, instructions, discriminant, expected) in [
        (Format::Legacy, 1, tower_sync, true),
        (Format::Legacy, 1, withdraw, false),
        (Format::Legacy, 2, tower_sync, false),
        (Format::V0, 1, tower_sync, false),
    ] {
        let mut sample = Sample::new(format);
        sample.keys[2] = "Vote111111111111111111111111111111111111111".parse().unwrap();
        sample.instructions = vec![(2, vec![], vec![discriminant, 0, 0, 0]); instructions];
        assert_eq!(parse(&sample.base64()).is_vote(), expected);
    }
}

fn log_line() -> impl Strategy<Value = String> {
    let program = || prop::sample::select(vec![PROGRAM, CALLEE]);
    prop_oneof![
        4 => (program(), 1..3_u32).prop_map(|(program, depth)| invoke(program, depth)),
        2 => program().prop_map(success),
        1 => "Program [1z]{31,45} (invoke \\[[0-9]{0,25}\\]|success|failed: .)",
        1 => ".{0,12}|Log truncated",
    ]
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_logs_give_one_row_a_line_and_positions_that_name_its_program(lines in vec(log_line(), 0..8)) {
        let rows = attribution(edited(&[]), &lines);
        prop_assert_eq!(rows.len(), lines.len());
        let positioned = [(Some(PROGRAM), Some(0), None), (Some(CALLEE), Some(0), Some(0))];
        for row in rows {
            prop_assert!(matches!(row, (_, None, None)) || positioned.contains(&row));
        }
    }
}
