//! PostgreSQL's settings.

const MEGABYTE: u64 = 1 << 20;

/// `postgresql.conf`: written once, and the user's from then on.
pub(crate) const USER_SETTINGS: &str = "\
include 'slotkeep.conf'

# Settings below this line, and those made with ALTER SYSTEM, override Slotkeep's.
";

/// `pg_hba.conf`.
pub(crate) const AUTHENTICATION: &str = "\
host all         all 127.0.0.1/32 scram-sha-256
host replication all 127.0.0.1/32 scram-sha-256
";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Store,
    /// One of many short-lived servers.
    Throwaway,
}

/// `slotkeep.conf`: written at every start, since the machine's memory may have changed.
pub(crate) fn settings(purpose: Purpose) -> String {
    let (shared_buffers, wal_buffers, locks) = match purpose {
        Purpose::Store => (shared_buffers_megabytes(usable_memory_bytes()), 64, 1024),
        Purpose::Throwaway => (32, 4, 256),
    };
    format!(
        "\
# Rewritten at every start. Put your own settings in postgresql.conf, or use ALTER SYSTEM.
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
password_encryption = scram-sha-256
max_connections = 200
timezone = 'UTC'

fsync = on
synchronous_commit = on

shared_buffers = {shared_buffers}MB
wal_buffers = {wal_buffers}MB
max_wal_size = 8GB
# Filling each new WAL file with zeros would hold up every commit meanwhile.
wal_init_zero = off
checkpoint_timeout = 15min
work_mem = 32MB
maintenance_work_mem = 256MB
max_locks_per_transaction = {locks}
random_page_cost = 1.1
jit = off
# The default uses /dev/shm, which a container limits to 64 MB.
dynamic_shared_memory_type = sysv

# Statements, parameters and error details would put payloads in the log.
log_min_error_statement = panic
log_parameter_max_length = 0
log_error_verbosity = terse
log_timezone = 'UTC'
"
    )
}

fn shared_buffers_megabytes(memory_bytes: u64) -> u64 {
    (memory_bytes / 4 / MEGABYTE).clamp(16, 2048)
}

fn usable_memory_bytes() -> u64 {
    let mut system = sysinfo::System::new().expect("sysinfo supports Linux");
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_buffers_are_a_quarter_of_memory_up_to_two_gigabytes() {
        assert_eq!(shared_buffers_megabytes(1024 * MEGABYTE), 256);
        assert_eq!(shared_buffers_megabytes(65_536 * MEGABYTE), 2048);
    }
}
