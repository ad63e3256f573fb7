//! A nats-server with settings of the test's own.

use tokio::process::Command;

use crate::harness::{Bed, Running};

pub struct OwnNats {
    server: Running,
    /// Its host and port.
    pub address: String,
}

impl OwnNats {
    /// Paths in `settings` are those of the bed's folder.
    pub async fn start(bed: &Bed, settings: &str) -> Self {
        let name = format!("nats-{}", uuid::Uuid::new_v4().simple());
        Self::start_named(bed, &name, &format!("jetstream {{ store_dir: \"{name}\" }}\n{settings}")).await
    }

    /// A server without JetStream, connected to `hub`, which must listen for leaf nodes.
    pub async fn start_leaf_node(bed: &Bed, hub: &Self) -> Self {
        let hub_address = word_after(&hub.server, "leafnode connections on ");
        let settings = format!(
            "leafnodes {{ remotes: [{{ url: \"nats://{hub_address}\" }}] }}\ndefault_js_domain {{ \"$G\": \"\" }}"
        );
        let leaf = Self::start_named(bed, "leaf", &settings).await;
        hub.server.wait_for_log("Leafnode connection created").await;
        leaf
    }

    async fn start_named(bed: &Bed, name: &str, settings: &str) -> Self {
        let common = format!("server_name: \"{name}\"\nlisten: \"127.0.0.1:-1\"");
        let file = bed.write(&format!("{name}.conf"), format!("{common}\n{settings}\n"));
        let mut command =
            Command::new(std::env::var_os("SLOTKEEP_NATS_SERVER").unwrap_or("nats-server".into()));
        let server =
            Running::spawn(command.arg("--config").arg(file).current_dir(bed.dir.path()).kill_on_drop(true));
        server.wait_for_log("Server is ready").await;
        Self { address: word_after(&server, "client connections on "), server }
    }

    pub fn is_at_least(&self, major: u32, minor: u32) -> bool {
        let version = word_after(&self.server, "Version:");
        version.split('.').take(2).map(|part| part.parse::<u32>().unwrap()).ge([major, minor])
    }
}

fn word_after(server: &Running, text: &str) -> String {
    server.log().split(text).nth(1).unwrap().split_whitespace().next().unwrap().into()
}
