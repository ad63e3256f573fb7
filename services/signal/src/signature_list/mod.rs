//! Reads a list of signatures: one to a line, a column of a table, or JSON.

mod json;
mod table;

use std::{
    cell::Cell,
    collections::HashSet,
    io::{self, BufRead, BufReader, Read},
    path::Path,
    sync::atomic::AtomicU64,
};

use slotkeep_model::{Code, Result, Signature};

use crate::import::{Input, unreadable};

pub const MAX_SIGNATURES: usize = 1_000_000;
/// Bounds one row or JSON item, with everything between it and the signature before it.
const MAX_GAP_BYTES: usize = 16 << 20;

/// The signatures in `path` (`-` is standard input), in the order of their first appearance.
/// Repeats are dropped. A list with no signature is refused.
pub fn read(path: &Path) -> Result<Vec<Signature>> {
    let input = Input::named(path);
    let bytes_read = AtomicU64::default();
    input.open(&bytes_read).and_then(parse).map_err(|error| error.within(input))
}

fn parse(text: impl Read) -> Result<Vec<Signature>> {
    let gap_bytes = Cell::new(0);
    let mut text = BufReader::new(GapLimit { text, gap_bytes: &gap_bytes });
    let mut list = SignatureList { signatures: Vec::new(), seen: HashSet::new(), gap_bytes: &gap_bytes };
    match text.fill_buf().map_err(unreadable)?.trim_ascii_start().first() {
        Some(b'[' | b'{') => json::read_json(text, &mut list)?,
        _ => table::read_table(text, &mut list)?,
    }
    if list.signatures.is_empty() {
        return Err(Code::InputUnreadable.error("it lists no signature"));
    }
    Ok(list.signatures)
}

struct SignatureList<'a> {
    signatures: Vec<Signature>,
    seen: HashSet<Signature>,
    gap_bytes: &'a Cell<usize>,
}

impl SignatureList<'_> {
    fn add(&mut self, text: &str) -> Result<()> {
        let signature = parse_signature(text)?;
        self.gap_bytes.set(0);
        if self.seen.insert(signature) {
            self.signatures.push(signature);
        }
        if self.signatures.len() > MAX_SIGNATURES {
            return Err(Code::TooLarge.error(format!("a list holds at most {MAX_SIGNATURES} signatures")));
        }
        Ok(())
    }
}

/// Removes white space, quotes and a trailing separator, as copying from code or a spreadsheet leaves them.
fn trim_cell(text: &str) -> &str {
    text.trim_matches(|character: char| {
        character.is_whitespace() || "\"'`‘’“”,;\u{feff}\u{200b}\u{1a}\0".contains(character)
    })
}

/// Also takes an explorer's link, `https://HOST/tx/SIGNATURE?...`, and a trailing `# comment`.
fn parse_signature(text: &str) -> Result<Signature> {
    let signature = match text.split_once("/tx/") {
        Some((_, link_end)) => link_end.split(['#', '?', ' ']).next(),
        None => text.split(" #").next().and_then(|text| text.split("\t# ").next()),
    };
    trim_cell(signature.unwrap_or_default()).parse()
}

/// Fails once `MAX_GAP_BYTES` have been read since `gap_bytes` was last reset.
struct GapLimit<'a, R> {
    text: R,
    gap_bytes: &'a Cell<usize>,
}

impl<R: Read> Read for GapLimit<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.gap_bytes.get() > MAX_GAP_BYTES {
            return Err(io::Error::other(format!("{} MiB of it hold no signature", MAX_GAP_BYTES >> 20)));
        }
        self.text.read(buffer).inspect(|count| self.gap_bytes.update(|total| total + count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIGNATURES: [Signature; 2] = [Signature([9; 64]), Signature([1; 64])];

    fn parse_template(template: &str) -> Result<Vec<Signature>> {
        let [first, second] = SIGNATURES.map(|signature| signature.to_string());
        parse(template.replace("$1", &first).replace("$2", &second).as_bytes())
    }

    #[test]
    fn every_layout_gives_the_same_signatures() {
        for template in [
            "  $1\r\n\r\n\t$2 \n$1",
            "# first\r$1\r# second\r$2\r",
            "# incident\n$1 # first, it's \"odd\n\n  # more\n$2\n",
            "signature\n\"$1\"\n'$2',\n",
            "$1, $2",
            "$1 $2\n",
            "$1\n$1,$2\n",
            "sep=;\nExport of May\n\nslot;Tx Hash;memo\n1;$1;\"a;\nb\"\n;;\nslot;Tx Hash;memo\n2;$2;\n",
            "parent\tSignature\n$2\t$1\n$1\t$2\n",
            "signature;slot\n$1;#REF!\n$2;2\nTotal;2\n",
            "slot\tsignature\n#N/A\t$1\n# 7\tnone\n#REF!\t$2\n",
            "7,$1,ok\n8,$2,ok\n",
            " slot | signature\n------+-----\n    1 | $1\n    2 | $2\n(2 rows)\n",
            "$1\n$2\n2 transactions found\n",
            "https://explorer.example/tx/$1?cluster=devnet\nhttps://explorer.example/tx/$2\n",
            " [\"$1\",\n \"$2\"]",
            r#"{"jsonrpc":"2.0","result":[{"memo":"x","signature":"$1"},{"signature":"$2"}],"id":1}"#,
            "{\"signature\":\"$1\"}\n{\"signature\":\"$2\"}\n",
            r#"{"signatures":["$1","$2"]}"#,
        ] {
            assert_eq!(parse_template(template), Ok(SIGNATURES.into()), "{template}");
        }
    }

    #[test]
    fn a_bad_entry_is_located_and_never_skipped() {
        for (template, expected) in [
            ("$1\n\n0OIl\n", "line 3: a signature is 64 bytes"),
            ("signature\n$1x\n$2\n", "line 2: a signature is 64 bytes"),
            ("$1xx\n$2\n", "line 1: a signature is 64 bytes"),
            ("title\nslot,signature\n1,$1\n2,\n", "line 4: a signature is 64 bytes"),
            ("slot,signature\n1,oops\n2,$2\n", "line 2: a signature is 64 bytes"),
            ("a,b,c\n$1,$2,3\n", "line 2: several columns hold signatures"),
            ("[\"$1\",\n\"secret\"]", "line 2: a signature is 64 bytes"),
            ("[\"$1\", 7]", "line 1: "),
            ("[{\"signature\":\"$1\"},\n{\"secret\":1}]", "line 2: an object has no \"signature\""),
            ("[\"$1\",", "line 1: the JSON is truncated"),
            ("$1\n# see,\"here\n$2", "line 2: a comment has a quote"),
            ("signature\n", "it lists no signature"),
        ] {
            let message = parse_template(template).unwrap_err().message;
            assert!(message.starts_with(expected) && !message.contains("secret"), "{template}: {message}");
        }
    }

    #[test]
    fn endless_input_is_refused() {
        let first_line = format!("{}\n", SIGNATURES[0]);
        for start in ["", "[\"", &first_line] {
            let error = parse(start.as_bytes().chain(io::repeat(b'x'))).unwrap_err();
            assert!(error.message.contains("16 MiB of it hold no signature"), "{error}");
        }
    }
}
