//! `slotkeep export --query`

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::{loaded_bed, read, run_python};
use crate::harness::{Bed, Finished, eventually};

const EVERY_TYPE: &str = r#"
    SELECT true AS flag, -2::smallint AS "=name;", -1.50 AS decimal, 0.1::real AS float, '-Infinity'::float8 AS infinite,
           '1969-12-31 23:00:00.5+00'::timestamptz AS time, '-infinity'::timestamptz AS never, '2026-01-02'::date AS day,
           '=1+1' AS text, '\x01ff'::bytea AS bytes, E'{"a":\n1}'::json AS object, ARRAY['a b', NULL] AS list,
           '{[1,3)}'::int8multirange AS slots, NULL AS nothing"#;

async fn export_query(bed: &Bed, sql: &str, output: &str) -> Finished {
    bed.slotkeep(&["export", "--query", sql, "-o", output, "--json"]).await
}

#[tokio::test]
async fn a_query_of_a_core_view_is_written_as_that_relation_is_in_every_format() {
    let (bed, _) = loaded_bed().await;
    for (relation, order) in [
        ("core.instructions", "position"),
        ("core.logs", "position"),
        ("core.balance_changes", "account_key, mint NULLS FIRST"),
    ] {
        let sql = format!(
            "SELECT r.* FROM {relation} r JOIN raw.transactions t USING (signature) ORDER BY t.slot, t.tx_index, {order}"
        );
        for format in ["csv", "jsonl", "parquet"] {
            let manifest = export_query(&bed, &sql, &format!("out/{relation}.{format}")).await.ok().json();
            assert_eq!(manifest["rows"], bed.count(relation).await);
            assert_eq!((&manifest["filters"], &manifest["coverage"]), (&json!({"query": sql}), &Value::Null));
        }
    }
    let compared = run_python(&bed, "read_exports.py", &[&bed.postgres.url().to_string(), "out"]).await;
    assert_eq!(compared, "9 files equal SQL");
}

#[tokio::test]
async fn every_type_has_a_form_and_formulas_in_names_and_values_stay_text() {
    let bed = Bed::new().await;
    for name in ["types.csv", "types.jsonl", "types.parquet"] {
        export_query(&bed, EVERY_TYPE, name).await.ok();
    }
    let expected_csv = concat!(
        "\u{feff}flag;\"'=name;\";decimal;float;infinite;time;never;day;text;bytes;object;list;slots;nothing\r\n",
        r#"true;-2;-1.50;0.1;'-Infinity;1969-12-31T23:00:00.5Z;'-infinity;2026-01-02;'=1+1;0x01ff;"#,
        r#""{""a"": 1}";"[""a b"", null]";{[1,3)};"#,
        "\r\n"
    );
    assert_eq!(read(&bed, "types.csv"), expected_csv);
    let expected_json = json!({
        "flag": true, "=name;": -2, "decimal": "-1.50", "float": 0.1, "infinite": "-Infinity",
        "time": "1969-12-31T23:00:00.5Z", "never": "-infinity", "day": "2026-01-02", "text": "=1+1", "bytes": "0x01ff",
        "object": {"a": 1}, "list": ["a b", null], "slots": "{[1,3)}", "nothing": null,
    });
    assert_eq!(read(&bed, "types.jsonl").parse::<Value>().unwrap(), expected_json);

    let script = "import pyarrow.parquet as p; print(*p.read_table('types.parquet').drop('never').to_pylist()[0].values())";
    let parquet =
        Finished::of(crate::harness::python().args(["-c", script]).current_dir(bed.dir.path())).await;
    let expected_values = r#"True -2 -1.50 0.1 -inf 1969-12-31 23:00:00.500000+00:00 2026-01-02 =1+1 b'\x01\xff' {"a": 1} ["a b", null] {[1,3)} None"#;
    assert_eq!(parquet.ok().stdout.trim(), expected_values);
}

#[tokio::test]
async fn a_query_may_have_comments_a_terminator_and_no_rows() {
    let bed = Bed::new().await;
    for sql in [
        "SELECT ';' AS a;",
        "\u{feff}-- first; line\r\nSELECT ';' -- not; the end\r\n AS a; -- the; end\r\n/* ; */\r\n",
        "-- a comment\nWITH one (a) AS (VALUES (';')) TABLE one -- unterminated",
    ] {
        assert_eq!(export_query(&bed, sql, "-").await.ok().stdout, "\u{feff}a\r\n\";\"\r\n", "{sql}");
    }
    let manifest =
        bed.slotkeep(&["export", "--query", "SELECT 1 AS a WHERE false", "--json"]).await.ok().json();
    assert_eq!((&manifest["file"], &manifest["rows"]), (&json!("data/exports_csv/query.csv"), &json!(0)));
}

#[tokio::test]
async fn an_endless_query_is_streamed_and_ends_when_its_reader_closes_the_pipe() {
    let bed = Bed::new().await;
    let mut command =
        bed.command(&["export", "--query", "SELECT generate_series(1, 1e15::bigint) AS n", "-o", "-"]);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut start = [0; 9];
    child.stdout.take().unwrap().read_exact(&mut start).await.unwrap();
    assert_eq!(start, "\u{feff}n\r\n1\r\n".as_bytes());
    eventually("the export has ended", async || child.try_wait().unwrap().is_some()).await;
    assert!(child.wait().await.unwrap().success());
}

#[tokio::test]
async fn a_query_cannot_write_and_a_refused_one_leaves_no_file() {
    let bed = Bed::new().await;
    bed.execute(
        "CREATE TABLE written (n integer);
         CREATE FUNCTION write() RETURNS integer LANGUAGE sql AS 'INSERT INTO written VALUES (1) RETURNING n'",
    )
    .await;
    let refusals = [
        ("INSERT INTO written VALUES (1)", "must be a SELECT"),
        ("INSERT INTO written VALUES (1) RETURNING n", "must be a SELECT"),
        (
            "WITH added AS (INSERT INTO written VALUES (1) RETURNING n) SELECT n FROM added",
            "must be a SELECT",
        ),
        ("SELECT 1 AS n INTO copied", "must be a SELECT"),
        ("SELECT 1; COMMIT; INSERT INTO written VALUES (1)", "multiple commands"),
        ("SELECT write()", "read-only transaction"),
        (
            "SELECT set_config('transaction_read_only', 'off', true), write()",
            "read-write mode must be set before",
        ),
        ("SELECT 1) one, (SELECT 2", "syntax error"),
        ("", "syntax error"),
        ("SELECT", "at least one column"),
        ("SELECT $1::text", "no parameter $1"),
        ("SELECT 1 AS a, 2 AS a", "two columns are named \"a\""),
        ("SELECT slott FROM core.logs", "\"slott\" does not exist"),
        ("SELECT 1 / (100000 - n) FROM generate_series(1, 100000) n", "division by zero"),
        ("SELECT 'stored text'::text::integer", "type integer: \"…\""),
    ];
    for (sql, cause) in refusals {
        export_query(&bed, sql, "out/refused.csv").await.failed_with(cause);
    }
    assert_eq!(std::fs::read_dir(bed.dir.path().join("out")).unwrap().count(), 0);
    export_query(&bed, "SELECT lo_from_bytea(0, 'x')", "-").await;
    assert_eq!([bed.count("written").await, bed.count("pg_largeobject_metadata").await], [0, 0]);
    for other in [["--slots", "1..2"], ["--relation", "core.logs"]] {
        bed.slotkeep(&["export", "--query", "SELECT 1", other[0], other[1]])
            .await
            .failed_with("cannot be used with");
    }
}
