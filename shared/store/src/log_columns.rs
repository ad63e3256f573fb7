//! A transaction's log lines, as the columns that `core.logs` unfolds.

use foldhash::HashMap;
use slotkeep_model::{Address, extract::Extraction};

/// The commonest lines, as `core.log_message` lists them: whether one starts with `Program <id> `, naming
/// its own program, and the text before and after the part that varies. Only that part is stored,
/// which takes less room than compression would leave, and none of its time.
const FORMS: [(bool, &str, &str); 6] = [
    (true, "invoke [", "]"),
    (true, "consumed ", " compute units"),
    (true, "success", ""),
    (true, "failed: ", ""),
    (false, "Program log: Instruction: ", ""),
    (false, "Program log: ", ""),
];

pub(crate) struct LogColumns<'a> {
    /// The programs that are not keys.
    pub other_programs: Vec<Address>,
    /// For each line, as `core.transaction_rows` describes them.
    pub marks: Vec<i64>,
    pub texts: Vec<&'a str>,
}

impl<'a> LogColumns<'a> {
    /// `spell` gives an address in base58.
    pub fn new<T: AsRef<[u8]>>(extraction: &'a Extraction<'_>, mut spell: impl FnMut(Address) -> T) -> Self {
        let Extraction { keys, logs, .. } = extraction;
        let mut columns = Self {
            other_programs: Vec::new(),
            marks: Vec::with_capacity(logs.len()),
            texts: Vec::with_capacity(logs.len()),
        };
        let mut others: HashMap<Address, usize> = HashMap::default();
        for run in logs.chunk_by(|a, b| a.program == b.program) {
            let position = run[0].program.map(|program| {
                keys.iter().position(|key| *key == program).unwrap_or_else(|| {
                    *others.entry(program).or_insert_with(|| {
                        columns.other_programs.push(program);
                        keys.len() + columns.other_programs.len() - 1
                    })
                })
            });
            let position = position.and_then(|position| i16::try_from(position).ok()).map(i16::unsigned_abs);
            let program = position.and(run[0].program).map(&mut spell);
            for line in run {
                let (form, text) = shorten(&line.message, program.as_ref().map(T::as_ref));
                let parts = [line.outer_position, line.inner_position, position];
                let pack =
                    |mark: i64, part: Option<u16>| mark << 16 | part.map_or(0, |part| i64::from(part) + 1);
                columns.marks.push(parts.into_iter().fold(form, pack));
                columns.texts.push(text);
            }
        }
        columns
    }
}

/// The number of the first form that fits a line of `program`, and the part that fills it in.
fn shorten<'a>(message: &'a str, program: Option<&[u8]>) -> (i64, &'a str) {
    let after_program = program.and_then(|program| {
        let (named, rest) = message.strip_prefix("Program ")?.split_at_checked(program.len())?;
        rest.strip_prefix(' ').filter(|_| named.as_bytes() == program)
    });
    let fitting = (1..).zip(FORMS).find_map(|(number, (names_program, before, after))| {
        let rest = if names_program { after_program? } else { message };
        Some((number, rest.strip_prefix(before)?.strip_suffix(after)?))
    });
    fitting.unwrap_or((0, message))
}
