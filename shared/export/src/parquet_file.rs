//! Parquet, compressed with zstd, one bounded row group at a time.

use std::{io, ops::Range, sync::Arc};

use bytes::Bytes;
use parquet::{
    basic::{Compression, LogicalType, Repetition, TimeUnit, Type as PhysicalType, ZstdLevel},
    column::writer::ColumnWriter,
    data_type::ByteArray,
    errors::ParquetError,
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::SerializedFileWriter,
    },
    schema::types::{Type, TypePtr},
};
use slotkeep_model::{Code, Error, Result};
use slotkeep_store::relations::{Cell, Kind, RelationRow, addresses};

use crate::output::{Output, unwritable};

/// A row group is held in memory until its values take this much.
const ROW_GROUP_BYTES: usize = 16 << 20;
/// Two's complement, big-endian: enough for 21 digits.
const AMOUNT_BYTES: u8 = 9;
const AMOUNT_DIGITS: i32 = 21;
/// A longer value is copied even if it repeats, so that [`ROW_GROUP_BYTES`] also bounds the encoder's input.
const MAX_SHARED_VALUE_BYTES: usize = 128;

// Parquet's definition levels: how much of the path to a value is not null.
const NULL: i16 = 0;
const PRESENT: i16 = 1;
const NULL_ELEMENT: i16 = 2;
const ELEMENT: i16 = 3;

pub(crate) struct ParquetFile {
    writer: SerializedFileWriter<Output>,
    columns: Vec<(Kind, Values)>,
}

/// One column of the row group being gathered. Its kind decides which of the lists of values is used.
#[derive(Default)]
struct Values {
    definitions: Vec<i16>,
    /// 0 where a row starts, and 1 where a list goes on.
    repetitions: Vec<i16>,
    flags: Vec<bool>,
    integers: Vec<i64>,
    floats: Vec<f64>,
    strings: Vec<Range<usize>>,
    string_bytes: Vec<u8>,
}

fn build_field(name: &str, kind: Kind) -> Result<TypePtr, ParquetError> {
    let primitive = |physical_type| Type::primitive_type_builder(name, physical_type);
    let field = match kind {
        Kind::Flag => primitive(PhysicalType::BOOLEAN).build(),
        Kind::Integer => primitive(PhysicalType::INT64).build(),
        Kind::Float => primitive(PhysicalType::DOUBLE).build(),
        Kind::Amount => primitive(PhysicalType::FIXED_LEN_BYTE_ARRAY)
            .with_length(AMOUNT_BYTES.into())
            .with_logical_type(Some(LogicalType::decimal(0, AMOUNT_DIGITS)))
            .with_precision(AMOUNT_DIGITS)
            .with_scale(0)
            .build(),
        Kind::Time => primitive(PhysicalType::INT64)
            .with_logical_type(Some(LogicalType::timestamp(true, TimeUnit::MICROS)))
            .build(),
        Kind::Text | Kind::Json | Kind::Decimal => {
            primitive(PhysicalType::BYTE_ARRAY).with_logical_type(Some(LogicalType::String)).build()
        }
        Kind::Bytes => primitive(PhysicalType::BYTE_ARRAY).build(),
        Kind::Addresses => {
            let list = Type::group_type_builder("list")
                .with_repetition(Repetition::REPEATED)
                .with_fields(vec![build_field("element", Kind::Text)?]);
            Type::group_type_builder(name)
                .with_repetition(Repetition::OPTIONAL)
                .with_logical_type(Some(LogicalType::List))
                .with_fields(vec![Arc::new(list.build()?)])
                .build()
        }
    };
    field.map(Arc::new)
}

fn failed(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => {
            unwritable(cause.downcast::<io::Error>().map_or_else(io::Error::other, |cause| *cause))
        }
        other => Code::OutputUnwritable.error(other.to_string()),
    }
}

impl ParquetFile {
    pub fn new(output: Output, columns: &[(String, Kind)]) -> Result<Self> {
        let fields = columns.iter().map(|(name, kind)| build_field(name, *kind));
        let fields = fields.collect::<Result<_, _>>().map_err(failed)?;
        let schema = Type::group_type_builder("slotkeep").with_fields(fields).build().map_err(failed)?;
        // Page indexes would stay in memory until the file ends.
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .build();
        let writer =
            SerializedFileWriter::new(output, Arc::new(schema), Arc::new(properties)).map_err(failed)?;
        Ok(Self { writer, columns: columns.iter().map(|(_, kind)| (*kind, Values::default())).collect() })
    }

    pub fn push(&mut self, rows: &[RelationRow]) -> Result<()> {
        for row in rows {
            for (index, (kind, values)) in self.columns.iter_mut().enumerate() {
                values.push(row.cell(index, *kind)?);
            }
        }
        if self.gathered_bytes() >= ROW_GROUP_BYTES {
            self.write_row_group().map_err(failed)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Output> {
        if self.gathered_bytes() > 0 {
            self.write_row_group().map_err(failed)?;
        }
        self.writer.into_inner().map_err(failed)
    }

    fn gathered_bytes(&self) -> usize {
        self.columns.iter().map(|(_, values)| values.size_bytes()).sum()
    }

    fn write_row_group(&mut self) -> Result<(), ParquetError> {
        let mut group = self.writer.next_row_group()?;
        for (_, values) in &mut self.columns {
            let mut column = group.next_column()?.expect("the schema was made from these columns");
            std::mem::take(values).write(column.untyped())?;
            column.close()?;
        }
        group.close().map(drop)
    }
}

impl Values {
    fn push(&mut self, cell: Option<Cell<'_>>) {
        match cell {
            None => return self.push_levels(NULL, false),
            Some(Cell::Addresses(list)) => return self.push_list(list),
            Some(Cell::Flag(flag)) => self.flags.push(flag),
            Some(Cell::Integer(number) | Cell::Time(number)) => self.integers.push(number),
            Some(Cell::Float(number)) => self.floats.push(number),
            Some(Cell::Amount(number)) => {
                self.push_string(&number.to_be_bytes()[size_of::<i128>() - usize::from(AMOUNT_BYTES)..]);
            }
            Some(Cell::Text(text) | Cell::Json(text) | Cell::Decimal(text)) => {
                self.push_string(text.as_bytes())
            }
            Some(Cell::Bytes(bytes)) => self.push_string(bytes),
        }
        self.push_levels(PRESENT, false);
    }

    fn push_list(&mut self, list: &str) {
        if list.is_empty() {
            self.push_levels(PRESENT, false);
        }
        for (position, address) in addresses(list).enumerate() {
            self.push_levels(if address.is_some() { ELEMENT } else { NULL_ELEMENT }, position > 0);
            if let Some(address) = address {
                self.push_string(address.as_bytes());
            }
        }
    }

    fn push_levels(&mut self, definition: i16, continues_list: bool) {
        self.definitions.push(definition);
        self.repetitions.push(continues_list.into());
    }

    /// A value that repeats the one before, as a signature does on each of its rows, shares its bytes.
    fn push_string(&mut self, bytes: &[u8]) {
        let repeated = self
            .strings
            .last()
            .filter(|&last| {
                bytes.len() <= MAX_SHARED_VALUE_BYTES && self.string_bytes[last.clone()] == *bytes
            })
            .cloned();
        self.strings.push(repeated.unwrap_or_else(|| {
            self.string_bytes.extend_from_slice(bytes);
            self.string_bytes.len() - bytes.len()..self.string_bytes.len()
        }));
    }

    fn size_bytes(&self) -> usize {
        let levels = size_of_val(&*self.definitions) + size_of_val(&*self.repetitions);
        let strings = size_of_val(&*self.strings) + self.string_bytes.len();
        levels + self.flags.len() + size_of_val(&*self.integers) + size_of_val(&*self.floats) + strings
    }

    fn write(self, column: &mut ColumnWriter<'_>) -> Result<usize, ParquetError> {
        let (definitions, repetitions) = (Some(&*self.definitions), Some(&*self.repetitions));
        let bytes = Bytes::from(self.string_bytes);
        let strings = self.strings.into_iter().map(|range| ByteArray::from(bytes.slice(range)));
        match column {
            ColumnWriter::BoolColumnWriter(column) => column.write_batch(&self.flags, definitions, None),
            ColumnWriter::Int64ColumnWriter(column) => column.write_batch(&self.integers, definitions, None),
            ColumnWriter::DoubleColumnWriter(column) => column.write_batch(&self.floats, definitions, None),
            ColumnWriter::FixedLenByteArrayColumnWriter(column) => {
                column.write_batch(&strings.map(Into::into).collect::<Vec<_>>(), definitions, None)
            }
            ColumnWriter::ByteArrayColumnWriter(column) => {
                column.write_batch(&strings.collect::<Vec<_>>(), definitions, repetitions)
            }
            _ => unreachable!("no other type is declared"),
        }
    }
}
