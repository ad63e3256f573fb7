"""Writes the fixture of the upgrade test: a store that a released Slotkeep made from simulated traffic.

Usage: generate.py BIN_DIRECTORY OUTPUT_DIRECTORY

BIN_DIRECTORY holds that release's `slotkeep` and `slotkeep-simchain`. `psql`, `pg_dump`, `zstd` and the
private servers' programs must be installed. The output is `store.sql.zst`, `archive/`, and
`expected.json.zst`: the rows of each documented relation and the output of `slotkeep get` for each signature.
"""

import copy
import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Block = dict[str, Any]

COMMON_PROGRAM = "SimCommonProgram".ljust(43, "1")
LOADED_ADDRESS = "SimLoadedAddress".ljust(43, "1")
UNKNOWN_SIGNATURE = "1" * 63 + "2"
# Two partitions of 1024 slots.
SLOTS = range(1010, 1050)
WITHHELD_SLOT = 1032
FIRST_IMPORTED_SLOT = 1040

# Each relation with its documented columns; None stands for all of them.
RELATIONS = {
    "core.transactions": None,
    "core.account_keys": None,
    "core.instructions": None,
    "core.inner_instructions": None,
    "core.logs": None,
    "core.balance_changes": None,
    f"core.transactions_with('{COMMON_PROGRAM}')": None,
    f"core.transactions_with('{LOADED_ADDRESS}', 1015, 1045)": None,
    "raw.transactions": "id, signature, slot, tx_index, format_version, content_hash, retention_state, "
    "processing_state, lifecycle_reason, created_at, updated_at",
    "raw.observations": None,
    "raw.conflicts": None,
    "raw.disagreements": None,
    "raw.slots": None,
    "raw.archives": None,
    "ops.processing_ledger": None,
    "ops.coverage": None,
    "ops.campaigns": None,
    "ops.dead_letters": None,
}


@contextmanager
def start_process(*command: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def start_simulated_node(*arguments: str) -> Iterator[str]:
    """Yields the node's RPC URL."""
    listeners = [f"--{protocol}-listen=127.0.0.1:0" for protocol in ("rpc", "ws", "grpc")]
    with start_process("slotkeep-simchain", *listeners, *arguments) as node:
        assert node.stdout
        yield json.loads(node.stdout.readline())["rpc"]


def run_command(*command: str, exit_code: int = 0) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != exit_code:
        sys.exit(f"{command[:2]} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


def run_slotkeep(arguments: str, exit_code: int = 0) -> str:
    return run_command("slotkeep", *arguments.split(), exit_code=exit_code)


def run_sql(database_url: str, statement: str, *options: str) -> str:
    return run_command("psql", "--no-psqlrc", "--no-align", *options, "--command", statement, database_url)


def fetch_blocks() -> dict[int, Block]:
    blocks = {}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with start_simulated_node("--rate=5") as rpc_url:
        for slot in SLOTS:
            parameters = [slot, {"encoding": "base64", "maxSupportedTransactionVersion": 1}]
            body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "getBlock", "params": parameters})
            request = urllib.request.Request(rpc_url, body.encode(), {"Content-Type": "application/json"})
            if block := json.load(opener.open(request)).get("result"):
                blocks[slot] = block
    return blocks


def save_block(directory: str, slot: int, block: Block) -> Path:
    path = Path(directory, f"{slot}.json")
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(block))
    return path


def import_block(slot: int, block: Block, exit_code: int = 0) -> None:
    run_slotkeep(f"import {save_block('imported', slot, block)}", exit_code)


def replace_metadata(block: Block, **fields: object) -> Block:
    """Copies `block`, with `fields` replaced in the metadata of its first transaction."""
    changed = copy.deepcopy(block)
    changed["transactions"][0]["meta"].update(fields)
    return changed


def backfill_blocks(blocks: dict[int, Block]) -> None:
    """Leaves coverage of all transactions with one gap, coverage of one address, and a dead letter."""
    for slot in blocks.keys() - {WITHHELD_SLOT}:
        save_block("served", slot, blocks[slot])
    with start_simulated_node("--blocks", "served") as rpc_url:
        run_slotkeep(f"backfill --rpc {rpc_url} --slots 1010..1034", exit_code=1)
        run_slotkeep(f"backfill --rpc {rpc_url} --slots 1035..1039 --address {COMMON_PROGRAM}")
        Path("signatures.txt").write_text(UNKNOWN_SIGNATURE)
        run_slotkeep(f"backfill --rpc {rpc_url} --signatures signatures.txt", exit_code=1)


def import_variants(blocks: dict[int, Block]) -> None:
    """Leaves, above the covered slots, each kind of conflict, disagreement and incomplete document."""
    slots = [slot for slot in blocks if slot >= FIRST_IMPORTED_SLOT and blocks[slot]["transactions"]]
    rejected, taken, unresolved, disagreeing, enriched, incomplete = slots[:6]
    for slot in (enriched, incomplete):
        import_block(slot, replace_metadata(blocks[slot], logMessages=None, innerInstructions=None))
    for slot in slots[:5]:
        import_block(slot, blocks[slot])
    import_block(disagreeing, replace_metadata(blocks[disagreeing], computeUnitsConsumed=1))
    for slot, resolution in ((rejected, "--keep"), (taken, "--take"), (unresolved, None)):
        fee = blocks[slot]["transactions"][0]["meta"]["fee"]
        import_block(slot, replace_metadata(blocks[slot], fee=fee + 1), exit_code=1)
        if resolution:
            run_slotkeep(f"conflicts resolve --all {resolution}")
    without_metadata = copy.deepcopy(blocks[slots[6]])
    without_metadata["transactions"][0]["meta"] = None
    import_block(slots[6], without_metadata)


def record_documents(database_url: str) -> list[dict[str, Any]]:
    documents = []
    rows = run_sql(database_url, "SELECT signature, retention_state FROM raw.transactions ORDER BY id", "-t")
    for signature, state in (row.split("|") for row in rows.split()):
        result = None if state == "purged" else json.loads(run_slotkeep(f"get {signature}"))
        documents.append({"signature": signature, "retention_state": state, "result": result})
    return documents


def record_relations(database_url: str) -> dict[str, list[str]]:
    """Maps a query that names its columns to its sorted rows."""
    rows_by_query = {}
    for relation, columns in RELATIONS.items():
        header = run_sql(database_url, f"SELECT {columns or '*'} FROM {relation} LIMIT 0", "-F", ", r.")
        query = f"SELECT ROW(r.{header.splitlines()[0]})::text FROM {relation} r"
        rows = run_sql(database_url, f"SELECT json_agg(line) FROM ({query}) rows (line)", "-t")
        rows_by_query[query] = sorted(json.loads(rows))
    return rows_by_query


def dump_database(database_url: str) -> str:
    """Returns plain SQL without psql's meta-commands, which any client can run."""
    options = [
        "--no-owner",
        "--no-privileges",
        "--rows-per-insert=1000",
        "--exclude-table-data=ops.instances",
    ]
    lines = run_command("pg_dump", *options, database_url).splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith(("\\restrict ", "\\unrestrict ")))


def write_fixture(output_directory: Path) -> None:
    blocks = fetch_blocks()
    run_slotkeep("migrate --network simulated --partition-slots 1024")
    # Keeps the private servers up between the commands.
    with start_process("slotkeep", "run", "--role=console", "--listen=127.0.0.1:0"):
        backfill_blocks(blocks)
        import_variants(blocks)
        run_slotkeep("replay --slots 1018..1030 --force --id rebuild-1")
        run_slotkeep(
            "retain --drop-core-before 1011 --drop-observations-before 1012 --purge-before 1014 "
            "--archive-before 1020 --archive-to archive --compact-before 1028"
        )
        run_slotkeep("verify")
        database_url = run_slotkeep("status --url").strip()
        documents = record_documents(database_url)
        run_sql(database_url, "UPDATE raw.archives SET location = '/archive/' || (SELECT id FROM ops.store)")
        expected = {"relations": record_relations(database_url), "documents": documents}
        files = {"store.sql.zst": dump_database(database_url), "expected.json.zst": json.dumps(expected)}
    shutil.copytree("archive", output_directory / "archive")
    for name, text in files.items():
        subprocess.run(["zstd", "-19", "-qo", output_directory / name], input=text, text=True, check=True)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    bin_directory, output_directory = (Path(argument).resolve() for argument in sys.argv[1:])
    output_directory.mkdir()
    os.environ["PATH"] = f"{bin_directory}:{os.environ['PATH']}"
    for name in ("DATABASE_URL", "NATS_URL"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as working_directory:
        os.chdir(working_directory)
        write_fixture(output_directory)


if __name__ == "__main__":
    main()
