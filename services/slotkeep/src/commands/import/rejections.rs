//! Prints the first few rejections of each kind, and counts the rest.

use indicatif::HumanCount;
use serde::Serialize;
use slotkeep_signal::import::Rejection;

use crate::terminal::warn;

/// This many rejections of a kind are always printed.
const MIN_PRINTED_PER_GROUP: u64 = 3;
/// After those, the first of the kind in each further file is printed, up to this total.
const MAX_PRINTED_PER_GROUP: u64 = 20;
/// Beyond this many kinds, a rejection joins the last group that has its code.
const MAX_GROUPS: usize = 50;

#[derive(Default, Serialize)]
pub(super) struct Rejections {
    #[serde(rename = "rejected")]
    pub total_count: u64,
    #[serde(rename = "rejections")]
    printed: Vec<Rejection>,
    #[serde(rename = "rejection_groups")]
    groups: Vec<Group>,
}

/// The rejections that have one code, and messages that differ only in their numbers.
#[derive(Default, Serialize)]
struct Group {
    code: &'static str,
    /// That of the first rejection.
    message: String,
    count: u64,
    file_count: u64,
    #[serde(skip)]
    printed_count: u64,
    #[serde(skip)]
    last_file: String,
}

impl Rejections {
    pub fn add(&mut self, rejection: Rejection) {
        self.total_count += 1;
        let group = self.find_or_add_group(&rejection);
        let is_new_file = group.last_file != rejection.file;
        if is_new_file {
            group.file_count += 1;
            group.last_file.clone_from(&rejection.file);
        }
        group.count += 1;
        if group.printed_count < if is_new_file { MAX_PRINTED_PER_GROUP } else { MIN_PRINTED_PER_GROUP } {
            group.printed_count += 1;
            warn(format!("error: {rejection}"));
            self.printed.push(rejection);
        } else {
            tracing::debug!("rejected {rejection}");
        }
    }

    fn find_or_add_group(&mut self, rejection: &Rejection) -> &mut Group {
        fn skip_digits(message: &str) -> impl Iterator<Item = u8> {
            message.bytes().filter(|byte| !byte.is_ascii_digit())
        }

        let has_code = |group: &Group| group.code == rejection.code;
        let same_kind = self.groups.iter().position(|group| {
            has_code(group) && skip_digits(&group.message).eq(skip_digits(&rejection.message))
        });
        let overflow = || self.groups.iter().rposition(has_code).filter(|_| self.groups.len() >= MAX_GROUPS);
        match same_kind.or_else(overflow) {
            Some(index) => &mut self.groups[index],
            None => self.groups.push_mut(Group {
                code: rejection.code,
                message: rejection.message.clone(),
                ..Group::default()
            }),
        }
    }

    /// Prints one line for each kind of which some were only counted.
    pub fn print_omitted(&self) {
        for group in self.groups.iter().filter(|group| group.count > group.printed_count) {
            let (omitted_count, files) = (
                HumanCount(group.count - group.printed_count),
                match group.file_count {
                    1 => group.last_file.clone(),
                    count => format!("{} files", HumanCount(count)),
                },
            );
            warn(format!(
                "error: {files}: {omitted_count} more like this (--log-level debug lists them): {}: {}",
                group.code, group.message
            ));
        }
    }
}
