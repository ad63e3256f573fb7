//! The model's types as SQL parameters and results.

use slotkeep_model::{Address, Blockhash, Signature, Slot, observation::Time};
use sqlx::{
    Decode, Encode, Postgres, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgHasArrayType, PgTypeInfo, PgValueRef, types::Oid},
};

/// PostgreSQL counts time from the year 2000.
pub(crate) const POSTGRES_EPOCH_MICROS: i64 = 946_684_800_000_000;

/// One array parameter for `unnest`.
pub(crate) fn column<'a, T, U>(rows: &'a [T], value: impl FnMut(&'a T) -> U) -> Vec<U> {
    rows.iter().map(value).collect()
}

/// The lowest and highest of `slots`, which lets the planner pass over other partitions.
pub(crate) fn slot_bounds(slots: &[i64]) -> (Option<i64>, Option<i64>) {
    (slots.iter().copied().min(), slots.iter().copied().max())
}

/// An index or size as `integer`; no real one comes near the limit.
pub(crate) fn integer(value: u32) -> i32 {
    i32::try_from(value).unwrap_or(i32::MAX)
}

/// A model value on its way to or from its column.
#[derive(Clone, Copy)]
pub(crate) struct Sql<T>(pub T);

macro_rules! sql_type {
    ($model:ty, $oid:literal, $array_oid:literal, $wire:ty, |$to:ident| $encode:expr, |$from:ident| $decode:expr) => {
        impl Type<Postgres> for Sql<$model> {
            fn type_info() -> PgTypeInfo {
                PgTypeInfo::with_oid(Oid($oid))
            }
        }

        impl PgHasArrayType for Sql<$model> {
            fn array_type_info() -> PgTypeInfo {
                PgTypeInfo::with_oid(Oid($array_oid))
            }
        }

        impl Encode<'_, Postgres> for Sql<$model> {
            fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
                let $to = self.0;
                buffer.extend_from_slice($encode);
                Ok(IsNull::No)
            }
        }

        impl<'r> Decode<'r, Postgres> for Sql<$model> {
            fn decode(value: PgValueRef<'r>) -> Result<Self, BoxDynError> {
                let $from = <$wire as Decode<Postgres>>::decode(value)?;
                Ok(Self($decode))
            }
        }
    };
}

sql_type!(Slot, 20, 1016, i64, |slot| &slot.signed().to_be_bytes(), |number| Slot::try_from(number)?);
sql_type!(Signature, 25, 1009, &str, |signature| signature.base58().as_bytes(), |text| text.parse()?);
sql_type!(Address, 25, 1009, &str, |address| address.base58().as_bytes(), |text| text.parse()?);
sql_type!(Blockhash, 25, 1009, &str, |hash| hash.base58().as_bytes(), |text| text.parse()?);
sql_type!(Time, 1184, 1185, i64, |time| &(time.micros() - POSTGRES_EPOCH_MICROS).to_be_bytes(), |micros| {
    Time::from_micros(micros.saturating_add(POSTGRES_EPOCH_MICROS)).ok_or("a time is out of range")?
});
