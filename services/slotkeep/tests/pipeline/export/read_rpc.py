"""Reads each saved transaction from /rpc with solders, and compares it with what the node said.

Usage: read_rpc.py URL FOLDER...
"""

import base64
import json
import math
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zstandard
from solders.rpc.config import RpcTransactionConfig
from solders.rpc.requests import GetSignaturesForAddress, GetTransaction
from solders.rpc.responses import GetSignaturesForAddressResp, GetTransactionResp
from solders.signature import Signature
from solders.transaction import VersionedTransaction
from solders.transaction_status import UiTransactionEncoding

Json = Any
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def post(url: str, body: str) -> str:
    with DIRECT.open(urllib.request.Request(url, body.encode())) as response:
        return response.read().decode()


def saved_answers(path: Path) -> Iterator[Json]:
    """Each transaction of a file, as a getTransaction result."""
    with (zstandard.open if path.suffix == ".zst" else open)(path, "rt", encoding="utf-8") as file:
        records = [json.loads(line) for line in file] if ".jsonl" in path.suffixes else [json.load(file)]
    for record in records:
        if "transactions" not in record:
            yield record
            continue
        slot = int(path.name.split(".")[0].split("-")[0])
        for index, transaction in enumerate(record["transactions"]):
            yield {**transaction, "slot": slot, "blockTime": record["blockTime"], "transactionIndex": index}


def assert_holds(ours: Json, theirs: Json, place: str) -> None:
    """Older nodes leave out members that newer ones send, so `ours` may hold more."""
    if isinstance(theirs, dict):
        for name, member in theirs.items():
            assert_holds(ours.get(name), member, f"{place}.{name}")
    elif isinstance(theirs, list):
        for our_element, their_element in zip(ours, theirs, strict=True):
            assert_holds(our_element, their_element, place)
    elif theirs is None and place.endswith(("message.instructions.stackHeight", "meta.rewards")):
        assert ours in (1, []), place
    elif isinstance(theirs, float):
        # Some saved floats went through an inexact parser.
        assert abs(ours - theirs) <= math.ulp(theirs), place
    else:
        assert ours == theirs, (place, ours, theirs)


def check(url: str, answer: Json) -> Signature:
    transaction = answer["transaction"]
    if isinstance(transaction, list):
        encoding = UiTransactionEncoding.Base64
        signature = VersionedTransaction.from_bytes(base64.b64decode(transaction[0])).signatures[0]
    else:
        encoding = UiTransactionEncoding.Json
        signature = Signature.from_string(transaction["signatures"][0])
        # Some legacy messages, which verify only as such, were saved with the label of version 0.
        if answer.get("version") == 0 and transaction["message"].get("addressTableLookups") is None:
            answer["version"] = "legacy"
    config = RpcTransactionConfig(encoding=encoding, max_supported_transaction_version=1)
    text = post(url, GetTransaction(signature, config).to_json())
    assert_holds(json.loads(text)["result"], answer, str(signature))

    ours = GetTransactionResp.from_json(text)
    theirs = GetTransactionResp.from_json(json.dumps({"jsonrpc": "2.0", "id": 0, "result": answer}))
    assert isinstance(ours, GetTransactionResp) and ours.value is not None, signature
    assert_holds(json.loads(ours.to_json()), json.loads(theirs.to_json()), f"{signature} in solders")
    return signature


def check_history(url: str, signature: Signature) -> None:
    """The transaction is in its fee payer's history."""
    config = RpcTransactionConfig(encoding=UiTransactionEncoding.Base64, max_supported_transaction_version=1)
    found = GetTransactionResp.from_json(post(url, GetTransaction(signature, config).to_json())).value
    payer = found.transaction.transaction.message.account_keys[0]
    history = GetSignaturesForAddressResp.from_json(post(url, GetSignaturesForAddress(payer).to_json()))
    assert (signature, found.slot) in [(entry.signature, entry.slot) for entry in history.value]


def main(url: str, *folders: str) -> None:
    paths = [path for folder in folders for path in sorted(Path(folder).iterdir())]
    signatures = [check(url, answer) for path in paths for answer in saved_answers(path)]
    check_history(url, signatures[0])
    print(len(set(signatures)), "transactions equal the node's answers")


if __name__ == "__main__":
    main(*sys.argv[1:])
