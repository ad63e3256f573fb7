//! The pages in headless Chromium. `pages.py` plays the user.

use serde_json::json;

use super::{FORMULA, MARKUP, loaded_bed};
use crate::harness::{Bed, Finished, python};

/// Runs a script of this folder, which must succeed, in the bed's folder.
pub(super) async fn run_script(bed: &Bed, script: &str, args: &[&str]) {
    let mut command = python();
    command.arg(format!("{}/tests/pipeline/console/{script}", env!("CARGO_MANIFEST_DIR"))).args(args);
    let finished = Finished::of(command.current_dir(bed.dir.path())).await;
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
}

#[tokio::test]
async fn signatures_chosen_by_program_and_copied_run_through_replay() {
    let (bed, _) = loaded_bed().await;
    let console = bed.run(&["--role", "console"]).await;
    run_script(&bed, "pages.py", &["journey", &console.url(""), "copied.txt"]).await;

    let report =
        bed.slotkeep(&["replay", "--signatures", "copied.txt", "--force", "--json"]).await.ok().json();
    assert_eq!((&report["selected"], &report["extracted"]), (&json!(3), &json!(3)));
    let copied = std::fs::read_to_string(bed.dir.path().join("copied.txt")).unwrap();
    let mut copied: Vec<_> = copied.lines().collect();
    copied.sort_unstable();
    assert_eq!(
        bed.rows("SELECT input_key FROM ops.processing_ledger WHERE attempt_count = 2 ORDER BY 1").await,
        copied
    );
}

#[tokio::test]
async fn markup_and_formulas_stay_text_and_the_largest_amount_is_exact() {
    let ((bed, awkward), token) = (loaded_bed().await, "a-token-for-the-browser");
    let console = bed.run(&["--role", "console", "--console-token", token]).await;
    run_script(&bed, "pages.py", &["awkward", &console.url(""), token, &awkward, MARKUP, FORMULA]).await;
}

#[tokio::test]
async fn an_empty_store_and_a_bad_filter_each_say_what_to_do() {
    let bed = Bed::new().await;
    let console = bed.run(&["--role", "console"]).await;
    run_script(&bed, "pages.py", &["empty", &console.url("")]).await;
}
