//! Walks a tree of invocations and records the logs and inner instructions that the runtime would.

use crate::addresses::{COMPUTE_BUDGET_PROGRAM, SYSTEM_PROGRAM, VOTE_PROGRAM};
use crate::ledger::wire::narrow;
use crate::{Address, Failure, InnerGroup, InnerInstruction, Instruction, Invocation, Meta, ReturnData};

/// These are not bytecode, and so log no `consumed` line.
const BUILTINS: [Address; 3] = [SYSTEM_PROGRAM, COMPUTE_BUDGET_PROGRAM, VOTE_PROGRAM];
const ERROR_CODE: u32 = 6001;

struct Run<'a> {
    keys: &'a [Address],
    limit: u64,
    consumed: u64,
    logs: Vec<String>,
    inner: Vec<InnerInstruction>,
    returned: Option<ReturnData>,
}

/// Fills in the parts of the metadata that come from executing.
pub fn run(invocations: &[Invocation], keys: &[Address], limit: u64, succeeds: bool) -> Meta {
    let mut run = Run { keys, limit, consumed: 0, logs: Vec::new(), inner: Vec::new(), returned: None };
    let mut groups = Vec::new();
    let mut err = None;
    for (index, invocation) in invocations.iter().enumerate() {
        if !succeeds && index + 1 == invocations.len() {
            err = Some(Failure::custom(narrow(index), ERROR_CODE));
        }
        run.invoke(invocation, 1, err.is_some());
        if !run.inner.is_empty() {
            groups.push(InnerGroup { index: narrow(index), instructions: std::mem::take(&mut run.inner) });
        }
    }
    Meta {
        err,
        inner_instructions: Some(groups),
        log_messages: Some(run.logs),
        return_data: run.returned,
        compute_units_consumed: Some(run.consumed),
        ..Meta::default()
    }
}

impl Run<'_> {
    fn invoke(&mut self, invocation: &Invocation, depth: u32, fails: bool) {
        let program = invocation.program.to_string();
        let consumed_before = self.consumed;
        self.returned = None;
        self.logs.push(format!("Program {program} invoke [{depth}]"));
        self.logs.extend_from_slice(&invocation.logs);
        self.consumed += invocation.units;
        for callee in &invocation.inner {
            let Instruction { program_id_index, accounts, data } = callee.compile(self.keys);
            self.inner.push(InnerInstruction {
                program_id_index,
                accounts,
                data,
                stack_height: Some(depth + 1),
            });
            self.invoke(callee, depth + 1, false);
        }
        if !BUILTINS.contains(&invocation.program) {
            let (used, available) =
                (self.consumed - consumed_before, self.limit.saturating_sub(consumed_before));
            self.logs.push(format!("Program {program} consumed {used} of {available} compute units"));
        }
        if fails {
            self.logs.push(format!("Program {program} failed: custom program error: {ERROR_CODE:#x}"));
            return;
        }
        if !invocation.returns.is_empty() {
            let text = base64_simd::STANDARD.encode_to_string(&invocation.returns);
            self.logs.push(format!("Program return: {program} {text}"));
            self.returned =
                Some(ReturnData { program_id: invocation.program, data: invocation.returns.clone() });
        }
        self.logs.push(format!("Program {program} success"));
    }
}
