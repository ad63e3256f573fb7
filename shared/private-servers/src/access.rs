//! A server's port and password, kept between starts so that its URL stays valid.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::path::Path;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use slotkeep_model::{Code, Result};
use tokio::net::TcpSocket;

use crate::files;

/// Below the ports that Linux gives to outgoing connections, one of which could otherwise take a
/// server's port while it restarts.
const PORTS: Range<u16> = 15_000..32_000;
const PORT_ATTEMPTS: usize = 1_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Access {
    pub port: u16,
    pub password: String,
}

impl Access {
    pub fn generate() -> Result<Self> {
        Ok(Self { port: free_port()?, password: format!("{:032x}", rand::random::<u128>()) })
    }

    pub fn load(path: &Path) -> Result<Option<Self>> {
        let damaged = |_| {
            Code::RuntimeInvalid
                .error(format!("{} is damaged: remove it to get a new port and password", path.display()))
        };
        files::read(path)?.map(|text| serde_json::from_str(&text).map_err(damaged)).transpose()
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::replace(path, format!("{:#}\n", serde_json::json!(self)), None)
    }

    /// Takes another port if something else now listens on this one.
    pub fn move_if_taken(&mut self, path: &Path) -> Result<()> {
        if is_free(self.port) {
            return Ok(());
        }
        self.port = free_port()?;
        self.save(path)
    }

    /// The password as PostgreSQL keeps it (RFC 5803), with one round of hashing. The usual 4,096 add nothing
    /// to 128 random bits, and a client pays for them at each connection, on a busy machine with seconds.
    pub fn scram_verifier(&self) -> String {
        let hmac = |key: &[u8], parts: &[&[u8]]| {
            let mac = Hmac::<Sha256>::new_from_slice(key).expect("a key may have any length");
            mac.chain_update(parts.concat()).finalize().into_bytes()
        };
        let salt: [u8; 16] = rand::random();
        let salted = hmac(self.password.as_bytes(), &[&salt, &1u32.to_be_bytes()]);
        let keys = (Sha256::digest(hmac(&salted, &[b"Client Key"])), hmac(&salted, &[b"Server Key"]));
        let [salt, stored_key, server_key] =
            [&salt[..], &keys.0, &keys.1].map(|bytes| base64_simd::STANDARD.encode_to_string(bytes));
        format!("SCRAM-SHA-256$1:{salt}${stored_key}:{server_key}")
    }

    pub fn database_url(&self) -> String {
        format!("postgres://slotkeep:{}@127.0.0.1:{}/slotkeep", self.password, self.port)
    }

    pub fn nats_url(&self) -> String {
        format!("nats://slotkeep:{}@127.0.0.1:{}", self.password, self.port)
    }
}

pub(crate) fn free_port() -> Result<u16> {
    std::iter::repeat_with(|| rand::random_range(PORTS))
        .take(PORT_ATTEMPTS)
        .find(|&port| is_free(port))
        .ok_or_else(|| Code::RuntimeInvalid.error("found no free port on 127.0.0.1"))
}

/// Binds without listening: a process being forked holds a copy of the socket for a moment, and a
/// listening copy would keep the server out.
fn is_free(port: u16) -> bool {
    let bind = |socket: TcpSocket| {
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())
    };
    TcpSocket::new_v4().and_then(bind).is_ok()
}
