//! Two processes for each role, started again as they are killed, and the traps that wait for them.

use std::{fs, os::unix::process::ExitStatusExt, path::PathBuf};

use rustix::process::Signal;
use slotkeep_runtime::Role;

use super::plan::{Place, ROLES};
use crate::harness::{Bed, Running};

pub struct Fleet {
    replicas: Vec<(Role, Running)>,
    traps: PathBuf,
    pub deaths: usize,
}

impl Fleet {
    pub fn start(bed: &Bed) -> Self {
        let mut fleet = Self { replicas: Vec::new(), traps: bed.dir.path().join("traps"), deaths: 0 };
        for role in ROLES {
            fs::create_dir_all(fleet.traps_of(role)).unwrap();
            fleet.replicas.extend([(role, fleet.spawn(bed, role)), (role, fleet.spawn(bed, role))]);
        }
        fleet
    }

    fn spawn(&self, bed: &Bed, role: Role) -> Running {
        let mut command = bed.command(&["run", "--role", &role.to_string(), "--listen", "127.0.0.1:0"]);
        Running::spawn(command.env("FAILPOINT_TRAPS", self.traps_of(role)))
    }

    /// Replaces those that were killed. No fault is a reason for a process to end by itself.
    pub fn revive(&mut self, bed: &Bed) {
        for index in 0..self.replicas.len() {
            let (role, running) = &mut self.replicas[index];
            let (role, Some(status)) = (*role, running.ended()) else { continue };
            assert_eq!(status.signal(), Some(Signal::KILL.as_raw()), "{role} ended with {status}");
            self.replicas[index].1 = self.spawn(bed, role);
            self.deaths += 1;
        }
    }

    /// `which` numbers the role's replicas from 0.
    pub fn signal(&mut self, role: Role, which: &[usize], signal: Signal) {
        let replicas = self.replicas.iter_mut().filter(|(its_role, _)| *its_role == role);
        for (number, (_, running)) in replicas.enumerate() {
            if which.contains(&number) && running.ended().is_none() {
                running.signal(signal);
            }
        }
    }

    pub fn arm(&self, place: &Place, action: &str) {
        // Whole or not at all.
        let draft = self.traps.join("draft");
        fs::write(&draft, action).unwrap();
        fs::rename(draft, self.trap(place)).unwrap();
    }

    pub fn is_armed(&self, place: &Place) -> bool {
        self.trap(place).exists()
    }

    fn trap(&self, Place(role, name): &Place) -> PathBuf {
        self.traps_of(*role).join(name)
    }

    fn traps_of(&self, role: Role) -> PathBuf {
        self.traps.join(role.to_string())
    }

    /// Each must drain and exit with 0.
    pub async fn stop(self) {
        for (_, running) in self.replicas {
            running.wait_for_log("listening on ").await;
            running.stop().await.ok();
        }
    }
}
