//! The retention policy's flags.

use std::time::Duration;

use clap::Args;
use slotkeep_model::{Result, Slot};
use slotkeep_retention::{Policy, Rule};

use super::values::{duration, typed};

fn age(text: &str) -> Result<Duration, String> {
    // Whoever means six months by 6m must not lose everything after six minutes.
    if text.trim_end().ends_with(['m', 'M']) {
        return Err("write minutes as in 30min, and months in days, as in 180d".into());
    }
    let century = Duration::from_secs(36_525 * 86_400);
    duration(Duration::from_secs(1)..=century)(text)
        .map_err(|_| "it must be a time such as 12h, 30d or 52w, of 1s or more".into())
}

/// With both a time and a slot, a rule applies to what meets both.
#[derive(Args)]
#[command(next_help_heading = "Retention")]
pub struct RetentionOptions {
    /// Pack documents together this long after they arrived here
    #[arg(long, env = "SLOTKEEP_COMPACT_AFTER", value_name = "TIME", value_parser = age)]
    compact_after: Option<Duration>,
    /// Pack together the documents below this slot
    #[arg(long, env = "SLOTKEEP_COMPACT_BEFORE", value_name = "SLOT", value_parser = typed::<Slot>)]
    compact_before: Option<Slot>,
    /// Move documents to the archive this long after they arrived here
    #[arg(long, env = "SLOTKEEP_ARCHIVE_AFTER", value_name = "TIME", value_parser = age)]
    archive_after: Option<Duration>,
    /// Move the documents below this slot to the archive
    #[arg(long, env = "SLOTKEEP_ARCHIVE_BEFORE", value_name = "SLOT", value_parser = typed::<Slot>)]
    archive_before: Option<Slot>,
    /// The archive: a folder, or s3://BUCKET/PREFIX with credentials in the AWS_* variables
    #[arg(long, env = "SLOTKEEP_ARCHIVE_TO", value_name = "PLACE", hide_env_values = true)]
    archive_to: Option<String>,
    /// Delete documents for good this long after they arrived here
    #[arg(long, env = "SLOTKEEP_PURGE_AFTER", value_name = "TIME", value_parser = age)]
    purge_after: Option<Duration>,
    /// Delete for good the documents below this slot
    #[arg(long, env = "SLOTKEEP_PURGE_BEFORE", value_name = "SLOT", value_parser = typed::<Slot>)]
    purge_before: Option<Slot>,
    /// Delete a transaction's core rows this long after it arrived here
    #[arg(long, env = "SLOTKEEP_DROP_CORE_AFTER", value_name = "TIME", value_parser = age)]
    drop_core_after: Option<Duration>,
    /// Delete the core rows below this slot
    #[arg(long, env = "SLOTKEEP_DROP_CORE_BEFORE", value_name = "SLOT", value_parser = typed::<Slot>)]
    drop_core_before: Option<Slot>,
    /// Delete observations this long after they were stored
    #[arg(long, env = "SLOTKEEP_DROP_OBSERVATIONS_AFTER", value_name = "TIME", value_parser = age)]
    drop_observations_after: Option<Duration>,
    /// Delete the observations below this slot
    #[arg(long, env = "SLOTKEEP_DROP_OBSERVATIONS_BEFORE", value_name = "SLOT", value_parser = typed::<Slot>)]
    drop_observations_before: Option<Slot>,
}

impl RetentionOptions {
    pub fn policy(&self) -> Result<Policy> {
        let policy = Policy {
            compact: Rule { after: self.compact_after, before: self.compact_before },
            archive: Rule { after: self.archive_after, before: self.archive_before },
            archive_to: self.archive_to.as_deref().map(str::parse).transpose()?,
            purge: Rule { after: self.purge_after, before: self.purge_before },
            drop_core: Rule { after: self.drop_core_after, before: self.drop_core_before },
            drop_observations: Rule {
                after: self.drop_observations_after,
                before: self.drop_observations_before,
            },
        };
        policy.check().map(|()| policy)
    }
}
