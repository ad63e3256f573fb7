//! `--help` of every command.

use std::path::Path;

use slotkeep_simchain::{Traffic, addresses::TOKEN_PROGRAM};
use tempfile::TempDir;

use crate::harness::{Finished, slotkeep};

async fn get_help(directory: &Path, path: &[String]) -> String {
    Finished::of(slotkeep(directory, &[]).args(path).arg("--help")).await.ok().stdout.clone()
}

fn list_section<'a>(help: &'a str, heading: &str) -> Vec<&'a str> {
    help.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !line.is_empty()).collect()
}

#[tokio::test]
async fn every_command_leads_with_examples_that_pass_its_checks() {
    let directory = TempDir::new().unwrap();
    let variables = [
        ("$SIGNATURE", Traffic::new(1).transaction(1, 0).signature().to_string()),
        ("$ADDRESS", TOKEN_PROGRAM.to_string()),
        ("$URL", "http://127.0.0.1:1".into()),
        ("$GRPC_URL", "http://127.0.0.1:2".into()),
    ];
    let (mut paths, mut command_count) = (vec![Vec::new()], 0);
    while let Some(path) = paths.pop() {
        let help = get_help(directory.path(), &path).await;
        let rows = list_section(&help, "Commands:").into_iter().filter(|row| !row.starts_with("   "));
        let names = rows.filter_map(|row| row.split_whitespace().next()).filter(|name| *name != "help");
        paths.extend(names.map(|name| [&path[..], &[name.to_owned()]].concat()));
        assert_eq!(help.contains("--nats-creds"), path.is_empty(), "{help}");
        if path.is_empty() {
            continue;
        }
        command_count += 1;
        let examples = list_section(&help, "Examples:");
        assert!(matches!(examples.len(), 2 | 3), "{help}");
        assert!(
            help.find("Examples:") < help.find("Options:") && help.find("Options:") < help.find("Store:"),
            "{help}"
        );
        for example in examples {
            let line =
                variables.iter().fold(example.to_owned(), |line, (name, value)| line.replace(name, value));
            let words = shlex::split(&line).unwrap();
            assert!(words[1..].starts_with(&path), "{example}");
            // With no server to use, a command stops right after its flags have been checked.
            let mut command = slotkeep(directory.path(), &[]);
            let finished =
                Finished::of(command.args(&words[1..]).env("SLOTKEEP_PRIVATE_SERVERS", "false")).await;
            assert!(finished.stderr.contains("private servers are turned off"), "{example}: {finished:?}");
        }
    }
    assert!(command_count > 20, "{command_count}");
    let help = get_help(directory.path(), &["get".into()]).await;
    assert!(help.lines().count() <= 30, "{help}");
}
