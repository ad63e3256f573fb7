use std::collections::HashSet;

use slotkeep_simchain::addresses::{COMMON_PROGRAM, INNER_PROGRAM, LOADED_ADDRESS, RARE_PROGRAM};
use slotkeep_simchain::{
    Address, Block, Cloner, Edit, Encoding, Failure, GENESIS_HASH, Hash, Traffic, Transaction,
};
use solana_transaction::versioned::VersionedTransaction;

use crate::clients::traffic;

fn sample() -> Vec<Transaction> {
    Traffic::new(3).unbroken().blocks(1..=20).flat_map(|block| block.transactions).collect()
}

#[test]
fn solanas_own_decoder_accepts_every_version_and_signatures_verify() {
    let mut versions = HashSet::new();
    for transaction in traffic().blocks(1..=10).flat_map(|block| block.transactions) {
        let wire = transaction.to_wire();
        let decoded: VersionedTransaction = wincode::deserialize(&wire).unwrap();
        decoded.sanitize().unwrap();
        assert_eq!(decoded.message.serialize(), transaction.message.to_wire());
        assert_eq!(Transaction::from_wire(&wire).unwrap().message, transaction.message);
        assert!(transaction.verifies());
        let version = transaction.message.version.number();
        assert!(wire.len() <= if version == Some(1) { 4096 } else { 1232 });
        versions.insert(version);

        let mut stripped = transaction;
        Edit::StripConfig.apply(&mut stripped);
        assert_eq!(stripped.verifies(), version != Some(1));
    }
    assert_eq!(versions.len(), 3);
}

#[test]
fn averages_are_within_a_third_of_mainnets() {
    let sample = sample();
    let near = |name: &str, mainnet: f64, measure: fn(&Transaction) -> usize| {
        let average = sample.iter().map(measure).sum::<usize>() as f64 / sample.len() as f64;
        assert!((average / mainnet - 1.0).abs() < 0.33, "{name}: {average}");
    };
    near("wire bytes", 733.0, |transaction| transaction.to_wire().len());
    near("keys", 25.0, |transaction| transaction.keys().count());
    near("instructions", 4.0, |transaction| transaction.message.instructions.len());
    near("log lines", 22.0, |transaction| transaction.logs().unwrap_or_default().len());
    near("inner instructions", 3.0, |transaction| {
        let groups = transaction.meta.iter().flat_map(|meta| &meta.inner_instructions).flatten();
        groups.map(|group| group.instructions.len()).sum()
    });
    near("JSON bytes", 7_800.0, |transaction| {
        Block::new(1, 0, vec![transaction.clone()]).to_json_text(Encoding::Base64).len()
    });
}

#[test]
fn well_known_addresses_appear_only_as_promised() {
    let sample = sample();
    let count = |address| sample.iter().filter(|transaction| transaction.mentions(&address)).count();
    assert!(count(COMMON_PROGRAM) > sample.len() / 2);
    assert!((1..sample.len() / 10).contains(&count(RARE_PROGRAM)));
    assert!(count(INNER_PROGRAM) > 0 && count(LOADED_ADDRESS) > 0);
    for message in sample.iter().map(|transaction| &transaction.message) {
        assert!(!message.account_keys.contains(&LOADED_ADDRESS));
        for instruction in &message.instructions {
            assert_ne!(message.account_keys[usize::from(instruction.program_id_index)], INNER_PROGRAM);
        }
    }
    assert_eq!(GENESIS_HASH.parse::<Hash>().unwrap().to_string(), GENESIS_HASH);
}

#[test]
fn lamports_are_conserved_and_errors_agree_in_both_encodings() {
    let metas: Vec<_> = sample().into_iter().flat_map(|transaction| transaction.meta).collect();
    for meta in &metas {
        assert_eq!(meta.pre_balances.iter().sum::<u64>(), meta.post_balances.iter().sum::<u64>() + meta.fee);
        if let Some(failure) = &meta.err {
            assert_eq!(&Failure::try_from(failure.json.clone()).unwrap(), failure);
        }
    }
    assert!(metas.iter().any(|meta| meta.err.is_some() && meta.log_messages.is_some()));
    assert!(metas.iter().any(|meta| meta.log_messages.is_none() && meta.inner_instructions.is_none()));
}

#[test]
fn blocks_link_over_skipped_slots_and_depend_only_on_seed_and_slot() {
    let traffic = Traffic { transactions_per_block: 1, ..Traffic::new(5) };
    let blocks: Vec<_> = traffic.blocks(0..160).collect();
    assert_eq!(blocks.len(), 150);
    assert!(blocks.iter().any(|block| block.transactions.is_empty()));
    for (parent, child) in blocks.iter().zip(&blocks[1..]) {
        assert_eq!((child.parent_slot, child.previous_blockhash), (parent.slot, parent.blockhash));
        assert_eq!(child.block_height, parent.block_height.map(|height| height + 1));
    }
    assert_eq!(traffic.block(blocks[77].slot).as_ref(), Some(&blocks[77]));
}

#[test]
fn clones_are_distinct_and_valid_with_hot_keys_kept_and_rare_keys_fresh() {
    let originals: Vec<_> = traffic().blocks(1..=2).flat_map(|block| block.transactions).collect();
    let templates: Vec<_> = originals.iter().filter(|transaction| !transaction.is_vote()).collect();
    let cloner = Cloner::new(traffic().blocks(1..=2), templates.len(), 9).unwrap();
    let mut payers = HashSet::<Address>::new();
    let mut recipients = HashSet::new();
    for block in cloner.blocks(10..13) {
        for (clone, template) in block.transactions.iter().zip(&templates) {
            assert!(clone.verifies() && payers.insert(clone.message.account_keys[0]));
            assert_eq!(clone.mentions(&COMMON_PROGRAM), template.mentions(&COMMON_PROGRAM));
            for balance in clone.meta.iter().flat_map(|meta| &meta.pre_token_balances).flatten() {
                assert!(clone.mentions(&balance.owner.unwrap()) && clone.mentions(&balance.mint));
            }
            if template.message.account_keys.len() <= 4 && template.message.lookups.is_empty() {
                assert!(recipients.insert(clone.message.account_keys[1]), "a payment's recipient is fresh");
            }
        }
    }
    assert!(!recipients.is_empty());
}
