//! Log lines are given to the call that wrote them, and never to another program's instruction.
//!
//! Each line of the input is a step of a simulated execution, so that the truth is known:
//!
//! | First byte | Step |
//! |---|---|
//! | `>` | calls the program that the next byte picks |
//! | `<`, `!` | returns, or fails with the rest as its reason |
//! | `"` | the running program logs the rest |
//! | `?` | a call as by `>` that leaves no line |
//! | any other | the line stands in the log as it is, with `#` for an address |
//!
//! From the first step of the last two kinds on, the log is damaged, and the truth is out of reach.

use prost::Message;
use slotkeep_model::{
    Address,
    document::{Document, FORMAT_VERSION},
    extract::extract,
    proto::{self, InnerGroup, InnerInstruction, InnerInstructions, Logs, Meta},
};

/// The fee payer's key, and then the programs'.
const KEYS: u8 = 4;
/// Keeps every count within one byte of the wire format.
const MAX_STEPS: usize = 120;

fn key(index: u8) -> Address {
    Address([index + 100; 32])
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Call {
    program: Address,
    outer: u16,
    inner: Option<u16>,
}

#[derive(Default)]
struct Execution {
    /// Each outer instruction's program, and its inner instructions.
    outers: Vec<(u8, Vec<InnerInstruction>)>,
    stack: Vec<Call>,
    lines: Vec<String>,
    /// The writer of each line before the damage.
    writers: Vec<Option<Call>>,
    is_damaged: bool,
}

impl Execution {
    fn step(&mut self, step: &str) {
        let (kind, rest) = step.split_at_checked(1).unwrap_or_default();
        let program = 1 + rest.bytes().next().unwrap_or(0) % (KEYS - 1);
        match (kind, self.stack.last().copied()) {
            (">", _) => {
                let call = self.call(program);
                self.stack.push(call);
                self.log(format!("Program {} invoke [{}]", call.program, self.stack.len()));
            }
            ("<" | "!", Some(call)) => {
                let end = if kind == "<" { "success".to_owned() } else { format!("failed: {rest}") };
                self.log(format!("Program {} {end}", call.program));
                self.stack.pop();
            }
            ("\"", _) => self.log(format!("Program log: {rest}")),
            ("?", _) => {
                self.is_damaged = true;
                self.call(program);
            }
            _ => {
                self.is_damaged = true;
                self.log(step.replacen('#', &key(1).to_string(), 1));
            }
        }
    }

    fn call(&mut self, program: u8) -> Call {
        let Some(caller) = self.stack.last() else {
            self.outers.push((program, Vec::new()));
            return Call {
                program: key(program),
                outer: (self.outers.len() - 1).try_into().unwrap(),
                inner: None,
            };
        };
        let inners = &mut self.outers[usize::from(caller.outer)].1;
        let stack_height = (self.stack.len() + 1).try_into().ok();
        inners.push(InnerInstruction { program: program.into(), stack_height, ..Default::default() });
        Call { program: key(program), outer: caller.outer, inner: (inners.len() - 1).try_into().ok() }
    }

    fn log(&mut self, line: String) {
        self.lines.push(line);
        if !self.is_damaged {
            self.writers.push(self.stack.last().copied());
        }
    }

    fn document(&self) -> Document {
        let mut wire = [&[1][..], &[7; 64], &[1, 0, KEYS - 1, KEYS]].concat();
        // The last of these is the recent block's hash.
        wire.extend((0..=KEYS).flat_map(|index| key(index).0));
        wire.push(self.outers.len().try_into().unwrap());
        wire.extend(self.outers.iter().flat_map(|(program, _)| [*program, 0, 0]));
        let groups = (0..)
            .zip(&self.outers)
            .map(|(outer_position, (_, inners))| InnerGroup { outer_position, instructions: inners.clone() });
        let meta = Meta {
            pre_balances: vec![0; KEYS.into()],
            post_balances: vec![0; KEYS.into()],
            inner_instructions: Some(InnerInstructions { groups: groups.collect() }),
            logs: Some(Logs { lines: self.lines.iter().map(|line| line.clone().into()).collect() }),
            ..Meta::default()
        };
        let message =
            proto::Document { format_version: FORMAT_VERSION, slot: 1, wire: wire.into(), meta: Some(meta) };
        Document::decode(message.encode_to_vec().into()).unwrap()
    }
}

pub(crate) fn check(input: &[u8]) {
    let mut execution = Execution::default();
    String::from_utf8_lossy(input).split('\n').take(MAX_STEPS).for_each(|step| execution.step(step));
    let document = execution.document();
    let extraction = extract(&document);

    assert_eq!(extraction.logs.len(), execution.lines.len());
    for (number, (line, written)) in extraction.logs.iter().zip(&execution.lines).enumerate() {
        assert_eq!(line.message, written.replace('\0', "\u{fffd}"));
        let call = line.outer_position.map(|outer| Call {
            program: line.program.unwrap(),
            outer,
            inner: line.inner_position,
        });
        if let Some(writer) = execution.writers.get(number) {
            assert_eq!((call, line.program), (*writer, writer.map(|call| call.program)), "line {number}");
        }
        if let Some(Call { program, outer, inner }) = call {
            let (outer_program, inners) = &execution.outers[usize::from(outer)];
            let index =
                inner.map_or(*outer_program, |inner| inners[usize::from(inner)].program.try_into().unwrap());
            assert_eq!(key(index), program, "line {number}");
        }
    }
}
