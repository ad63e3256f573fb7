//! Instructions as they are stored: one row for each program that a transaction calls. The core views unpack them.

use slotkeep_model::extract::Instruction;

use crate::copy::{BYTEA, Value, length};

/// An instruction, but for its program.
pub(crate) struct Call<'a>(pub &'a Instruction<'a>);

impl Value for Call<'_> {
    const OID: u32 = BYTEA;

    fn put(&self, out: &mut Vec<u8>) -> bool {
        let call = self.0;
        out.extend_from_slice(&call.outer_position.to_be_bytes());
        for position in [call.inner_position, call.parent_position] {
            out.extend_from_slice(&position.map_or(0, |position| position + 1).to_be_bytes());
        }
        out.extend_from_slice(&call.stack_height.map_or(0, |height| height + 1).to_be_bytes());
        out.extend_from_slice(&length(call.accounts.len()).to_be_bytes());
        out.extend_from_slice(call.accounts);
        out.extend_from_slice(call.data);
        true
    }
}

/// Whether it is an inner instruction, and its program. Instructions alike in these share a row.
pub(crate) fn row_of(instruction: &Instruction<'_>) -> (bool, u8) {
    (instruction.inner_position.is_some(), instruction.program)
}
