//! Brings metadata from any source to one form, and checks it against its transaction.

use crate::{
    Address, Code, Error, Result,
    proto::{InnerGroup, LoadedAddresses, Meta, TokenBalance},
    wire::{self, Wire, check_index, highest_index},
};

/// The log line that a node puts in place of the first one that does not fit.
pub(crate) const LOG_TRUNCATED: &[u8] = b"Log truncated";

const ADDRESS_BYTES: usize = 32;

/// Positions are stored as `smallint`.
const MAX_GROUP_INSTRUCTIONS: usize = i16::MAX as usize;

/// Far above what the runtime produces. Each entry becomes a row, so this bounds the memory of extraction.
const MAX_LIST_ENTRIES: usize = 100_000;

/// Applied to new documents only, so that stored ones always open.
pub(super) fn check_entry_counts(meta: &Meta) -> Result<()> {
    let groups = meta.inner_instructions.iter().flat_map(|inner| &inner.groups);
    let counts = [
        ("logMessages", meta.logs.as_ref().map_or(0, |logs| logs.lines.len())),
        ("innerInstructions", groups.map(|group| group.instructions.len()).sum()),
        ("rewards", meta.rewards.len()),
    ];
    match counts.into_iter().find(|(_, count)| *count > MAX_LIST_ENTRIES) {
        Some((name, count)) => {
            Err(Code::TooLarge
                .error(format!("meta.{name} has {count} entries; the limit is {MAX_LIST_ENTRIES}")))
        }
        None => Ok(()),
    }
}

/// Reads an address field of validated metadata.
pub(crate) fn address(bytes: &[u8]) -> Address {
    Address::try_from(bytes).expect("validation checked the length")
}

/// Reads addresses that lie end to end.
pub(crate) fn addresses(bytes: &[u8]) -> impl Iterator<Item = Address> {
    bytes.as_chunks().0.iter().copied().map(Address)
}

pub(super) fn normalise(meta: &mut Meta, wire: &Wire) {
    if wire.loaded_counts() == (0, 0) {
        meta.loaded_addresses.take_if(|loaded| loaded.writable.is_empty() && loaded.readonly.is_empty());
    }
    if let Some(inner) = &mut meta.inner_instructions {
        inner.groups.retain(|group| !group.instructions.is_empty());
        inner.groups.sort_by_key(|group| group.outer_position);
    }
    for list in [&mut meta.pre_token_balances, &mut meta.post_token_balances].into_iter().flatten() {
        list.balances.sort_by_key(|balance| balance.account);
    }
    meta.return_data.take_if(|returned| returned.data.is_empty());
}

pub(super) fn validate(meta: &Meta, wire: &Wire) -> Result<()> {
    let keys = wire.key_count();
    if let Some(error) = &meta.error {
        error.validate()?;
    }
    if let Some(loaded) = &meta.loaded_addresses {
        check_loaded(loaded, wire)?;
    }
    for (name, balances) in [("preBalances", &meta.pre_balances), ("postBalances", &meta.post_balances)] {
        if balances.len() != keys {
            return Err(invalid(format!(
                "meta.{name} has {} entries for {keys} account keys",
                balances.len()
            )));
        }
    }
    if let Some(inner) = &meta.inner_instructions {
        check_groups(&inner.groups, wire.message().instructions().len(), keys)?;
    }
    let token_lists =
        [("preTokenBalances", &meta.pre_token_balances), ("postTokenBalances", &meta.post_token_balances)];
    for (name, list) in token_lists {
        if let Some(list) = list {
            check_token_balances(name, &list.balances, keys)?;
        }
    }
    for reward in &meta.rewards {
        check_address("rewards", &reward.address)?;
    }
    match &meta.return_data {
        Some(returned) => check_address("returnData", &returned.program),
        None => Ok(()),
    }
}

fn check_loaded(loaded: &LoadedAddresses, wire: &Wire) -> Result<()> {
    let (writable, readonly) = wire.loaded_counts();
    let lists = [("writable", &loaded.writable, writable), ("readonly", &loaded.readonly, readonly)];
    for (name, bytes, expected) in lists {
        if bytes.len() != expected * ADDRESS_BYTES {
            let found = bytes.len() / ADDRESS_BYTES;
            return Err(invalid(format!(
                "meta.loadedAddresses.{name} has {found} entries, but the message looks up {expected}"
            )));
        }
    }
    Ok(())
}

fn check_groups(groups: &[InnerGroup], outer_count: usize, keys: usize) -> Result<()> {
    let mut previous = None;
    for group in groups {
        let outer = group.outer_position;
        if outer as usize >= outer_count {
            return Err(invalid(format!(
                "meta.innerInstructions names instruction {outer}, but there are {outer_count}"
            )));
        }
        if previous.replace(outer) == Some(outer) {
            return Err(invalid(format!("meta.innerInstructions names instruction {outer} twice")));
        }
        check_group(group, keys)?;
    }
    Ok(())
}

fn check_group(group: &InnerGroup, keys: usize) -> Result<()> {
    let outer = group.outer_position;
    if group.instructions.len() > MAX_GROUP_INSTRUCTIONS {
        return Err(Code::TooLarge.error(format!(
            "instruction {outer} has more than {MAX_GROUP_INSTRUCTIONS} inner instructions"
        )));
    }
    for (position, instruction) in group.instructions.iter().enumerate() {
        let place = format_args!("inner instruction {position} of instruction {outer}");
        check_index(place, highest_index(instruction.program, &instruction.accounts), keys)?;
        if instruction.data.len() > wire::MAX_BYTES {
            return Err(
                Code::TooLarge.error(format!("{place} has more than {} bytes of data", wire::MAX_BYTES))
            );
        }
    }
    Ok(())
}

fn check_token_balances(name: &str, balances: &[TokenBalance], keys: usize) -> Result<()> {
    if balances.len() > keys {
        return Err(invalid(format!("meta.{name} has {} entries for {keys} account keys", balances.len())));
    }
    for balance in balances {
        check_index(format_args!("meta.{name}"), balance.account, keys)?;
        if u8::try_from(balance.decimals).is_err() {
            return Err(invalid(format!("meta.{name} has {} decimals; the limit is 255", balance.decimals)));
        }
        for bytes in
            [Some(&balance.mint), balance.owner.as_ref(), balance.program.as_ref()].into_iter().flatten()
        {
            check_address(name, bytes)?;
        }
    }
    Ok(())
}

fn check_address(name: &str, bytes: &[u8]) -> Result<()> {
    Address::try_from(bytes).map(drop).map_err(|error| error.within(format_args!("meta.{name}")))
}

fn invalid(message: String) -> Error {
    Code::TransactionInvalid.error(message)
}
