//! Measures one stretch of work: its time, and what each process used for it.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use crate::{
    counts::Counts,
    disk::Disk,
    outcome::{Cpu, Memory, Outcome, Throughput},
    process::Process,
    rig::Rig,
    timeline::Timeline,
    usage,
    workload::Workload,
};

/// The time comes from the commits themselves, so looking seldom costs no precision.
const LOOK_EVERY: Duration = Duration::from_millis(100);
pub const STALLED_AFTER: Duration = Duration::from_secs(120);

pub struct Stopwatch<'a> {
    rig: &'a Rig,
    started: SystemTime,
    cpu_before: Cpu,
}

/// A stretch of work that has ended.
pub struct Lap<'a> {
    rig: &'a Rig,
    started: SystemTime,
    elapsed: Duration,
    cpu_seconds: Cpu,
    peak_memory: Vec<Memory>,
}

impl<'a> Stopwatch<'a> {
    /// Call it just before the first input, with the processes that already run.
    pub async fn start(rig: &'a Rig, running: &[Process]) -> Result<Self> {
        rig.flush().await?;
        Ok(Self { rig, cpu_before: cpu_seconds(rig, running)?, started: SystemTime::now() })
    }

    /// `processes` are those given at the start, and those started since.
    pub fn stop(&self, processes: &[Process]) -> Result<Lap<'a>> {
        let memory =
            |process: &Process| Memory { process: process.name.clone(), bytes: process.peak_memory_bytes() };
        Ok(Lap {
            rig: self.rig,
            started: self.started,
            elapsed: self.started.elapsed()?,
            cpu_seconds: cpu_seconds(self.rig, processes)?.minus(self.cpu_before),
            peak_memory: processes.iter().map(memory).collect(),
        })
    }

    /// Runs one `slotkeep` command to its end, and stops.
    pub async fn time_command(&self, args: &[&str]) -> Result<Lap<'a>> {
        let command = self.rig.spawn("slotkeep", args)?;
        command.succeeded().await?;
        self.stop(&[command])
    }

    /// Stops when core holds all of `workload`. The table is counted only once the work looks finished,
    /// and after the reading is taken.
    pub async fn stop_when_stored(&self, workload: &Workload, processes: &[Process]) -> Result<Lap<'a>> {
        let last_slot = i64::try_from(workload.slots().end - 1)?;
        let (mut newest_seen, mut moved_at) = (None, Instant::now());
        loop {
            sleep(LOOK_EVERY).await;
            processes.iter().try_for_each(Process::ensure_running)?;
            let (newest, looks_finished): (Option<i64>, bool) = sqlx::query_as(
                "SELECT (SELECT max(transaction_id) FROM ops.ledger_entries),
                        EXISTS (SELECT FROM raw.transactions WHERE slot = $1)
                        AND NOT EXISTS (SELECT FROM ops.extraction_queue)
                        AND NOT EXISTS (SELECT FROM ops.hydration_tasks)",
            )
            .bind(last_slot)
            .fetch_one(&self.rig.database)
            .await?;
            if looks_finished {
                let lap = self.stop(processes)?;
                if self.rig.count("ops.ledger_entries").await? >= workload.transactions.into() {
                    return Ok(lap);
                }
            }
            if newest != newest_seen {
                (newest_seen, moved_at) = (newest, Instant::now());
            }
            ensure!(moved_at.elapsed() < STALLED_AFTER, "nothing reached core for {STALLED_AFTER:?}");
        }
    }
}

impl Lap<'_> {
    /// For work that writes core: checks the rows, and times it to the last core commit.
    pub async fn core_outcome(self, expected: &Counts) -> Result<Outcome> {
        expected.check(self.rig).await?;
        let timeline = Timeline::of_core_commits(self.rig, self.started).await?;
        let throughput = Throughput {
            tenths: timeline.tenths(),
            middle: Some(timeline.rate_between(0.1, 0.9)),
            ..self.throughput(timeline.transactions(), timeline.seconds())
        };
        Ok(Outcome {
            throughput: Some(throughput),
            disk: Some(Disk::measure(self.rig).await?),
            peak_memory: self.peak_memory,
            figures: Vec::new(),
        })
    }

    /// For other work, which the scenario checks: times it to the stop.
    pub fn outcome(self, transactions: u32) -> Outcome {
        let throughput = self.throughput(transactions.into(), self.elapsed.as_secs_f64());
        Outcome { throughput: Some(throughput), peak_memory: self.peak_memory, ..Outcome::default() }
    }

    fn throughput(&self, transactions: f64, seconds: f64) -> Throughput {
        Throughput {
            transactions,
            seconds,
            per_second: transactions / seconds,
            cpu_us_per_transaction: self.cpu_seconds.times(1e6 / transactions),
            ..Throughput::default()
        }
    }
}

fn cpu_seconds(rig: &Rig, processes: &[Process]) -> Result<Cpu> {
    Ok(Cpu {
        slotkeep: processes.iter().map(|process| usage::cpu_seconds(process.pid())).sum::<Result<_>>()?,
        postgres: usage::family_cpu_seconds(rig.postgres.pid())?,
        nats: usage::cpu_seconds(rig.nats.pid())?,
        bench: usage::cpu_seconds(std::process::id())?,
    })
}
