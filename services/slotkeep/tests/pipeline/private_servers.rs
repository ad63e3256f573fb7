//! With no DATABASE_URL and NATS_URL, the commands run servers of their own.

use rustix::process::Signal;
use slotkeep_simchain::{Encoding, Traffic};
use tempfile::TempDir;

use crate::harness::{Finished, Running, slotkeep};

#[tokio::test]
async fn data_outlives_the_servers_and_the_servers_do_not_outlive_ctrl_c() {
    let (dir, block) = (TempDir::new().unwrap(), Traffic::new(1).unbroken().block(500).unwrap());
    let command = async |args: &[&str]| Finished::of(&mut slotkeep(dir.path(), args)).await;
    std::fs::write(dir.path().join("500.json"), block.to_json_text(Encoding::Base64)).unwrap();
    command(&["status"]).await.failed_with("there is no store in data");
    assert!(!dir.path().join("data").exists());
    command(&["import", "500.json"]).await.ok();
    command(&["status", "--url"]).await.failed_with("no private database is running");

    let count = command(&["sql", "--csv", "SELECT count(*) FROM core.transactions"]).await;
    assert_eq!(count.ok().stdout, format!("count\n{}\n", block.transactions.len()));

    let running = Running::ready(&mut slotkeep(dir.path(), &["run", "--listen", "localhost:0"])).await;
    assert!(running.url("").starts_with("http://127.0.0.1:"));
    command(&["run", "--listen", "localhost"]).await.failed_with("it must be HOST:PORT");
    let status = command(&["status", "--json"]).await.ok().json();
    assert_eq!(status["transactions"], block.transactions.len());
    let addresses =
        ["database_url", "nats_url"].map(|key| url::Url::parse(status[key].as_str().unwrap()).unwrap());
    let is_up = |url: &url::Url| std::net::TcpStream::connect(("127.0.0.1", url.port().unwrap())).is_ok();
    assert!(addresses.iter().all(is_up));
    let mut printed = format!("{status}{}", command(&["status"]).await.ok().stdout);
    let mut passwords = Vec::new();
    for (flag, address) in ["--url", "--nats-url"].into_iter().zip(&addresses) {
        let url = url::Url::parse(&command(&["status", flag]).await.ok().stdout).unwrap();
        assert_eq!(url.port(), address.port());
        passwords.push(url.password().unwrap().to_owned());
    }

    running.signal(Signal::INT);
    let finished = running.wait().await;
    assert!(finished.ok().stdout.contains("sql "));
    printed += &format!("{finished:?}");
    assert!(!passwords.iter().any(|password| printed.contains(password)), "{printed}");
    assert!(!addresses.iter().any(is_up));
}
