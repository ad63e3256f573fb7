//! What `/metrics` serves, and the alerts, the dashboard and the manual that name it.

use std::{collections::BTreeSet, fs, path::PathBuf};

use serde_json::{Value, json};
use tokio::process::Command;

use super::{scrape_with, value};
use crate::harness::{Bed, Finished, Live, START};

fn in_repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn promtool(args: &[&str]) -> Command {
    let mut command = Command::new(
        std::env::var_os("SLOTKEEP_PROMTOOL").expect("SLOTKEEP_PROMTOOL is unset: run ./dev test"),
    );
    command.args(args).kill_on_drop(true);
    command
}

fn metrics_named(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter_map(|word| word.strip_prefix("slotkeep_")).filter(|name| !name.is_empty()).collect()
}

#[tokio::test]
async fn the_alerts_pass_their_unit_tests() {
    let folder = in_repository("deploy/observability");
    Finished::of(promtool(&["test", "rules", "alerts.test.yml"]).current_dir(&folder)).await.ok();
    let [rules, tests] =
        ["alerts.yml", "alerts.test.yml"].map(|name| fs::read_to_string(folder.join(name)).unwrap());
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(tests.contains(&format!("alertname=\"{alert}\"")), "{alert} has no test");
    }
}

#[tokio::test]
async fn all_that_the_alerts_the_dashboard_and_the_manual_name_is_served() {
    let (bed, live) = (Bed::new().await, Live::new());
    let rpc = format!("near={}", live.node.rpc_url());
    let running = bed.run(&["--grpc", &live.node.grpc_url(), "--rpc", &rpc, "--rpc-daily-cap=90000"]).await;
    live.subscribed().await;
    live.publish(START + 1..=START + 3);
    bed.wait_for_exactly(live.signatures()).await;
    let scraped = scrape_with(&running, "covered_slot", (START + 3) as f64).await;
    assert_eq!(value(&scraped, "slot_lag"), Some(0.0));
    assert_eq!(value(&scraped, r#"rpc_daily_cap{endpoint="near"}"#), Some(90_000.0));
    assert!(value(&scraped, r#"rpc_calls_today{endpoint="near"}"#) > Some(0.0));
    let saved = fs::File::open(bed.write("scraped", &scraped)).unwrap();
    Finished::of(promtool(&["check", "metrics"]).stdin(saved)).await.ok();

    let samples: String = scraped.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect();
    let served = metrics_named(&samples);
    let [alerts, dashboard, manual] =
        ["deploy/observability/alerts.yml", "deploy/observability/dashboard.json", "docs/monitoring.md"]
            .map(|path| fs::read_to_string(in_repository(path)).unwrap());
    for named in [metrics_named(&alerts), metrics_named(&dashboard)] {
        assert!(named.len() > 10 && named.is_subset(&served), "not served: {:?}", &named - &served);
    }
    for name in served {
        assert!(
            manual.contains(&format!("`{}`", name.trim_end_matches("_total"))),
            "the manual lacks {name}"
        );
    }

    // As recording rules, the dashboard's queries go through Prometheus's parser.
    let dashboard: Value = serde_json::from_str(&dashboard.replace("$__rate_interval", "1m")).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|panel| panel["targets"].as_array())
        .flatten();
    let rules: Vec<_> = targets
        .enumerate()
        .map(|(n, target)| json!({"record": format!("q{n}"), "expr": target["expr"]}))
        .collect();
    let file =
        bed.write("queries.yml", json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string());
    Finished::of(promtool(&["check", "rules"]).arg(file)).await.ok();
}

#[tokio::test]
async fn the_store_is_reported_as_it_is_and_a_slow_part_is_left_out() {
    let bed = Bed::new().await;
    let console = bed.run(&["--role=console"]).await;
    bed.execute(
        "INSERT INTO ops.filters (votes, live_from, wanted, listed) VALUES (false, 100, '{[100,200]}', '{[100,150],[160,170]}');
         INSERT INTO ops.hydration_tasks (signature, slot, signals, is_live, created_at)
         SELECT n, 169 + n % 2, '{}', true, now() - interval '1 hour' FROM generate_series(1, 100001) n;
         INSERT INTO ops.extraction_queue (transaction_ids, created_at) VALUES ('{1,2}', now() - interval '10 hours'), ('{3}', now());
         INSERT INTO ops.dead_letters (lane, slot, error_code, reason, payload, resolution)
         VALUES ('signal', 120, '', '', '', NULL), ('signal', 121, '', '', '', 'stored');
         INSERT INTO raw.conflicts (field, slot, resolution) VALUES ('a', 1, NULL), ('b', 1, NULL), ('c', 1, 'taken')",
    )
    .await;
    scrape_with(&console, r#"replicas{role="console"}"#, 1.0).await;
    scrape_with(&console, "open_conflicts", 2.0).await;
    let scraped = scrape_with(&console, "slot_lag", 32.0).await;
    for (series, expected) in [
        ("wanted_slot", 200.0),
        ("covered_slot", 168.0),
        (r#"gap_slots{reason="awaiting_repair"}"#, 39.0),
        (r#"gap_slots{reason="awaiting_hydration"}"#, 2.0),
        (r#"gap_slots{reason="dead_letter"}"#, 1.0),
        (r#"gap_slots{reason="unavailable"}"#, 0.0),
        (r#"pending{work="hydration"}"#, 100_000.0),
        (r#"pending{work="extraction"}"#, 2.0),
        ("open_dead_letters", 1.0),
        (r#"replicas{role="signal"}"#, 0.0),
    ] {
        assert_eq!(value(&scraped, series), Some(expected), "{series}");
    }
    let hours = |work| {
        value(&scraped, &format!("oldest_pending_seconds{{work=\"{work}\"}}"))
            .map(|age| (age / 3600.0).floor())
    };
    assert_eq!((hours("hydration"), hours("extraction")), (Some(1.0), Some(10.0)));

    let mut blocker = bed.connect().await;
    sqlx::raw_sql("BEGIN; LOCK ops.filters").execute(&mut blocker).await.unwrap();
    scrape_with(&console, "store_readable", 0.0).await;
    let scraped = scrape_with(&console, "open_dead_letters", 1.0).await;
    assert_eq!(value(&scraped, "slot_lag"), None);
}
