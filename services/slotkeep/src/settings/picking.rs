//! The flags that pick conflicts or dead letters.

use clap::Args;

use super::values::count;

#[derive(Args, Clone, Copy)]
pub struct ListOptions {
    /// List the resolved ones too
    #[arg(long)]
    pub resolved: bool,
    /// The most to list
    #[arg(long, default_value = "100", value_name = "N", value_parser = count(1..=1_000_000))]
    pub limit: usize,
}

#[derive(Args, Clone, Copy)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// The one with this id, as the list shows it
    pub id: Option<i64>,
    /// Every open one
    #[arg(long)]
    all: bool,
}
