//! Rewrites a node's JSON as client libraries save it.

use base64_simd::STANDARD as BASE64;
use serde_json::{Map, Value, json};
use slotkeep_simchain::{Block, Encoding, Transaction};

/// Calls `edit` on every value, innermost first, with the name of the member that holds it or its array.
pub fn edit_values(value: &mut Value, name: &str, edit: &impl Fn(&str, &mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| edit_values(item, name, edit)),
        Value::Object(members) => {
            members.iter_mut().for_each(|(name, member)| edit_values(member, name, edit))
        }
        _ => {}
    }
    edit(name, value);
}

/// Rewrites every integer with `convert`.
pub fn convert_integers(mut json: Value, convert: fn(&serde_json::Number) -> Value) -> Value {
    edit_values(&mut json, "", &|_, value| {
        if let Some(number) = value.as_number().filter(|number| !number.is_f64()) {
            *value = convert(number);
        }
    });
    json
}

pub fn to_buffer(bytes: &[u8]) -> Value {
    json!({"type": "Buffer", "data": bytes})
}

pub fn to_uint8_array(bytes: &[u8]) -> Value {
    bytes
        .iter()
        .enumerate()
        .map(|(index, byte)| (index.to_string(), json!(byte)))
        .collect::<Map<_, _>>()
        .into()
}

pub fn to_base64(bytes: &[u8]) -> Value {
    BASE64.encode_to_string(bytes).into()
}

pub fn to_base58(bytes: &[u8]) -> Value {
    bs58::encode(bytes).into_string().into()
}

/// solana-go writes the zero value of each field that the node omitted.
pub fn to_solana_go(block: &Block, encoding: Encoding) -> Value {
    let mut json = block.to_json(encoding);
    for entry in json["transactions"].as_array_mut().unwrap() {
        (entry["slot"], entry["blockTime"]) = (json!(0), Value::Null);
        let meta = entry["meta"].as_object_mut().unwrap();
        meta.entry("returnData").or_insert(json!({"programId": "1".repeat(32), "data": ["", ""]}));
        meta.entry("costUnits").or_insert(Value::Null);
    }
    json["signatures"] = Value::Null;
    edit_values(&mut json, "", &|name, value| match name {
        "stackHeight" if value.is_null() => *value = json!(0),
        "writableIndexes" | "readonlyIndexes" if value.is_array() => {
            *value = to_base64(&serde_json::from_value::<Vec<u8>>(value.take()).unwrap());
        }
        _ => {}
    });
    json
}

pub fn to_web3js(block: &Block, encode: fn(&[u8]) -> Value) -> Value {
    let mut json = block.to_json(Encoding::Json);
    for (entry, transaction) in
        json["transactions"].as_array_mut().unwrap().iter_mut().zip(&block.transactions)
    {
        let message = entry["transaction"]["message"].as_object_mut().unwrap();
        if transaction.message.version.number().is_none() {
            message.insert("indexToProgramIds".into(), json!({}));
            continue;
        }
        let instructions = transaction.message.instructions.iter().map(|instruction| {
            json!({
                "programIdIndex": instruction.program_id_index,
                "accountKeyIndexes": instruction.accounts,
                "data": encode(&instruction.data),
            })
        });
        let keys = message.remove("accountKeys").unwrap();
        message.remove("instructions");
        message.insert("staticAccountKeys".into(), keys);
        message.insert("compiledInstructions".into(), instructions.collect());
    }
    json
}

/// A `SubscribeUpdateTransactionInfo`, with 64-bit integers as strings.
pub fn to_yellowstone_info(transaction: &Transaction, index: usize, encode: fn(&[u8]) -> Value) -> Value {
    let info = transaction.to_protobuf(index);
    let (body, meta) = (info.transaction.unwrap(), info.meta.unwrap());
    let message = body.message.unwrap();
    let header = message.header.unwrap();
    let encode_all = |items: &[Vec<u8>]| items.iter().map(|bytes| encode(bytes)).collect::<Value>();
    let to_strings = |numbers: &[u64]| numbers.iter().map(u64::to_string).collect::<Value>();
    let rpc_meta = &Block::new(1, 0, vec![transaction.clone()]).transaction_json(0, Encoding::Base64)["meta"];
    let groups = meta.inner_instructions.iter().map(|group| {
        let instructions = group.instructions.iter().map(|inner| {
            json!({
                "programIdIndex": inner.program_id_index,
                "accounts": encode(&inner.accounts),
                "data": encode(&inner.data),
                "stackHeight": inner.stack_height,
            })
        });
        json!({"index": group.index, "instructions": instructions.collect::<Value>()})
    });
    let instructions = message.instructions.iter().map(|outer| {
        json!({"programIdIndex": outer.program_id_index, "accounts": encode(&outer.accounts), "data": encode(&outer.data)})
    });
    let lookups = message.address_table_lookups.iter().map(|lookup| {
        json!({
            "accountKey": encode(&lookup.account_key),
            "writableIndexes": encode(&lookup.writable_indexes),
            "readonlyIndexes": encode(&lookup.readonly_indexes),
        })
    });
    let message = json!({
        "header": {
            "numRequiredSignatures": header.num_required_signatures,
            "numReadonlySignedAccounts": header.num_readonly_signed_accounts,
            "numReadonlyUnsignedAccounts": header.num_readonly_unsigned_accounts,
        },
        "accountKeys": encode_all(&message.account_keys),
        "recentBlockhash": encode(&message.recent_blockhash),
        "instructions": instructions.collect::<Value>(),
        "versioned": message.versioned,
        "addressTableLookups": lookups.collect::<Value>(),
        "config": message.config.map(|config| json!({
            "priorityFee": config.priority_fee.map(|fee| fee.to_string()),
            "computeUnitLimit": config.compute_unit_limit,
            "loadedAccountsDataSizeLimit": config.loaded_accounts_data_size_limit,
            "heapSize": config.heap_size,
        })),
    });
    let meta = json!({
        "err": meta.err.map(|error| json!({"err": encode(&error.err)})),
        "fee": meta.fee.to_string(),
        "preBalances": to_strings(&meta.pre_balances),
        "postBalances": to_strings(&meta.post_balances),
        "innerInstructions": groups.collect::<Value>(),
        "innerInstructionsNone": meta.inner_instructions_none,
        "logMessages": meta.log_messages,
        "logMessagesNone": meta.log_messages_none,
        "preTokenBalances": rpc_meta["preTokenBalances"],
        "postTokenBalances": rpc_meta["postTokenBalances"],
        "loadedWritableAddresses": encode_all(&meta.loaded_writable_addresses),
        "loadedReadonlyAddresses": encode_all(&meta.loaded_readonly_addresses),
        "returnData": meta.return_data.map(|data| json!({"programId": encode(&data.program_id), "data": encode(&data.data)})),
        "returnDataNone": meta.return_data_none,
        "computeUnitsConsumed": meta.compute_units_consumed.map(|units| units.to_string()),
        "costUnits": meta.cost_units.map(|units| units.to_string()),
    });
    json!({
        "signature": encode(&info.signature),
        "isVote": info.is_vote,
        "transaction": {"signatures": encode_all(&body.signatures), "message": message},
        "meta": meta,
        "index": index.to_string(),
    })
}

/// Protobuf's JSON mapping omits default values. Python's can also keep the schema's snake case names.
pub fn to_protobuf_mapping(mut json: Value) -> Value {
    let is_default =
        |value: &Value| [json!(null), json!(false), json!(0), json!(""), json!([])].contains(value);
    let to_snake_case = |name: &str| -> String {
        name.chars()
            .flat_map(|letter| letter.is_uppercase().then_some('_').into_iter().chain(letter.to_lowercase()))
            .collect()
    };
    edit_values(&mut json, "", &|name, value| {
        if let Value::Object(members) = value {
            // The fields of `config` are optional, so a zero there is written.
            let kept = std::mem::take(members)
                .into_iter()
                .filter(|(_, member)| name == "config" || !is_default(member));
            *members = kept.map(|(name, member)| (to_snake_case(&name), member)).collect();
        }
    });
    json
}
