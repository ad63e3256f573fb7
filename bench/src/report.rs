//! The results of a run, for people and as JSON.

use std::io::{Write, stdout};

use anyhow::Result;
use serde::Serialize;
use tabwriter::{Alignment, TabWriter};

use crate::{machine::Machine, outcome::Outcome, scenarios::BASELINE};

const HEADER: &str = "scenario\ttransactions\ttx/s\tratio\tfirst tenth\tlast tenth\t\
                      CPU µs/tx\tslotkeep\tPostgreSQL\tNATS\tbench\tpeak MB\tdisk B/tx\t";

#[derive(Serialize)]
pub struct Report {
    traffic: String,
    #[serde(flatten)]
    machine: Machine,
    scenarios: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Report {
    pub fn new(traffic: String, machine: Machine) -> Self {
        Self { traffic, machine, scenarios: Vec::new() }
    }

    pub fn add(&mut self, name: &'static str, mut outcome: Outcome) {
        let baseline = self.scenarios.iter().find(|entry| entry.name == BASELINE);
        let baseline = baseline.and_then(|entry| entry.outcome.throughput.as_ref());
        if let Some((throughput, baseline)) = outcome.throughput.as_mut().zip(baseline) {
            throughput.ratio_to_baseline = Some(throughput.per_second / baseline.per_second);
        }
        self.scenarios.push(Entry { name, outcome });
    }

    pub fn print(&self, detail: bool) -> Result<()> {
        let Machine { hardware, versions } = &self.machine;
        println!("Traffic:  {}\nHardware: {hardware}\nVersions: {versions}", self.traffic);
        let rows = self.scenarios.iter().filter_map(Entry::row);
        print_aligned(std::iter::once(HEADER.into()).chain(rows), Alignment::Right)?;
        print_aligned(self.scenarios.iter().flat_map(|entry| entry.notes(detail)), Alignment::Left)
    }
}

impl Entry {
    fn row(&self) -> Option<String> {
        let Outcome { throughput, peak_memory, disk, .. } = &self.outcome;
        let throughput = throughput.as_ref()?;
        let cpu = throughput.cpu_us_per_transaction;
        let cell =
            |value: Option<f64>, decimals| value.map_or("-".into(), |value| format!("{value:.decimals$}"));
        let mut cells = vec![self.name.into()];
        cells.extend([throughput.transactions, throughput.per_second].map(|value| cell(Some(value), 0)));
        cells.push(cell(throughput.ratio_to_baseline, 1));
        cells
            .extend([throughput.tenths.first(), throughput.tenths.last()].map(|rate| cell(rate.copied(), 0)));
        cells.extend(
            [cpu.total(), cpu.slotkeep, cpu.postgres, cpu.nats, cpu.bench].map(|us| cell(Some(us), 1)),
        );
        cells.push(cell(peak_memory.iter().map(|memory| memory.bytes).max().map(megabytes), 0));
        cells.push(cell(disk.as_ref().map(|disk| disk.bytes_per_transaction), 0));
        Some(cells.join("\t") + "\t")
    }

    /// What the table has no column for.
    fn notes(&self, detail: bool) -> Vec<String> {
        let Outcome { throughput, peak_memory, disk, figures } = &self.outcome;
        let note = |what: &str, value: f64, unit: &str| format!("{}\t{what}\t{value:9.1} {unit}", self.name);
        let mut notes: Vec<_> =
            figures.iter().map(|figure| note(&figure.name, figure.value, figure.unit)).collect();
        if peak_memory.len() > 1 || throughput.is_none() {
            for memory in peak_memory {
                notes.push(note(
                    &format!("peak memory of {}", memory.process),
                    megabytes(memory.bytes),
                    "MB",
                ));
            }
        }
        let tenths = throughput.iter().filter(|_| detail).flat_map(|throughput| &throughput.tenths);
        notes.extend((1..).zip(tenths).map(|(number, rate)| note(&format!("tenth {number}"), *rate, "tx/s")));
        for relation in disk.iter().filter(|_| detail).flat_map(|disk| &disk.relations) {
            if relation.bytes_per_transaction >= 1.0 {
                notes.push(note(&relation.name, relation.bytes_per_transaction, "B/tx"));
            }
        }
        notes
    }
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}

fn print_aligned(lines: impl Iterator<Item = String>, alignment: Alignment) -> Result<()> {
    let mut table = TabWriter::new(stdout()).alignment(alignment);
    for line in lines {
        write!(table, "\n{line}")?;
    }
    writeln!(table)?;
    Ok(table.flush()?)
}
