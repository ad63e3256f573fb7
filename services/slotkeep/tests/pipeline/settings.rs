//! Flags, variables and the file: their order, their checks, and changes while running.

use slotkeep_simchain::addresses::{COMMON_PROGRAM, RARE_PROGRAM};
use tempfile::TempDir;

use crate::harness::{Bed, Finished, Live, Running, START, eventually, slotkeep};

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let bed = Bed::new().await;
    bed.write("slotkeep.toml", "\u{feff}role = ['hydration']\r\nnetwork = 'devnet'\r\n");
    for (flags, variable, expected) in [
        (&[][..], None, "hydration"),
        (&[], Some("raw-persist"), "raw-persist"),
        (&["--role", "signal"], Some("raw-persist"), "signal"),
    ] {
        let mut command = bed.command(&["run"]);
        let running =
            Running::ready(command.args(flags).envs(variable.map(|role| ("SLOTKEEP_ROLE", role)))).await;
        assert!(running.log().contains(&format!("network=devnet roles=\"{expected}\"")), "{}", running.log());
    }
}

#[tokio::test]
async fn each_wrong_setting_is_refused_before_anything_starts_and_quotes_no_secret() {
    let long = format!("--grpc={}=http://localhost/hush", "c".repeat(49));
    let cases: [(&[&str], &str, &str); _] = [
        (&["http://localhost/hush"], "", "unexpected argument '<a URL>'"),
        (&["--commitment=processed"], "", "processed is refused"),
        (&["--workers=0"], "", "from 1 to 8"),
        (&["--rpc=localhost/hush"], "", "--rpc must be a URL that starts with https://"),
        (&["--ws-method=block"], "", "--ws-method needs --ws"),
        (&["--address=11111111111111111111111111111111"], "", "--address needs a source"),
        (&["--ws=ws://localhost/hush"], "", "cannot be complete without an RPC endpoint"),
        (&[&long], "", "1 to 48 letters"),
        (&["--config=absent.toml"], "", "absent.toml: "),
        (&[], "worker = 2", "worker is not a setting: did you mean workers?"),
        (&[], "shutdown_drain_timeout = 'soon'", "it must be a time"),
        (&[], "grpc_token = 'hush", "slotkeep.toml: line 1"),
        (&[], "[[source]]\ncode = 'a'\nkind = 'yellowstone'\nuri = 'hush'", "unknown field `uri`"),
        (&[], "[[endpoint]]\ncode = 'a'\nurl = 'http://localhost'\nrate = 'hush'", "expected u32"),
    ];
    for (flags, file, reason) in cases {
        let dir = TempDir::new().unwrap();
        std::fs::write(dir.path().join("slotkeep.toml"), file).unwrap();
        let finished = Finished::of(slotkeep(dir.path(), &["run"]).args(flags)).await;
        assert!(!finished.failed_with(reason).stderr.contains("hush"), "{finished:?}");
        assert!(!dir.path().join("data").exists());
    }
    for (name, reason) in [
        ("SLOTKEEP_ADRESS", "did you mean SLOTKEEP_ADDRESS?"),
        ("SLOTKEEP_RPC_URL", "did you mean SLOTKEEP_RPC?"),
        ("NATS_URL", "NATS_URL is set but DATABASE_URL is not"),
    ] {
        let dir = TempDir::new().unwrap();
        Finished::of(slotkeep(dir.path(), &["status"]).env(name, "x")).await.failed_with(reason);
    }
}

#[tokio::test]
async fn a_changed_source_list_is_taken_up_and_a_broken_one_changes_nothing() {
    let (bed, live) = (Bed::new().await, Live::new());
    let source = |code: &str, address| {
        format!(
            "[[source]]\ncode = '{code}'\nkind = 'yellowstone'\nurl = '{}'\naddresses = ['{address}']\n",
            live.node.grpc_url()
        )
    };
    bed.write("slotkeep.toml", source("kept", COMMON_PROGRAM));
    let running = bed.run(&[]).await;
    live.subscribed().await;

    bed.write("slotkeep.toml", "[[source]");
    running.wait_for_log("the changed settings are not taken up").await;
    bed.write("slotkeep.toml", source("kept", COMMON_PROGRAM) + &source("added", RARE_PROGRAM));
    live.node.wait_for_open_subscriptions(2).await.unwrap();
    assert_eq!(live.node.subscribe_requests().len(), 2);
    live.publish(START + 1..=START + 20);
    bed.wait_for_exactly(
        live.chain.signatures(START + 1.., |found| {
            found.mentions(&COMMON_PROGRAM) || found.mentions(&RARE_PROGRAM)
        }),
    )
    .await;

    bed.write("slotkeep.toml", "");
    eventually("both sources have stopped", async || live.node.open_subscriptions() == 0).await;
    running.stop().await.ok();
}

#[tokio::test]
async fn a_settings_file_and_a_url_file_may_be_utf16() {
    let bed = crate::harness::Bed::new().await;
    let encode = |text: &str| -> Vec<u8> {
        format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    bed.write("slotkeep.toml", encode("network = \"devnet\""));
    bed.write("url.txt", encode(&bed.postgres.url()));
    let status = Finished::of(bed.command(&["status", "--json"]).env("DATABASE_URL", "file:url.txt")).await;
    assert_eq!(status.ok().json()["network"], "devnet");
}
