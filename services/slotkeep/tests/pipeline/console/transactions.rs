//! The transactions table and the transaction page's answer, against the SQL views.

use serde_json::{Value, json};
use slotkeep_simchain::{Address, Signature, addresses::INNER_PROGRAM};

use super::{AWKWARD_SLOT, MARKUP, api, lines, loaded_bed};

#[tokio::test]
async fn each_parameter_selects_what_the_views_select() {
    let (bed, awkward) = loaded_bed().await;
    let console = bed.run(&["--role", "console"]).await;
    let time = "SELECT to_char(block_time AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS\"Z\"') FROM raw.slots WHERE slot = 502";
    let time = bed.rows(time).await.remove(0);
    let has = |relation: &str, condition: String| {
        format!("signature IN (SELECT signature FROM core.{relation} WHERE {condition})")
    };
    let (mint, owner) = (Address::numbered(3), Address::numbered(2));
    let cases = [
        ("signature=&state=core_extracted&ledger_status=succeeded".into(), "true".into()),
        (format!("signature={awkward}"), format!("signature = '{awkward}'")),
        (format!("signature={}", &awkward[..20]), format!("signature = '{awkward}'")),
        (format!("signature={}", &awkward[30..50]), format!("signature = '{awkward}'")),
        (format!("signature={}", &awkward[..1]), format!("signature LIKE '%{}%'", &awkward[..1])),
        ("min_slot=501&max_slot=502".into(), "slot IN (501, 502)".into()),
        (format!("since={time}&until={time}"), format!("block_time = '{time}'")),
        ("success=false".into(), "NOT success".into()),
        (
            format!("program={INNER_PROGRAM}&scope=inner"),
            has("inner_instructions", format!("program_id = '{INNER_PROGRAM}'")),
        ),
        (format!("entity=mint&address={mint}"), has("balance_changes", format!("mint = '{mint}'"))),
        (format!("entity=owner&address={owner}"), has("balance_changes", format!("owner = '{owner}'"))),
        (
            format!("entity=account_key&address={owner}"),
            has("account_keys", format!("account_key = '{owner}'")),
        ),
    ];
    let fields = ["signature", "slot", "success", "outer_instructions", "inner_instructions", "programs"];
    for (query, condition) in cases {
        let expected = bed.rows(&format!(
            "SELECT signature, slot, success::text, count(*) FILTER (WHERE is_outer), count(*) FILTER (WHERE NOT is_outer),
                    count(DISTINCT program_id)
             FROM core.transactions
             JOIN (SELECT signature, program_id, true AS is_outer FROM core.instructions
                   UNION ALL SELECT signature, program_id, false FROM core.inner_instructions) calls USING (signature)
             WHERE {condition} GROUP BY signature, slot, tx_index, success ORDER BY slot DESC, tx_index DESC"
        )).await;
        assert!(!expected.is_empty(), "{query}");
        assert_eq!(
            lines(&api(&console, &format!("transactions?{query}")).await["rows"], &fields),
            expected,
            "{query}"
        );
    }
    for query in
        ["state=failed", "ledger_status=not_started", &format!("program={INNER_PROGRAM}&scope=outer")]
    {
        assert_eq!(api(&console, &format!("transactions?{query}")).await, json!({"rows": [], "more": false}));
    }
    let oldest = api(&console, "transactions?order=asc&limit=2").await;
    assert_eq!(
        lines(&oldest["rows"], &["slot", "tx_index", "attempt_count", "in_core"]),
        ["500|0|1|true", "500|1|1|true"]
    );
    assert_eq!(oldest["more"], true);
}

#[tokio::test]
async fn a_transaction_is_shown_whole_with_exact_amounts() {
    let (bed, awkward) = loaded_bed().await;
    let console = bed.run(&["--role", "console"]).await;
    let details = api(&console, &format!("transactions/{awkward}")).await;
    assert_eq!(
        (&details["verdict"], &details["transaction"]["slot"]),
        (&json!("stored"), &json!(AWKWARD_SLOT))
    );
    let core = &details["core"];
    let amounts = core["balance_changes"].as_array().unwrap().iter().map(|change| &change["delta"]);
    for delta in [json!("18446744073709551615"), json!("-18446744073709551615")] {
        assert!(amounts.clone().any(|amount| *amount == delta), "{core}");
    }
    assert_eq!(
        lines(&core["instructions"], &["outer_position", "inner_position", "data"]),
        ["0|null|01", "0|0|03"]
    );
    assert!(lines(&core["logs"], &["inner_position", "message"]).contains(&format!("0|{MARKUP}")));
    assert_eq!(lines(&details["ledger"], &["status", "attempt_count"]), ["succeeded|1"]);
    assert_eq!(lines(&details["observations"], &["status"]), ["inserted"]);
    assert_eq!(console.get(&format!("/api/transactions/{}", Signature([7; 64]))).await.status(), 404);
}

#[tokio::test]
async fn a_bad_parameter_is_refused_by_name() {
    let bed = crate::harness::Bed::new().await;
    let console = bed.run(&["--role", "console"]).await;
    let address = Address::numbered(1);
    for (path, cause) in [
        ("transactions?limit=0", "limit must be a whole number from 1 to 5000"),
        ("owners?limit=5001", "limit must be"),
        ("transactions?programme=x", "programme is not a parameter"),
        ("transactions?limit=1&limit=2", "limit is given twice"),
        ("transactions?program=x'--", "program must be a whole address"),
        ("transactions?signature=%25%00", "signature must be"),
        ("transactions?scope=all", "scope must be one of any, outer, inner, logs"),
        ("transactions?min_slot=-1", "min_slot must be"),
        ("transactions?min_slot=2&max_slot=1", "min_slot must not be above max_slot"),
        ("transactions?since=yesterday", "since must be a time"),
        (&format!("transactions?address={address}"), "address needs entity"),
        ("transactions/abc", "64 bytes in base58"),
    ] {
        let response = console.get(&format!("/api/{path}")).await;
        assert_eq!(response.status(), 400, "{path}");
        let problem: Value = response.json().await.unwrap();
        assert!(problem["message"].as_str().unwrap().contains(cause), "{path}: {problem}");
    }
}
