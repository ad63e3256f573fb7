//! What is kept for how long.

use std::time::Duration;

use slotkeep_model::{Code, Result, Slot};
use slotkeep_packs::Location;

/// Applies to what meets every condition that it has; with none, it is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    /// How long ago it arrived in this store.
    pub after: Option<Duration>,
    /// The first slot that is left alone.
    pub before: Option<Slot>,
}

impl Rule {
    pub fn is_on(&self) -> bool {
        *self != Self::default()
    }

    /// Whether this applies to all that `other` ever does.
    fn overtakes(&self, other: &Self) -> bool {
        let as_soon = self.after.unwrap_or_default() <= other.after.unwrap_or_default();
        let as_far = self.before.unwrap_or(Slot::MAX) >= other.before.unwrap_or(Slot::MAX);
        self.is_on() && other.is_on() && as_soon && as_far
    }
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub compact: Rule,
    pub archive: Rule,
    pub archive_to: Option<Location>,
    pub purge: Rule,
    pub drop_core: Rule,
    pub drop_observations: Rule,
}

impl Policy {
    pub fn is_on(&self) -> bool {
        [self.compact, self.archive, self.purge, self.drop_core, self.drop_observations]
            .iter()
            .any(Rule::is_on)
    }

    pub fn check(&self) -> Result<()> {
        let refuse = |message: String| Err(Code::SettingsInvalid.error(message));
        match (self.archive.is_on(), &self.archive_to) {
            (true, None) => {
                return refuse("archiving needs --archive-to FOLDER or s3://BUCKET/PREFIX".into());
            }
            (false, Some(_)) => {
                return refuse("--archive-to needs --archive-after or --archive-before".into());
            }
            _ => {}
        }
        let stages = [("compact", self.compact), ("archive", self.archive), ("purge", self.purge)];
        for (position, (earlier, rule)) in stages.iter().enumerate() {
            if let Some((later, _)) = stages[position + 1..].iter().find(|(_, later)| later.overtakes(rule)) {
                return refuse(format!(
                    "the {later} rule takes everything that the {earlier} rule would: \
                     give --{later}-after a longer time, or --{later}-before a lower slot"
                ));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(days: Option<u64>, before: Option<u64>) -> Rule {
        Rule {
            after: days.map(|days| Duration::from_secs(days * 86_400)),
            before: before.map(|slot| slot.try_into().unwrap()),
        }
    }

    #[test]
    fn a_purge_that_leaves_nothing_to_compact_is_refused() {
        let cases = [
            (rule(Some(1), None), rule(Some(30), None), true),
            (rule(Some(30), None), rule(Some(30), None), false),
            (rule(None, Some(200)), rule(None, Some(100)), true),
            (rule(None, Some(100)), rule(None, Some(200)), false),
            (rule(Some(1), None), rule(None, Some(100)), true),
            (rule(Some(7), Some(100)), rule(Some(1), None), false),
            (rule(None, None), rule(Some(1), None), true),
        ];
        for (compact, purge, is_sound) in cases {
            let policy = Policy { compact, purge, ..Policy::default() };
            assert_eq!(policy.check().is_ok(), is_sound, "{policy:?}");
        }
    }
}
