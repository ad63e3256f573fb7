//! Who may use the console, and for how long a query may run.

use std::{net::SocketAddr, time::Duration};

use clap::Args;
use slotkeep_console::{Console, CorsOrigin};
use slotkeep_model::Result;

use super::values::{duration, secret, typed};

#[derive(Args)]
#[command(next_help_heading = "Console")]
pub struct ConsoleOptions {
    /// What the console, its API and /rpc ask for; needed when --listen is not a loopback address
    #[arg(long, env = "SLOTKEEP_CONSOLE_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    #[arg(hide_default_value = true)]
    console_token: Option<String>,
    /// A web origin whose pages may call the API and /rpc, or * for any; may be repeated [default: none]
    #[arg(long, env = "SLOTKEEP_CORS_ORIGIN", value_name = "ORIGIN", value_delimiter = ',')]
    #[arg(hide_short_help = true, value_parser = typed::<CorsOrigin>)]
    cors_origin: Vec<CorsOrigin>,
    /// How long one of their SQL statements may run
    #[arg(long, env = "SLOTKEEP_CONSOLE_TIMEOUT", default_value = "10s", value_name = "TIME")]
    #[arg(hide_short_help = true, value_parser = duration(Duration::from_millis(1)..=Duration::from_secs(600)))]
    console_timeout: Duration,
}

impl ConsoleOptions {
    pub fn console(&self, address: SocketAddr) -> Result<Console> {
        let token = self.console_token.as_deref().filter(|token| !token.is_empty());
        let token = token.map(|token| secret("--console-token", token)).transpose()?;
        Ok(Console::new(address, token.as_ref(), self.console_timeout)?.allow_origins(&self.cors_origin))
    }
}
