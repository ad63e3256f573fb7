"""Reads each export in a folder with Python's csv and json, or pyarrow, and compares it with SQL.

Usage: read_exports.py DATABASE_URL FOLDER
"""

import csv
import json
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import psycopg
import pyarrow.parquet
from psycopg.rows import dict_row

Row = dict[str, Any]

STORED = """(SELECT c.*, t.content_hash, t.retention_state, t.processing_state, t.updated_at,
                    l.status AS ledger_status, l.processor_version, l.attempt_count
             FROM core.transactions c JOIN raw.transactions t USING (signature)
             JOIN ops.processing_ledger l ON l.input_key = signature)"""
ORDER_WITHIN = {
    "core.account_keys": "position",
    "core.instructions": "position",
    "core.inner_instructions": "outer_position, position",
    "core.logs": "position",
    "core.balance_changes": "account_key, mint NULLS FIRST",
}


def from_sql(url: str, relation: str) -> list[Row]:
    query = f"""SELECT r.* FROM {STORED if relation == "transactions" else relation} r
                JOIN raw.transactions t USING (signature)
                ORDER BY t.slot, t.tx_index, {ORDER_WITHIN.get(relation, "signature")}"""
    with psycopg.connect(url, row_factory=dict_row) as connection:
        rows = connection.execute(query.encode()).fetchall()
    return [{name: row[name] for name in row if name != "raw_transaction_id"} for row in rows]


def from_json(value: object, like: object) -> object:
    """Reads `value` as the type that SQL gives."""
    match like, value:
        case Decimal(), str(digits):
            return Decimal(digits)
        case datetime(), str(time):
            return datetime.fromisoformat(time)
        case bytes(), str(digits):
            return bytes.fromhex(digits.removeprefix("0x"))
    return value


def from_csv(text: str, like: object) -> object:
    assert isinstance(like, Decimal) or not text.startswith(("=", "+", "-", "@")), text
    match like:
        case None:
            return text or None
        case bool() | int():
            return json.loads(text)
        case list():
            return [None if address == "?" else address for address in text.split()]
    return from_json(text.removeprefix("'"), like)


def read(path: Path) -> list[Row]:
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_table(path).to_pylist()
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".csv":
            return list(csv.DictReader(file, delimiter=";"))
        return [json.loads(line) for line in file]


def compare(path: Path, expected_rows: list[Row]) -> None:
    assert expected_rows
    convert = {".csv": from_csv, ".jsonl": from_json, ".parquet": lambda value, _: value}[path.suffix]
    for row, expected in zip(read(path), expected_rows, strict=True):
        found = {name: convert(value, expected[name]) for name, value in row.items()}
        if found.get("error") and path.suffix != ".jsonl":
            found["error"] = json.loads(row["error"])
        assert found == expected, (path, found, expected)


def main(url: str, folder: str) -> None:
    paths = [path for path in Path(folder).iterdir() if path.suffix != ".manifest"]
    for path in paths:
        compare(path, from_sql(url, path.stem))
    print(len(paths), "files equal SQL")


if __name__ == "__main__":
    main(*sys.argv[1:])
