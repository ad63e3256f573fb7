//! Lists outer and inner instructions in the order of execution, each with its caller.

use super::narrow;
use crate::{document::Document, proto::InnerInstruction};

/// The stack height of an instruction that an outer one calls.
const FIRST_INNER_HEIGHT: u32 = 2;

/// Positions fit an `i16`, and the stack height an `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction<'a> {
    pub outer_position: u16,
    /// `None` for the outer instruction itself.
    pub inner_position: Option<u16>,
    /// The inner position of the caller; `None` when that is the outer instruction, or unknown.
    pub parent_position: Option<u16>,
    /// As the node reported it, for inner instructions only.
    pub stack_height: Option<u32>,
    /// An index into the keys, as each of `accounts` is.
    pub program: u8,
    pub accounts: &'a [u8],
    pub data: &'a [u8],
}

pub(super) fn in_execution_order(document: &Document) -> Vec<Instruction<'_>> {
    let outers = document.transaction().message().instructions();
    let inner = document.meta().and_then(|meta| meta.inner_instructions.as_ref());
    let groups = inner.map_or(&[][..], |inner| &inner.groups);
    let inner_count: usize = groups.iter().map(|group| group.instructions.len()).sum();

    let mut all = Vec::with_capacity(outers.len() + inner_count);
    let mut groups = groups.iter().peekable();
    for (outer_position, outer) in (0u16..).zip(outers) {
        all.push(Instruction {
            outer_position,
            inner_position: None,
            parent_position: None,
            stack_height: None,
            program: outer.program_id_index,
            accounts: &outer.accounts,
            data: &outer.data,
        });
        if let Some(group) = groups.next_if(|group| group.outer_position == u32::from(outer_position)) {
            all.extend(inner_instructions(outer_position, &group.instructions));
        }
    }
    all
}

fn inner_instructions(
    outer_position: u16,
    group: &[InnerInstruction],
) -> impl Iterator<Item = Instruction<'_>> {
    let mut callers = Vec::new();
    (0u16..).zip(group).map(move |(position, inner)| Instruction {
        outer_position,
        inner_position: Some(position),
        parent_position: enter(&mut callers, position, inner.stack_height),
        stack_height: inner.stack_height.filter(|&height| i32::try_from(height).is_ok()),
        program: narrow(inner.program),
        accounts: &inner.accounts,
        data: &inner.data,
    })
}

/// Puts an inner instruction on the stack of callers, and returns the one beneath it.
///
/// After a missing or impossible height nothing is guessed, until the outer instruction calls again.
fn enter(callers: &mut Vec<u16>, position: u16, stack_height: Option<u32>) -> Option<u16> {
    let depth = stack_height.and_then(|height| height.checked_sub(FIRST_INNER_HEIGHT));
    let Some(depth) = depth.map(|depth| depth as usize).filter(|&depth| depth <= callers.len()) else {
        callers.clear();
        return None;
    };
    callers.truncate(depth);
    let parent = callers.last().copied();
    callers.push(position);
    parent
}
