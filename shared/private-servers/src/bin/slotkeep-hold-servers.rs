//! Holds the private servers of a data directory until standard input ends, and prints their URLs as
//! a line of JSON. For tests and development.

use std::path::Path;
use std::process::ExitCode;

use slotkeep_private_servers::{Servers, keeper_main_if_asked};

fn main() -> ExitCode {
    keeper_main_if_asked();
    let Some(data_dir) = std::env::args_os().nth(1) else {
        eprintln!("usage: slotkeep-hold-servers DATA_DIR");
        return ExitCode::FAILURE;
    };
    match hold(Path::new(&data_dir)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn hold(data_dir: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let servers = Servers::acquire(data_dir).await?;
    let report = serde_json::json!({
        "database_url": servers.database_url,
        "nats_url": servers.nats_url,
        "started_here": servers.started_here(),
    });
    println!("{report}");
    tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await?;
    Ok(servers.release().await?)
}
