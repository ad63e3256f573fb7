//! The commands and their flags.

use clap::{Parser, Subcommand};

use crate::{
    commands::{
        backfill, backup, conflicts, coverage, dead_letters, doctor, export, get, import, jobs, replay,
        restore, retain, run, sql, status, verify, why,
    },
    settings::{StoreOptions, Tables},
};

/// A Solana transaction store that loses nothing and proves what it covers.
///
/// DATABASE_URL and NATS_URL name the servers. With neither set, Slotkeep runs private ones under
/// --data-dir. Settings come from flags, then SLOTKEEP_* variables, then slotkeep.toml. Any URL or
/// token may be given as file:PATH.
#[derive(Parser)]
#[command(name = "slotkeep", version, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub store: StoreOptions,
    #[arg(skip)]
    pub tables: Tables,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the services, until Ctrl-C or SIGTERM
    Run(Box<run::Options>),
    /// Send saved getBlock and getTransaction results through the pipeline, and wait until they are extracted
    Import(import::Options),
    /// Fetch history over RPC: a range of slots, an address's transactions, or a list of signatures
    Backfill(Box<backfill::Options>),
    /// List the backfills, or cancel one
    Jobs(jobs::Options),
    /// Rebuild core from raw, for the transactions that one mode selects
    Replay(replay::Options),
    /// Print a stored transaction as a getTransaction result
    Get(get::Options),
    /// Open psql on the store, or run one query; read-only unless --write
    Sql(sql::Options),
    /// Show what is running, and what the store holds
    Status(status::Options),
    /// Show which slots are proven complete, and why the others are not
    Coverage(coverage::Options),
    /// Tell what became of one signature
    Why(why::Options),
    /// List, show and resolve the sightings that contradict the store
    Conflicts(conflicts::Options),
    /// List, retry and discard the work that was set aside
    DeadLetters(dead_letters::Options),
    /// Check the servers, endpoints and sources that `run` would use, with the same flags
    Doctor(Box<doctor::Options>),
    /// Write transactions or a core relation as CSV, JSON Lines or Parquet
    Export(Box<export::Options>),
    /// Recompute hashes and core rows from raw, and report each anomaly
    Verify(verify::Options),
    /// Apply a retention policy once: compact, archive, purge and return disk space
    Retain(Box<retain::Options>),
    /// Copy the database and the archive files to a directory, while the services keep running
    Backup(backup::Options),
    /// Load a backup into an empty database or data directory
    Restore(restore::Options),
    /// Create or upgrade the database, and apply --stream-size and --stream-replicas to the streams
    Migrate,
}
