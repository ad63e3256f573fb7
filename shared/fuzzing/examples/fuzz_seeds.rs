//! Writes the fuzzers' first inputs, made from the simulated chain, to `FOLDER/TARGET/`.

#![allow(clippy::unwrap_used)]

use std::{fs, path::PathBuf};

use prost::Message;
use serde_json::{Value, json};
use slotkeep_fuzzing::{TARGETS, parcel_of};
use slotkeep_model::{
    Code,
    document::decompress,
    observation::Sighting,
    parcel::{BatchId, Parcel},
    replay::read_request,
};
use slotkeep_simchain::{Block, Encoding, Traffic, addresses::TOKEN_PROGRAM};

fn main() -> std::io::Result<()> {
    let corpus = PathBuf::from(std::env::args_os().nth(1).expect("usage: fuzz_seeds FOLDER"));
    for (target, _) in TARGETS {
        fs::create_dir_all(corpus.join(target))?;
        for (number, seed) in seeds(target).into_iter().enumerate() {
            fs::write(corpus.join(format!("{target}/seed-{number}")), seed)?;
        }
    }
    Ok(())
}

fn seeds(target: &str) -> Vec<Vec<u8>> {
    let texts = |texts: &[&str]| texts.iter().map(|text| text.as_bytes().to_vec()).collect();
    let parcels = || saved_answers().into_iter().map(|text| parcel_of(&text));
    match target {
        "splitter" => texts(&[
            "{\"a\":\"}\\\"\"}\r\n{\"b\":[{}]}\n",
            "[{},\n null, {\n\"a\":\n{\"b\":\"\\\\\"}}]",
            "{\"cut\":[\n{\"a\":1}\n<html>\n{\"cut\":\"x\n{}",
        ]),
        "records" => saved_answers(),
        "logs" => texts(&[
            ">0\n\"hello\0\n>1\n>2\n<\n!oops\n<\n>1\n<",
            "?0\n>1\n?2\n>0\nProgram # invoke [3]\nProgram # success\nProgram # failed: x\nLog truncated\n<",
        ]),
        "bus" => {
            parcels().map(|parcel| with_other_outcomes(parcel).encode(BatchId::default()).into()).collect()
        }
        "document" => parcels()
            .map(|parcel| decompress(&parcel.sightings[0].document().unwrap().body).unwrap().into())
            .collect(),
        "replay" => requests(),
        _ => unreachable!("{target} has no seeds"),
    }
}

/// The shortest transaction of each version and outcome, as a block, a result and an envelope.
fn saved_answers() -> Vec<Vec<u8>> {
    let mut transactions: Vec<_> = (0..100).map(|index| Traffic::new(1).transaction(9, index)).collect();
    transactions.retain(|it| {
        it.meta
            .as_ref()
            .is_some_and(|meta| meta.inner_instructions.as_ref().is_some_and(|groups| !groups.is_empty()))
    });
    let kind = |it: &slotkeep_simchain::Transaction| (it.message.version.number(), it.failure().is_some());
    transactions.sort_by_key(|it| (kind(it), it.keys().count()));
    transactions.dedup_by_key(|it| kind(it));
    let answers = transactions.into_iter().flat_map(|transaction| {
        let block = Block::new(9, 8, vec![transaction]);
        let result = |encoding| {
            let mut result =
                serde_json::from_str::<Value>(&block.to_json_text(encoding)).unwrap()["transactions"][0]
                    .take();
            result["slot"] = 9.into();
            result
        };
        let envelope = json!({"jsonrpc": "2.0", "id": 1, "result": result(Encoding::Json)});
        [block.to_json_text(Encoding::Base64), result(Encoding::Base58).to_string(), envelope.to_string()]
    });
    answers.map(String::into_bytes).collect()
}

fn with_other_outcomes(mut parcel: Parcel) -> Parcel {
    let signal = Sighting { outcome: None, ..parcel.sightings[0].clone() };
    let fruitless = |error| signal.fruitless(signal.witness.clone(), error);
    let error = Code::SlotMismatch.error("another slot");
    parcel.sightings.extend([fruitless(None), fruitless(Some(&error)), signal.clone()]);
    parcel
}

fn requests() -> Vec<Vec<u8>> {
    let requests = [
        json!({"id": "a", "mode": "slots", "min_slot": 1, "max_slot": 2, "force": true, "limit": 5}),
        json!({"id": "b", "mode": "signatures", "signatures": ["1".repeat(64), " "]}),
        json!({"id": "c", "mode": "program", "program": TOKEN_PROGRAM, "scope": "inner", "concurrency": 2}),
        json!({"id": "d", "mode": "stale"}),
    ];
    let both_forms = |request: Value| {
        let json = request.to_string().into_bytes();
        [read_request(&json).unwrap().0.message().encode_to_vec(), json]
    };
    requests.into_iter().flat_map(both_forms).collect()
}

#[test]
fn every_check_holds_for_its_seeds_whole_cut_and_damaged() {
    for (target, check) in TARGETS {
        for seed in seeds(target) {
            check(&seed);
            for position in (0..seed.len()).step_by(1 + seed.len() / 16) {
                check(&seed[..position]);
                let mut damaged = seed.clone();
                damaged[position] ^= 1;
                check(&damaged);
            }
        }
    }
}
