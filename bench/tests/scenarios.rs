//! Runs the benchmark at a tiny size. It needs the `slotkeep` binary, which `cargo test --workspace` builds.

use std::process::Command;

use serde_json::Value;

#[test]
fn every_scenario_passes_its_checks_and_reports() {
    let mut bench = Command::new(env!("CARGO_BIN_EXE_slotkeep-bench"));
    let output = bench.args(["--transactions", "210", "--json"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let scenarios = report["scenarios"].as_array().unwrap();
    let named = |name: &str| scenarios.iter().find(|scenario| scenario["name"] == name).unwrap();
    assert_eq!(named("baseline")["throughput"]["transactions"], 210.0);
    for scenario in
        ["import", "backfill", "yellowstone", "yellowstone-split", "hydration", "latency"].map(named)
    {
        assert_eq!(scenario["throughput"]["transactions"], 210.0, "{scenario}");
        assert!(scenario["throughput"]["ratio_to_baseline"].as_f64() > Some(0.0), "{scenario}");
        assert!(scenario["peak_memory"][0]["bytes"].as_u64() > Some(0), "{scenario}");
        assert!(scenario["disk"]["bytes_per_transaction"].as_f64() > Some(0.0), "{scenario}");
    }
    assert_eq!(named("yellowstone-split")["peak_memory"].as_array().unwrap().len(), 4);
    assert!(named("latency")["figures"][0]["value"].as_f64() > Some(0.0));
}
