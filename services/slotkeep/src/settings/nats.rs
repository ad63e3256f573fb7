//! How to get in to NATS, and what to ask of its streams.

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;
use slotkeep_bus::{Access, Shape};

use super::values::{count, size};

#[derive(Args, Clone)]
#[command(next_help_heading = "NATS")]
pub struct NatsOptions {
    /// A credentials file, with a user's JWT and seed
    #[arg(long, global = true, env = "SLOTKEEP_NATS_CREDS", value_name = "FILE", hide_short_help = true)]
    #[arg(hide_env_values = true)]
    nats_creds: Option<PathBuf>,
    /// The authorities to trust in place of the system's, as PEM; makes TLS a must
    #[arg(long, global = true, env = "SLOTKEEP_NATS_CA", value_name = "FILE", hide_short_help = true)]
    nats_ca: Option<PathBuf>,
    /// A client certificate, as PEM; makes TLS a must
    #[arg(long, global = true, env = "SLOTKEEP_NATS_CERT", value_name = "FILE", hide_short_help = true)]
    nats_cert: Option<PathBuf>,
    /// The key of that certificate, as PEM
    #[arg(long, global = true, env = "SLOTKEEP_NATS_KEY", value_name = "FILE", hide_short_help = true)]
    #[arg(hide_env_values = true)]
    nats_key: Option<PathBuf>,
    /// The size of the ingress stream; the others are fractions of it. `migrate` changes it [default: as it is, or 256MiB]
    #[arg(long, global = true, env = "SLOTKEEP_STREAM_SIZE", value_name = "SIZE", hide_short_help = true)]
    #[arg(value_parser = size(ByteSize::mib(2)..=ByteSize::gib(1024)))]
    stream_size: Option<u64>,
    /// How many servers of a cluster hold each stream. `migrate` changes it [default: as it is, or 1]
    #[arg(long, global = true, env = "SLOTKEEP_STREAM_REPLICAS", value_name = "N", hide_short_help = true)]
    #[arg(value_parser = count(1..=5))]
    stream_replicas: Option<usize>,
}

impl NatsOptions {
    pub fn access(&self) -> Access {
        let Self { nats_creds: creds, nats_ca: ca, nats_cert: cert, nats_key: key, .. } = self.clone();
        Access { creds, ca, cert, key }
    }

    pub fn shape(&self) -> Shape {
        Shape { bytes: self.stream_size, replicas: self.stream_replicas }
    }
}
