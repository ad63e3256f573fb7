//! Gives each log line to the program, and where possible the instruction, that wrote it.

use std::borrow::Cow;

use bytes::Bytes;

use super::Instruction;
use crate::{
    Address, base58,
    document::LOG_TRUNCATED,
    programs::{COMPUTE_BUDGET, is_precompile},
};

const NATIVE_PROGRAMS_OF_2020: [solana_message::Address; 6] = [
    solana_message::Address::from_str_const("11111111111111111111111111111111"),
    solana_message::Address::from_str_const("BPFLoader1111111111111111111111111111111111"),
    solana_message::Address::from_str_const("BPFLoader2111111111111111111111111111111111"),
    solana_message::Address::from_str_const("Config1111111111111111111111111111111111111"),
    solana_message::Address::from_str_const("Stake11111111111111111111111111111111111111"),
    solana_message::Address::from_str_const("Vote111111111111111111111111111111111111111"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine<'a> {
    /// `None` outside any call, and from truncation or the first inconsistency onwards.
    pub program: Option<Address>,
    /// `None` when the call cannot be matched with an instruction.
    pub outer_position: Option<u16>,
    /// `None` also for the lines of the outer instruction itself.
    pub inner_position: Option<u16>,
    /// NUL is shown as U+FFFD.
    pub message: Cow<'a, str>,
}

pub(super) fn attribute<'a>(
    lines: &'a [Bytes],
    keys: &[Address],
    instructions: &[Instruction<'_>],
) -> Vec<LogLine<'a>> {
    let mut stack =
        CallStack { frames: Vec::new(), expected: Expected { keys, instructions, inner_lost: false } };
    let mut trusted = true;
    let attributed = lines.iter().map(|line| {
        let writer = if trusted { stack.read(line) } else { Err(Doubt) };
        trusted = writer.is_ok();
        let writer = writer.ok().flatten();
        let position = writer.and_then(|frame| frame.position);
        LogLine {
            program: writer.map(|frame| frame.program),
            outer_position: position.map(|position| position.outer),
            inner_position: position.and_then(|position| position.inner),
            message: message(line),
        }
    });
    attributed.collect()
}

fn message(line: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(line) {
        Ok(text) if !line.contains(&0) => text.into(),
        _ => String::from_utf8_lossy(line).replace('\0', "\u{fffd}").into(),
    }
}

/// What a line means for the call stack. Programs cannot forge these: their lines are prefixed.
enum Entry<'a> {
    /// `depth` is `None` in the format of Solana 1.3 (2020).
    Invoke {
        program: &'a [u8],
        depth: Option<&'a [u8]>,
    },
    Exit {
        program: &'a [u8],
    },
}

impl<'a> Entry<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        if let Some(program) = line.strip_prefix(b"Call BPF program ") {
            return Some(Self::Invoke { program, depth: None });
        }
        let rest = line.strip_prefix(b"Program ").or_else(|| line.strip_prefix(b"BPF program "))?;
        let (program, rest) = rest.split_at(rest.iter().position(|&byte| !base58::is_digit(byte))?);
        if !(32..=44).contains(&program.len()) {
            return None;
        }
        if rest == b" success" || rest.starts_with(b" failed: ") {
            return Some(Self::Exit { program });
        }
        let depth = rest.strip_prefix(b" invoke [")?.strip_suffix(b"]")?;
        (!depth.is_empty() && depth.iter().all(u8::is_ascii_digit))
            .then_some(Self::Invoke { program, depth: Some(depth) })
    }
}

#[derive(Clone, Copy)]
struct Position {
    outer: u16,
    inner: Option<u16>,
}

#[derive(Clone, Copy)]
struct Frame<'a> {
    /// The program as the lines spell it, so that only the invoke line needs decoding.
    text: &'a [u8],
    program: Address,
    position: Option<Position>,
}

/// The lines no longer describe a call stack.
struct Doubt;

struct CallStack<'a, 'i> {
    frames: Vec<Frame<'a>>,
    expected: Expected<'i>,
}

impl<'a> CallStack<'a, '_> {
    /// Follows one line, and returns the call that it belongs to.
    fn read(&mut self, line: &'a [u8]) -> Result<Option<Frame<'a>>, Doubt> {
        match Entry::parse(line) {
            Some(Entry::Invoke { program: text, depth }) => {
                let (program, stated_depth) = (parse(text)?, depth.map(parse::<usize>).transpose()?);
                let depth = self.frames.len() + 1;
                if stated_depth.is_some_and(|stated| stated != depth) {
                    return Err(Doubt);
                }
                // Solana 1.3 logged only the calls of bytecode programs.
                let is_unlogged = |program: &Address| match stated_depth {
                    None => NATIVE_PROGRAMS_OF_2020.iter().any(|native| native.to_bytes() == program.0),
                    Some(_) => depth == 1 && program.0 == COMPUTE_BUDGET.to_bytes(),
                };
                let position = match depth {
                    1 => self.expected.outer_call(program, is_unlogged),
                    _ => self.expected.inner_call(program, depth, is_unlogged),
                };
                self.frames.push(Frame { text, program, position });
            }
            Some(Entry::Exit { program }) => {
                return self.frames.pop_if(|frame| frame.text == program).map(Some).ok_or(Doubt);
            }
            None if line == LOG_TRUNCATED => return Err(Doubt),
            None => {}
        }
        Ok(self.frames.last().copied())
    }
}

fn parse<T: std::str::FromStr>(text: &[u8]) -> Result<T, Doubt> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(Doubt)
}

/// Matches invoke lines with the instructions that have not had one yet.
struct Expected<'i> {
    keys: &'i [Address],
    instructions: &'i [Instruction<'i>],
    /// A call within the current outer instruction did not match, so later ones may be shifted.
    inner_lost: bool,
}

impl Expected<'_> {
    /// Skips precompiles, and the programs for which `is_unlogged` says that the node may have logged no call,
    /// as it did for Compute Budget until 2022.
    fn outer_call(&mut self, called: Address, is_unlogged: impl Fn(&Address) -> bool) -> Option<Position> {
        self.inner_lost = false;
        while let Some(next) = self.instructions.split_off_first() {
            if next.inner_position.is_some() {
                continue;
            }
            match self.program(next) {
                Some(program) if program == called => {
                    return Some(Position { outer: next.outer_position, inner: None });
                }
                Some(program) if is_precompile(&program.0) || is_unlogged(&program) => {}
                _ => self.instructions = &[],
            }
        }
        None
    }

    fn inner_call(
        &mut self,
        called: Address,
        depth: usize,
        is_unlogged: impl Fn(&Address) -> bool,
    ) -> Option<Position> {
        while let [next, rest @ ..] = self.instructions
            && next.inner_position.is_some()
            && self.program(next).is_some_and(|program| program != called && is_unlogged(&program))
        {
            self.instructions = rest;
        }
        let next = self.instructions.first()?;
        self.inner_lost |= next.inner_position.is_none()
            || self.program(next) != Some(called)
            || next.stack_height.is_some_and(|height| height as usize != depth);
        if self.inner_lost {
            return None;
        }
        self.instructions = &self.instructions[1..];
        Some(Position { outer: next.outer_position, inner: next.inner_position })
    }

    fn program(&self, instruction: &Instruction<'_>) -> Option<Address> {
        self.keys.get(usize::from(instruction.program)).copied()
    }
}
