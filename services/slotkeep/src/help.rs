//! Lays out each command's help: examples, its own flags, and last the few shared flags in everyday use.

use clap::{Arg, Command};

const TEMPLATE: &str = "{about-with-newline}\n{usage-heading} {usage}\n\n{before-help}{all-args}{after-help}";
const FOOTER: &str = "`slotkeep --help` lists the other flags that every command takes.";
/// The ids of the global flags that a command's help shows.
const VISIBLE_GLOBAL_FLAGS: [&str; 3] = ["data_dir", "network", "config"];

/// Each command's path, and the arguments of its examples.
const EXAMPLES: &[(&str, &[&str])] = &[
    (
        "run",
        &[
            r#"run --rpc "$URL" --address "$ADDRESS""#,
            r#"run --rpc "$URL" --grpc "$GRPC_URL""#,
            "run --role console --listen 127.0.0.1:8080",
        ],
    ),
    ("import", &["import blocks/ swaps.jsonl.zst", "import block.json --slot 254170887"]),
    (
        "backfill",
        &[
            r#"backfill --rpc "$URL" --slots 460000000..460000999"#,
            r#"backfill --rpc "$URL" --address "$ADDRESS" --since 7d"#,
            r#"backfill --rpc "$URL" --signatures list.txt --dry-run"#,
        ],
    ),
    ("jobs", &["jobs", "jobs cancel 1"]),
    ("jobs list", &["jobs list", "jobs list --json"]),
    ("jobs cancel", &["jobs cancel 1", "jobs cancel 1 --json"]),
    (
        "replay",
        &[
            "replay --stale",
            "replay --slots 460000000..460000999 --force",
            "replay --signatures list.txt --json",
        ],
    ),
    ("get", &[r#"get "$SIGNATURE""#, r#"get "$SIGNATURE" --data-dir data/devnet"#]),
    (
        "sql",
        &[
            "sql",
            "sql --csv 'SELECT signature, fee FROM core.transactions LIMIT 10'",
            "sql --write 'ANALYZE'",
        ],
    ),
    ("status", &["status", "status --providers --json", "status --url"]),
    ("coverage", &["coverage", r#"coverage --address "$ADDRESS" --slots 460000000..460000999"#]),
    ("why", &[r#"why "$SIGNATURE""#, r#"why "$SIGNATURE" --json"#]),
    ("conflicts", &["conflicts", "conflicts show 7", "conflicts resolve 7 --keep"]),
    ("conflicts list", &["conflicts list", "conflicts list --resolved --limit 20"]),
    ("conflicts show", &["conflicts show 7", "conflicts show 7 --json"]),
    ("conflicts resolve", &["conflicts resolve 7 --take", "conflicts resolve --all --keep"]),
    ("dead-letters", &["dead-letters", "dead-letters retry --all", "dead-letters discard 12"]),
    ("dead-letters list", &["dead-letters list", "dead-letters list --resolved --json"]),
    ("dead-letters retry", &["dead-letters retry 12", "dead-letters retry --all"]),
    ("dead-letters discard", &["dead-letters discard 12", "dead-letters discard --all"]),
    ("doctor", &["doctor", r#"doctor --rpc "$URL" --grpc "$GRPC_URL" --address "$ADDRESS""#]),
    (
        "export",
        &[
            "export --slots 460000000..460000999 -o range.jsonl",
            r#"export --relation core.balance_changes --mint "$ADDRESS" --since 7d -o changes.parquet"#,
            "export --query 'SELECT fee_payer, sum(fee) FROM core.transactions GROUP BY 1' -o fees.csv",
        ],
    ),
    ("verify", &["verify", "verify --json"]),
    (
        "retain",
        &["retain --compact-after 1d --dry-run", "retain --archive-before 300000000 --archive-to /mnt/cold"],
    ),
    ("backup", &["backup backups/monday", "backup backups/monday --data-dir data/devnet --json"]),
    (
        "restore",
        &["restore backups/monday --data-dir restored", "restore backups/monday --archive-to /mnt/cold"],
    ),
    ("migrate", &["migrate", "migrate --stream-size 1GiB --stream-replicas 3"]),
];

pub fn add_help(root: Command) -> Command {
    let is_hidden =
        |flag: &&Arg| flag.is_global_set() && !VISIBLE_GLOBAL_FLAGS.contains(&flag.get_id().as_str());
    let hidden_flags: Vec<_> = root
        .get_arguments()
        .filter(is_hidden)
        .map(|flag| flag.clone().hide(true).hide_short_help(false))
        .collect();
    // Clap copies a global flag only to the commands that have none with its id.
    root.mut_subcommands(|command| add_examples(command.args(&hidden_flags), ""))
}

fn add_examples(command: Command, parent_path: &str) -> Command {
    let path = format!("{parent_path}{}", command.get_name());
    let examples = EXAMPLES.iter().filter(|(name, _)| *name == path).flat_map(|(_, examples)| *examples);
    let lines: String = examples.map(|arguments| format!("\n  slotkeep {arguments}")).collect();
    let style = *command.get_styles().get_header();
    let own_footer = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    command
        .help_template(TEMPLATE)
        .before_help(format!("{style}Examples:{style:#}{lines}"))
        .after_help(own_footer + FOOTER)
        .mut_subcommands(|subcommand| add_examples(subcommand, &format!("{path} ")))
}
