//! What a scenario found. It fills in the parts that apply to it.

use serde::Serialize;

use crate::disk::Disk;

#[derive(Default, Serialize)]
pub struct Outcome {
    pub throughput: Option<Throughput>,
    pub peak_memory: Vec<Memory>,
    pub disk: Option<Disk>,
    pub figures: Vec<Figure>,
}

/// Rates are transactions a second.
#[derive(Default, Serialize)]
pub struct Throughput {
    pub transactions: f64,
    pub seconds: f64,
    pub per_second: f64,
    /// The report fills it in.
    pub ratio_to_baseline: Option<f64>,
    /// The rate of each tenth of the transactions, where their times are known.
    pub tenths: Vec<f64>,
    /// Between the first tenth and the last.
    pub middle: Option<f64>,
    pub cpu_us_per_transaction: Cpu,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Cpu {
    pub slotkeep: f64,
    pub postgres: f64,
    pub nats: f64,
    /// This process: the simulated node, the baseline's client, and the measuring.
    pub bench: f64,
}

/// A process's peak resident size.
#[derive(Serialize)]
pub struct Memory {
    pub process: String,
    pub bytes: u64,
}

/// Anything else that a scenario measures.
#[derive(Serialize)]
pub struct Figure {
    pub name: String,
    pub value: f64,
    pub unit: &'static str,
}

impl Outcome {
    pub fn with_figure(mut self, name: impl Into<String>, value: f64, unit: &'static str) -> Self {
        self.figures.push(Figure { name: name.into(), value, unit });
        self
    }
}

impl Cpu {
    pub fn total(self) -> f64 {
        self.slotkeep + self.postgres + self.nats + self.bench
    }

    pub fn minus(self, other: Self) -> Self {
        Self {
            slotkeep: self.slotkeep - other.slotkeep,
            postgres: self.postgres - other.postgres,
            nats: self.nats - other.nats,
            bench: self.bench - other.bench,
        }
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            slotkeep: self.slotkeep * factor,
            postgres: self.postgres * factor,
            nats: self.nats * factor,
            bench: self.bench * factor,
        }
    }
}
