//! Rows in PostgreSQL's binary COPY format.

use slotkeep_model::Result;

use crate::{Commit, error::Coded};

const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// Bounds the buffers on both sides of the connection.
const MESSAGE_BYTES: usize = 256 * 1024;

pub(crate) const BYTEA: u32 = 17;

/// A value in its binary form.
pub(crate) trait Value {
    /// The type's OID, for an array's header.
    const OID: u32 = 0;

    /// Returns false, having written nothing, for null.
    fn put(&self, out: &mut Vec<u8>) -> bool;
}

macro_rules! value {
    ($type:ty, $oid:expr, |$value:ident, $out:ident| $put:expr) => {
        impl Value for $type {
            const OID: u32 = $oid;

            fn put(&self, $out: &mut Vec<u8>) -> bool {
                let $value = self;
                $put;
                true
            }
        }
    };
}

value!(bool, 16, |flag, out| out.push(u8::from(*flag)));
value!(&[u8], BYTEA, |bytes, out| out.extend_from_slice(bytes));
value!(i64, 20, |number, out| out.extend_from_slice(&number.to_be_bytes()));
// Positions: the model keeps them within `smallint`.
value!(u16, 21, |number, out| out.extend_from_slice(&number.to_be_bytes()));
value!(i32, 23, |number, out| out.extend_from_slice(&number.to_be_bytes()));
value!(Text<'_>, 25, |text, out| out.extend_from_slice(text.0));
value!(Numeric, 1700, |number, out| put_numeric(number.0, out));
value!(Jsonb<'_>, 3802, |json, out| out.extend([1].iter().chain(json.0.as_bytes())));

/// UTF-8 without NUL.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a>(pub &'a [u8]);
pub(crate) struct Numeric(pub u64);
pub(crate) struct Jsonb<'a>(pub &'a str);
/// A one-dimensional array.
pub(crate) struct Array<I>(pub I);

impl<V: Value> Value for Option<V> {
    const OID: u32 = V::OID;

    fn put(&self, out: &mut Vec<u8>) -> bool {
        self.as_ref().is_some_and(|value| value.put(out))
    }
}

impl<V: Value, I: ExactSizeIterator<Item = V> + Clone> Value for Array<I> {
    fn put(&self, out: &mut Vec<u8>) -> bool {
        let (dimensions, flags, lower_bound) = (1, 0, 1);
        for word in [dimensions, flags, V::OID, length(self.0.len()), lower_bound] {
            out.extend_from_slice(&word.to_be_bytes());
        }
        self.0.clone().for_each(|element| put_field(&element, out));
        true
    }
}

pub(crate) fn length(count: usize) -> u32 {
    u32::try_from(count).expect("documents are far smaller than 4 GiB")
}

fn put_field(value: &impl Value, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&(-1_i32).to_be_bytes());
    if value.put(out) {
        let size = length(out.len() - start - 4);
        out[start..start + 4].copy_from_slice(&size.to_be_bytes());
    }
}

/// Five digits in base 10,000 hold any `u64`; the server strips the leading zeros.
fn put_numeric(number: u64, out: &mut Vec<u8>) {
    let (digits, weight, sign, scale) = (5_u16, 4_u16, 0_u16, 0_u16);
    for word in [digits, weight, sign, scale] {
        out.extend_from_slice(&word.to_be_bytes());
    }
    for power in (0..5).rev() {
        out.extend_from_slice(&((number / 10_000_u64.pow(power) % 10_000) as u16).to_be_bytes());
    }
}

/// The rows for one table.
pub(crate) struct Rows {
    table: &'static str,
    columns: &'static [&'static str],
    bytes: Vec<u8>,
}

impl Rows {
    pub fn new(table: &'static str, columns: &'static [&'static str]) -> Self {
        Self { table, columns, bytes: HEADER.to_vec() }
    }

    /// Starts a row; one `field` for each column must follow.
    pub fn row(&mut self) -> &mut Self {
        let count = u16::try_from(self.columns.len()).expect("a table has few columns");
        self.bytes.extend_from_slice(&count.to_be_bytes());
        self
    }

    pub fn field(&mut self, value: impl Value) -> &mut Self {
        put_field(&value, &mut self.bytes);
        self
    }

    pub fn table(&self) -> &'static str {
        self.table
    }

    pub fn column_list(&self) -> String {
        self.columns.join(", ")
    }
}

impl Commit {
    pub(crate) async fn copy(&mut self, rows: &Rows) -> Result<()> {
        self.copy_into(rows.table, rows).await
    }

    pub(crate) async fn copy_into(&mut self, table: &str, rows: &Rows) -> Result<()> {
        if rows.bytes == HEADER {
            return Ok(());
        }
        let statement = format!("COPY {table} ({}) FROM STDIN (FORMAT binary)", rows.column_list());
        let mut copy = self.connection().copy_in_raw(&statement).await.coded()?;
        for message in rows.bytes.chunks(MESSAGE_BYTES) {
            copy.send(message).await.coded()?;
        }
        copy.finish().await.coded().map(drop)
    }
}
