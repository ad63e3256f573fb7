//! Slot sets as `int8range[]`: read with `ops.ranges(...)`, and written with `int8multirange(VARIADIC ...)`.

use std::ops::Bound;

use slotkeep_model::{Slot, SlotSet};
use sqlx::{
    Decode, Encode, Postgres, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgTypeInfo, PgValueRef, types::PgRange},
};

use crate::column::Sql;

type Ranges = Vec<PgRange<i64>>;

impl Type<Postgres> for Sql<SlotSet> {
    fn type_info() -> PgTypeInfo {
        <Ranges as Type<Postgres>>::type_info()
    }
}

impl Encode<'_, Postgres> for Sql<SlotSet> {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        let ranges: Ranges =
            self.0.ranges().map(|range| (range.start().signed()..=range.end().signed()).into()).collect();
        Encode::<Postgres>::encode_by_ref(&ranges, buffer)
    }
}

impl<'r> Decode<'r, Postgres> for Sql<SlotSet> {
    fn decode(value: PgValueRef<'r>) -> Result<Self, BoxDynError> {
        let mut slots = SlotSet::default();
        for range in <Ranges as Decode<Postgres>>::decode(value)? {
            let (Bound::Included(first), Bound::Excluded(end)) = (range.start, range.end) else {
                return Err("a range of slots is unbounded".into());
            };
            slots.insert(Slot::try_from(first)?..=Slot::try_from(end - 1)?);
        }
        Ok(Self(slots))
    }
}
