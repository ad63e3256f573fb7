//! A small tmpfs, in a mount namespace that only the calling test has.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::Path,
    process::Command,
};

use tempfile::TempDir;

/// Set in the copy of the test process that runs inside the namespace.
const NAMESPACE_MARKER: &str = "TEST_HAS_MOUNT_NAMESPACE";

pub struct SmallDisk(TempDir);

impl SmallDisk {
    /// Outside the namespace, runs the calling test again inside one, checks that it passed, and returns `None`.
    pub fn mount_or_rerun_test(megabytes: u32) -> Option<Self> {
        if std::env::var_os(NAMESPACE_MARKER).is_none() {
            rerun_test_in_namespace();
            return None;
        }
        let directory = TempDir::new().unwrap();
        let mut mount = Command::new("mount");
        mount.args(["--types", "tmpfs", "--options", &format!("size={megabytes}m"), "tmpfs"]);
        assert!(mount.arg(directory.path()).status().unwrap().success());
        Some(Self(directory))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Takes all free space. Calling it again takes what the servers have freed since.
    pub fn fill(&self) {
        let mut file = File::options().create(true).append(true).open(self.path().join("filler")).unwrap();
        assert_eq!(io::copy(&mut io::repeat(0), &mut file).unwrap_err().kind(), ErrorKind::StorageFull);
    }

    pub fn free(&self) {
        fs::remove_file(self.path().join("filler")).unwrap();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        // The namespace ends with this process; unmounting only lets the directory be removed.
        let _ = Command::new("umount").arg("--lazy").arg(self.path()).status();
    }
}

fn rerun_test_in_namespace() {
    let mut unshare = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        unshare.args(["--map-current-user", "--keep-caps"]);
    }
    unshare.arg("--mount").arg(std::env::current_exe().unwrap());
    unshare.args(["--ignored", "--nocapture", "--exact", std::thread::current().name().unwrap()]);
    let output = unshare.env(NAMESPACE_MARKER, "1").output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains(" 1 passed;"), "{stdout}");
}
