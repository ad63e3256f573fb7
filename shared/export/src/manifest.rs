//! What an export holds, what it lacks, and how much of its range the store can vouch for.

use serde::Serialize;
use serde_json::{Value, json};
use slotkeep_model::{
    Signature, Slot, document::FORMAT_VERSION, extract::PROCESSOR_VERSION, observation::Time,
};
use slotkeep_store::{Identity, RawTransaction, Selection};

use crate::{Export, Format, Source, output::Written, range_coverage::RangeCoverage, text_forms::iso_time};

/// Each kind of omission is counted in full, and this many are named.
const MOST_NAMED: usize = 1000;

#[derive(Serialize)]
pub struct Manifest {
    /// `None` for a stream.
    pub file: Option<String>,
    #[serde(flatten)]
    pub(crate) description: Description,
    pub bytes: usize,
    pub rows: usize,
    /// `None` for a query, whose rows need not be those of transactions.
    #[serde(flatten)]
    pub tally: Option<Tally>,
    pub(crate) coverage: Option<RangeCoverage>,
}

#[derive(Serialize)]
pub(crate) struct Description {
    format: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    delimiter: Option<char>,
    relation: String,
    sha256: String,
    created_at: String,
    network: String,
    versions: Value,
    filters: Value,
}

#[derive(Default, Serialize)]
pub struct Tally {
    /// Those that passed the filters, whether or not they gave rows.
    pub transactions: usize,
    pub(crate) first_slot: Option<Slot>,
    pub(crate) last_slot: Option<Slot>,
    pub purged: LeftOut,
    pub not_in_core: LeftOut,
    /// Rows of `transactions` that were written with null in the columns that come from core.
    pub without_core_columns: LeftOut,
    pub unreadable: LeftOut,
}

#[derive(Default, Serialize)]
pub struct LeftOut {
    pub count: usize,
    pub signatures: Vec<Signature>,
}

impl LeftOut {
    pub(crate) fn add(&mut self, signature: Signature) {
        self.absorb(Self { count: 1, signatures: vec![signature] });
    }

    pub(crate) fn absorb(&mut self, later: Self) {
        self.count += later.count;
        self.signatures.extend(later.signatures.into_iter().take(MOST_NAMED - self.signatures.len()));
    }
}

impl Tally {
    pub(crate) fn add_transactions(&mut self, page: &[RawTransaction]) {
        self.transactions += page.len();
        self.first_slot = self.first_slot.or(page.first().map(|raw| raw.slot));
        self.last_slot = page.last().map(|raw| raw.slot).or(self.last_slot);
    }

    /// Whether the export lacks rows or values of a selected transaction.
    pub(crate) fn has_omissions(&self) -> bool {
        let omissions = [&self.purged, &self.not_in_core, &self.without_core_columns, &self.unreadable];
        omissions.iter().any(|omitted| omitted.count > 0)
    }
}

impl Manifest {
    pub(crate) fn new(export: &Export, store: &Identity, written: Written, rows: usize) -> Self {
        let description = Description {
            format: export.format.to_string(),
            delimiter: (export.format == Format::Csv).then(|| export.delimiter.as_char()),
            relation: export.source.get_name(),
            sha256: hex::encode(written.sha256),
            created_at: iso_time(Time::now().micros()),
            network: store.network.to_string(),
            versions: json!({
                "slotkeep": env!("CARGO_PKG_VERSION"),
                "document_format": FORMAT_VERSION,
                "core_processor": PROCESSOR_VERSION,
            }),
            filters: match &export.source {
                Source::Relation(_, selection) => filters(selection),
                Source::Query(sql) => json!({ "query": sql }),
            },
        };
        Self { file: None, description, bytes: written.bytes, rows, tally: None, coverage: None }
    }
}

/// Those that were given.
fn filters(selection: &Selection) -> Value {
    let mut filters = json!({
        "signature": selection.signature_fragment,
        "min_slot": selection.min_slot,
        "max_slot": selection.max_slot,
        "since": selection.since.map(Time::micros).map(iso_time),
        "until": selection.until.map(Time::micros).map(iso_time),
        "state": selection.state.map(<&str>::from),
        "ledger_status": selection.ledger_status.map(<&str>::from),
        "success": selection.success,
        "program": match selection.programs.as_slice() {
            [] => Value::Null,
            [program] => json!(program),
            programs => json!(programs),
        },
        "scope": (!selection.programs.is_empty()).then_some(selection.scope),
        "mint": selection.mint,
        "owner": selection.owner,
        "account_key": selection.account_key,
    });
    filters.as_object_mut().expect("it was made as one").retain(|_, value| !value.is_null());
    filters
}
