//! The store behind a real PgBouncer in transaction mode, named by `SLOTKEEP_PGBOUNCER`.

use std::{fs::Permissions, net::TcpListener, os::unix::fs::PermissionsExt};

use slotkeep_simchain::addresses::COMMON_PROGRAM;
use tokio::process::Command;
use url::Url;

use super::{SECRET, assert_refused};
use crate::{
    harness::{Bed, Finished, Live, Running, START, eventually},
    operator::sql::check_sql_command,
    recovery::get_check,
};

struct PgBouncer {
    server: Running,
    url: Url,
}

impl PgBouncer {
    /// Every setting but the pool mode, the login, logging and `settings` has its default.
    async fn start(bed: &Bed, settings: &str) -> Self {
        let program =
            std::env::var_os("SLOTKEEP_PGBOUNCER").expect("SLOTKEEP_PGBOUNCER is unset: run ./dev test");
        let mut url = Url::parse(&bed.postgres.url()).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let users =
            bed.write("pgbouncer-users.txt", format!("\"slotkeep\" \"{}\"\n", url.password().unwrap()));
        let config = format!(
            "[databases]\nslotkeep = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_file = {}\nlog_connections = 0\nlog_disconnections = 0\npool_mode = transaction\n{settings}\n",
            url.port().unwrap(),
            users.display()
        );
        let mut command = Command::new(program);
        if rustix::process::geteuid().is_root() {
            std::fs::set_permissions(bed.dir.path(), Permissions::from_mode(0o755)).unwrap();
            command.args(["--user", "nobody"]);
        }
        let server = Running::spawn(command.arg(bed.write("pgbouncer.ini", config)).kill_on_drop(true));
        server.wait_for_log("process up").await;
        url.set_port(Some(port)).unwrap();
        Self { server, url }
    }

    fn build_command(&self, bed: &Bed, args: &[&str]) -> Command {
        let mut command = bed.command(args);
        command.env("DATABASE_URL", self.url.as_str());
        command
    }
}

#[tokio::test]
async fn every_role_and_command_works_in_transaction_mode() {
    let (bed, live) = (Bed::new().await, Live::new());
    // Round robin gives each transaction of a client another session, which exposes any session state.
    let pooler = PgBouncer::start(&bed, "server_round_robin = 1").await;
    let run_command = async |args: &[&str]| Finished::of(&mut pooler.build_command(&bed, args)).await;
    let (first, second) = tokio::join!(run_command(&["migrate"]), run_command(&["migrate"]));
    assert_ne!(first.ok().stdout.contains("Applied 0"), second.ok().stdout.contains("Applied 0"));

    let (grpc, rpc) = (live.node.grpc_url(), live.node.rpc_url());
    let run = ["run", "--grpc", &grpc, "--grpc-updates", "status", "--rpc", &rpc];
    let services = Running::ready(&mut pooler.build_command(&bed, &run)).await;
    live.subscribed().await;
    live.publish(START + 1..=START + 10);
    bed.wait_for_exactly(live.signatures()).await;
    let (signature, slots) = (live.signatures()[0].to_string(), format!("{}..{}", START - 2, START + 9));
    let program = COMMON_PROGRAM.to_string();
    for args in [
        &["backfill", "--rpc", &rpc, "--slots", &slots][..],
        &["replay", "--program", &program, "--force"],
        &[
            "retain",
            "--archive-before=104",
            "--archive-to=cold",
            "--compact-before=999",
            "--drop-core-before=103",
        ],
        &["export", "--format", "csv"],
        &["get", &signature],
        &["why", &signature],
        &["status", "--providers"],
        &["coverage", "--slots", &slots],
        &["verify"],
    ] {
        run_command(args).await.ok();
    }
    for path in ["/api/store", "/api/coverage", "/api/transactions", "/api/programs", "/metrics"] {
        assert_eq!(services.get(path).await.status(), 200, "{path}");
    }
    eventually("the summaries are counted", async || bed.count("ops.summary_counts").await > 0).await;
    let doctor = run_command(&["doctor", "--json"]).await;
    assert!(get_check(doctor.ok(), "postgres", "server").contains("behind a connection pooler"));
    assert!(get_check(&doctor, "postgres", "schema").starts_with("ok"));
    run_command(&["backup", "backup"]).await.failed_with("give PostgreSQL's own port");
    let log = services.stop().await.ok().stderr.clone();
    assert!(!log.contains("store_") && !log.contains("settings_invalid"), "{log}");
    assert!(!pooler.server.log().contains("pooler error"), "{}", pooler.server.log());

    let (url, password) = (pooler.url.as_str(), pooler.url.password().unwrap());
    assert_refused(&bed, &[("DATABASE_URL", &url.replace(password, SECRET))], "PgBouncer refused the user")
        .await;
    assert_refused(&bed, &[("DATABASE_URL", &format!("{url}?dbname={SECRET}"))], "PgBouncer has no entry")
        .await;
}

/// Versions before 1.21 behave as with this setting, and those before 1.24 have it by default.
const NO_PREPARED_STATEMENTS: &str = "max_prepared_statements = 0";

#[tokio::test]
async fn a_pooler_without_prepared_statements_is_named_before_anything_is_written() {
    let bed = Bed::new().await;
    let pooler = PgBouncer::start(&bed, NO_PREPARED_STATEMENTS).await;
    // The second attempt meets the statement that the first left in the pooler's session.
    for _ in 0..2 {
        assert_refused(&bed, &[("DATABASE_URL", pooler.url.as_str())], "use PgBouncer 1.21 or later").await;
    }
    let doctor = Finished::of(&mut pooler.build_command(&bed, &["doctor", "--json"])).await;
    assert!(get_check(&doctor, "postgres", "server").contains("max_prepared_statements"));
    assert_eq!(bed.count("pg_namespace WHERE nspname = 'ops'").await, 0);

    let session_pooler =
        PgBouncer::start(&bed, &format!("{NO_PREPARED_STATEMENTS}\npool_mode = session")).await;
    Finished::of(super::import(&bed).env("DATABASE_URL", session_pooler.url.as_str())).await.ok();
}

#[tokio::test]
async fn sql_is_read_only_or_refused_behind_the_pooler() {
    let bed = Bed::new().await;
    let settings = "default_pool_size = 1\ntrack_extra_parameters = default_transaction_read_only";
    let pooler = PgBouncer::start(&bed, settings).await;
    check_sql_command(&bed, |args| pooler.build_command(&bed, args)).await;

    for settings in ["", "ignore_startup_parameters = options"] {
        let pooler = PgBouncer::start(&bed, settings).await;
        let mut command = pooler.build_command(&bed, &["sql", "COMMIT; CREATE TABLE notes ()"]);
        Finished::of(&mut command).await.failed_with("track_extra_parameters");
    }
    assert_eq!(bed.count("pg_tables WHERE tablename = 'notes'").await, 0);
}
