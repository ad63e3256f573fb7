//! Determines the slot of each block in a file, from every source that states or implies it.

use slotkeep_model::{Blockhash, Code, Error, Result, Slot, rpc_json::SavedBlock};

/// A stated slot is at most one epoch after its parent.
const MAX_STATED_GAP: u64 = 432_000;
/// A number in a file name may be a date or a counter, so it must be much closer to the parent.
const MAX_NAMED_GAP: u64 = 10_000;
/// A number this little below the parent, with as many digits, is a wrong slot and not some other number.
const MAX_MISNAMED_GAP: u64 = 1000;

/// A source's description, and the slot that it gives.
type Claim = (&'static str, Slot);

/// A block's `previousBlockhash` and `parentSlot`.
type ParentLink = (Option<Blockhash>, Option<Slot>);

pub(super) struct SlotResolver {
    flag: Option<Slot>,
    is_flag_used: bool,
    name_numbers: Vec<Slot>,
    previous_block: Option<ParentLink>,
    /// The highest parent slot so far that is below `flag`.
    nearest_parent: Option<Slot>,
}

impl SlotResolver {
    /// `flag` is the value of `--slot`, and `name_numbers` are the numbers in the file's name.
    pub fn new(flag: Option<Slot>, name_numbers: Vec<Slot>) -> Self {
        Self { flag, is_flag_used: false, name_numbers, previous_block: None, nearest_parent: None }
    }

    /// Takes the file's blocks in order. `entry_slot` is the slot that the block's first transaction states.
    pub fn resolve(
        &mut self,
        block: &SavedBlock,
        entry_slot: Option<Slot>,
        next_block: Option<&SavedBlock>,
    ) -> Result<Slot> {
        let get_link = |block: &SavedBlock| (block.header.previous_blockhash, block.header.parent_slot);
        let (previous_block, parent) =
            (self.previous_block.replace(get_link(block)), block.header.parent_slot);
        let neighbours = [previous_block, next_block.map(get_link)].into_iter().flatten();
        let child_claims = neighbours.filter_map(|(previous_blockhash, parent_slot)| {
            // Some simulators give every block the same hash.
            let is_child = previous_blockhash.is_some()
                && previous_blockhash == block.header.blockhash
                && previous_blockhash != block.header.previous_blockhash;
            parent_slot.filter(|_| is_child).map(|slot| ("the parentSlot of its child block", slot))
        });
        let stated = [("the record", block.slot), ("its first transaction", entry_slot)];
        let mut claims: Vec<Claim> = stated
            .into_iter()
            .filter_map(|(source, slot)| Some((source, slot?)))
            .chain(child_claims)
            .collect();

        match (previous_block, next_block) {
            (None, None) => {
                self.is_flag_used = true;
                claims.extend(self.flag.map(|slot| ("--slot", slot)));
                self.add_name_claims(parent, &mut claims);
            }
            (previous_block, _) => {
                self.add_flag_claim(parent, next_block.is_none(), &mut claims);
                // The name of a file of several blocks may be a range, so it only confirms the first one's likeliest slot.
                let successor = parent.map(Slot::next).filter(|slot| self.name_numbers.contains(slot));
                if claims.is_empty() && previous_block.is_none() {
                    claims.extend(successor.map(|slot| ("the file name", slot)));
                }
            }
        }
        check_claims(&claims, parent)?.ok_or_else(|| self.create_missing_error(parent))
    }

    /// Fails if the file had blocks, and `--slot` was the slot of none of them.
    pub fn check_flag_used(&self) -> Result<()> {
        match self.flag.filter(|_| self.previous_block.is_some() && !self.is_flag_used) {
            Some(flag) => Err(Code::SlotMissing
                .error(format!("--slot says {flag}, but no block of the file has that slot"))),
            None => Ok(()),
        }
    }

    fn add_name_claims(&self, parent: Option<Slot>, claims: &mut Vec<Claim>) {
        let Some(parent) = parent else { return };
        if claims.iter().any(|(_, slot)| self.name_numbers.contains(slot) && *slot > parent) {
            return;
        }
        let is_misnamed = |number: Slot| {
            (parent.back(MAX_MISNAMED_GAP)..=parent).contains(&number)
                && number.get().checked_ilog10() == parent.get().checked_ilog10()
        };
        let numbers = self.name_numbers.iter().copied();
        let mut named: Vec<_> =
            numbers.clone().filter(|number| can_follow(*number, parent, MAX_NAMED_GAP)).collect();
        if named.is_empty() {
            named.extend(numbers.filter(|number| is_misnamed(*number)));
        }
        claims.extend(named.into_iter().map(|slot| ("the file name", slot)));
    }

    /// Among several blocks, `--slot` belongs to the one whose parent is nearest below it.
    fn add_flag_claim(&mut self, parent: Option<Slot>, is_last: bool, claims: &mut Vec<Claim>) {
        let Some(flag) = self.flag else { return };
        let parent = parent.filter(|parent| *parent < flag);
        self.nearest_parent = self.nearest_parent.max(parent);
        let is_nearest = parent.is_some_and(|parent| {
            parent.next() == flag || (is_last && claims.is_empty() && self.nearest_parent == Some(parent))
        });
        if is_nearest || claims.iter().any(|(_, slot)| *slot == flag) {
            self.is_flag_used = true;
            claims.push(("--slot", flag));
        }
    }

    fn create_missing_error(&self, parent: Option<Slot>) -> Error {
        let cause = match (parent, self.name_numbers.first()) {
            (Some(parent), Some(number)) => {
                format!(", and {number} in the file name is implausible for its parentSlot {parent}")
            }
            (Some(parent), None) => format!(", only its parentSlot {parent}"),
            (None, _) => String::new(),
        };
        Code::SlotMissing.error(format!(
            "a block does not carry its slot{cause}: give --slot, or save it in a file of its own named SLOT.json"
        ))
    }
}

/// The genesis block is its own parent.
fn can_follow(slot: Slot, parent: Slot, max_gap: u64) -> bool {
    (parent.next()..=parent.ahead(max_gap)).contains(&slot) || (slot, parent) == (Slot::MIN, Slot::MIN)
}

/// The slot on which all `claims` agree, if there is any claim.
fn check_claims(claims: &[Claim], parent: Option<Slot>) -> Result<Option<Slot>> {
    let Some(&(_, slot)) = claims.first() else { return Ok(None) };
    // A test validator can warp from genesis to any slot.
    let is_plausible =
        parent.is_none_or(|parent| parent == Slot::MIN || can_follow(slot, parent, MAX_STATED_GAP));
    if is_plausible && claims.iter().all(|(_, other)| *other == slot) {
        return Ok(Some(slot));
    }
    let mut statements: Vec<_> =
        claims.iter().map(|(source, slot)| format!("{source} says {slot}")).collect();
    statements.dedup();
    statements.extend(parent.map(|parent| format!("its parentSlot is {parent}")));
    Err(Code::SlotMissing.error(format!(
        "the sources of the block's slot disagree: {}; correct --slot or the file",
        statements.join(", ")
    )))
}
