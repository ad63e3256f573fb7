//! `slotkeep export`

use std::{
    io::IsTerminal,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    str::FromStr,
};

use bytesize::ByteSize;
use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};
use slotkeep_export::{Delimiter, Destination, Export, Format, LeftOut, Manifest, Source};
use slotkeep_model::{Address, Code, Result, Scope, Slot, observation::Time};
use slotkeep_store::{LedgerStatus, ProcessingState, Selection, relations::Relation};
use strum::VariantNames;

use crate::{
    instance::Instance,
    roles::stop_on_signal,
    settings::values::{instant, slot_range, typed},
    terminal::{REDRAW_EVERY, progress_bar, say, say_json, warn},
};

#[derive(Args)]
pub struct Options {
    /// What to write. `transactions` in JSON Lines are getTransaction results, which `import` reads back
    #[arg(long, default_value = "transactions", value_parser = one_of::<Relation>())]
    relation: Relation,
    /// Write the result of one read-only SELECT instead of a relation
    #[arg(long, value_name = "SQL", allow_hyphen_values = true, conflicts_with_all = ["relation", "Filters"])]
    query: Option<String>,
    /// [default: the extension of --output, or csv]
    #[arg(long, value_parser = one_of::<Format>())]
    format: Option<Format>,
    /// The field separator of CSV: one character, or tab [default: ; or, if --output ends in .tsv, tab]
    #[arg(long, value_name = "CHARACTER", value_parser = typed::<Delimiter>)]
    delimiter: Option<Delimiter>,
    /// A file, a folder, or - for standard output. Nothing is overwritten [default: exports_FORMAT/ under --data-dir]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Print the manifest; on standard error if the export takes standard output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
struct Filters {
    /// Any part of a signature
    #[arg(long, value_name = "FRAGMENT")]
    signature: Option<String>,
    /// Both ends included
    #[arg(long, value_name = "A..B", value_parser = slot_range)]
    slots: Option<RangeInclusive<Slot>>,
    /// The earliest block time: a date, a time, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = instant)]
    since: Option<Time>,
    /// The latest block time
    #[arg(long, value_name = "TIME", value_parser = instant)]
    until: Option<Time>,
    /// The raw processing state
    #[arg(long, value_parser = one_of::<ProcessingState>())]
    state: Option<ProcessingState>,
    /// What the ledger says of its extraction
    #[arg(long, value_name = "STATUS", value_parser = one_of::<LedgerStatus>())]
    ledger_status: Option<LedgerStatus>,
    /// Whether it succeeded on chain
    #[arg(long, num_args = 0..=1, default_missing_value = "true")]
    success: Option<bool>,
    /// A program that it calls; when repeated or separated by commas, any of them
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = typed::<Address>)]
    program: Vec<Address>,
    /// Where to look for --program [default: any]
    #[arg(long, requires = "program", value_parser = one_of::<Scope>())]
    scope: Option<Scope>,
    /// The mint of one of its balance changes
    #[arg(long, value_name = "ADDRESS", value_parser = typed::<Address>)]
    mint: Option<Address>,
    /// The owner in one of its balance changes; with --mint, in the same one
    #[arg(long, value_name = "ADDRESS", value_parser = typed::<Address>)]
    owner: Option<Address>,
    /// One of its account keys, static or loaded
    #[arg(long, value_name = "ADDRESS", value_parser = typed::<Address>)]
    account_key: Option<Address>,
}

fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

impl Filters {
    fn selection(&self) -> Result<Selection> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            return Err(Code::SettingsInvalid.error("--since is after --until"));
        }
        Ok(Selection {
            signature_fragment: self.signature.as_deref().map(|fragment| fragment.trim().to_owned()),
            min_slot: self.slots.as_ref().map(|slots| *slots.start()),
            max_slot: self.slots.as_ref().map(|slots| *slots.end()),
            since: self.since,
            until: self.until,
            state: self.state,
            ledger_status: self.ledger_status,
            success: self.success,
            programs: self.program.clone(),
            scope: self.scope.unwrap_or_default(),
            mint: self.mint,
            owner: self.owner,
            account_key: self.account_key,
        })
    }
}

impl Options {
    fn export(&self, data_dir: &Path) -> Result<Export> {
        let destination = self.output.clone().map(Destination::of);
        let extension = match &destination {
            Some(Destination::File(path)) => {
                path.extension().map(|text| text.to_string_lossy().to_lowercase())
            }
            _ => None,
        };
        let is_tsv = extension.as_deref() == Some("tsv");
        let format = self.format(if is_tsv { Some("csv") } else { extension.as_deref() })?;
        if self.delimiter.is_some() && format != Format::Csv {
            return Err(Code::SettingsInvalid
                .error(format!("--delimiter applies to csv, and the format is {format}")));
        }
        let delimiter = self.delimiter.or(is_tsv.then_some(Delimiter::TAB)).unwrap_or_default();
        let source = match &self.query {
            Some(sql) => Source::Query(sql.clone()),
            None => Source::Relation(self.relation, Box::new(self.filters.selection()?)),
        };
        let destination =
            destination.unwrap_or_else(|| Destination::Folder(data_dir.join(format!("exports_{format}"))));
        Ok(Export { source, format, delimiter, destination })
    }

    fn format(&self, extension: Option<&str>) -> Result<Format> {
        let Some(extension) = extension else { return Ok(self.format.unwrap_or(Format::Csv)) };
        match (self.format, extension.parse()) {
            (Some(given), Ok(named)) if given != named => {
                Err(Code::SettingsInvalid
                    .error(format!("--format is {given}, but --output is named as {named}")))
            }
            (Some(format), _) | (None, Ok(format)) => Ok(format),
            (None, Err(_)) if self.delimiter.is_some() => Ok(Format::Csv),
            (None, Err(_)) => Err(Code::SettingsInvalid.error(
                "--output does not end in .csv, .tsv, .jsonl or .parquet: rename it, or give --format",
            )),
        }
    }
}

pub async fn run(instance: &Instance, options: &Options, data_dir: &Path) -> Result<bool> {
    let export = options.export(data_dir)?;
    let store = instance.store().await?;
    let bar = match &export.source {
        // Counting the matches of a filter first would take about as long as reading them.
        Source::Relation(_, selection)
            if **selection == Selection::default() && std::io::stderr().is_terminal() =>
        {
            let total = store.totals().await?.transactions.unsigned_abs();
            progress_bar(Some(total), "[{bar:30}] {human_pos}/{human_len} transactions, {eta} left")
        }
        Source::Relation(..) => {
            progress_bar(None, "{spinner} {human_pos} transactions, up to slot {msg}, in {elapsed}")
        }
        Source::Query(_) => {
            let bar = progress_bar(None, "{spinner} exporting the query's result, {elapsed}");
            bar.enable_steady_tick(REDRAW_EVERY);
            bar
        }
    };
    let progress = |transactions: usize, slot: Slot| {
        bar.inc(transactions as u64);
        bar.set_message(slot.to_string());
    };
    let outcome = stop_on_signal()?.run_until_cancelled(export.run(&store, progress)).await;
    drop(bar);
    match outcome {
        Some(Ok(manifest)) => {
            report(&manifest, options.json);
            Ok(manifest.tally.is_none_or(|tally| tally.unreadable.count == 0))
        }
        // As with `| head`.
        Some(Err(error)) if error.code == Code::OutputClosed => Ok(true),
        Some(Err(error)) => Err(error),
        None => {
            warn("Interrupted: the export is incomplete, and no file was kept.");
            Ok(false)
        }
    }
}

fn report(manifest: &Manifest, as_json: bool) {
    let mut origin = String::new();
    if let Some(tally) = &manifest.tally {
        warn_of(&tally.purged, "their documents were purged");
        warn_of(&tally.not_in_core, "core does not hold them");
        warn_of(&tally.unreadable, "their documents cannot be read: run `slotkeep verify`");
        if let count @ 1.. = tally.without_core_columns.count {
            warn(format!(
                "{count} rows have null core columns, because core does not hold their transactions."
            ));
        }
        origin = format!(" of {} transactions", tally.transactions);
    }
    let summary = format!("Exported {} rows{origin} ({})", manifest.rows, ByteSize::b(manifest.bytes as u64));
    match (&manifest.file, as_json) {
        (Some(_), true) => say_json(manifest),
        (Some(file), false) => say(format!("{summary} to {file}")),
        (None, true) => warn(serde_json::json!(manifest)),
        (None, false) => warn(summary),
    }
}

fn warn_of(left_out: &LeftOut, why: &str) {
    if let Some(first) = left_out.signatures.first() {
        warn(format!("{} transactions are left out, {first} the first, because {why}.", left_out.count));
    }
}
