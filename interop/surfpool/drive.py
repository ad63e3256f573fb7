"""Sends a legacy, a version 0 and a version 1 transfer to surfpool, and checks that Slotkeep stores the
bytes that were sent: first through logsSubscribe, then in a new store through a backfill by address.

Usage: drive.py NODE_PROGRAM SLOTKEEP_PROGRAM
"""

import base64
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from solders.hash import Hash
from solders.keypair import Keypair
from solders.message import Message, MessageV0, MessageV1, TransactionConfig
from solders.pubkey import Pubkey
from solders.system_program import transfer
from solders.transaction import VersionedTransaction

PATIENCE_SECONDS = 120
LAMPORTS = 10_000_000

Sent = dict[str, VersionedTransaction]


@dataclass
class Node:
    rpc: str
    ws: str
    payer: Keypair

    def call(self, method: str, *params: object) -> Any:  # noqa: ANN401
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()
        request = urllib.request.Request(self.rpc, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=PATIENCE_SECONDS) as response:
            reply = json.load(response)
        if "error" in reply:
            sys.exit(f"surfpool refused {method}: {reply['error']}")
        return reply["result"]

    def slot_of(self, transaction: VersionedTransaction) -> int:
        return int(self.call("getSignatureStatuses", [str(transaction.signatures[0])])["value"][0]["slot"])

    def send_transfers(self, recipient: Pubkey) -> Sent:
        payer = self.payer.pubkey()
        blockhash = Hash.from_string(self.call("getLatestBlockhash")["value"]["blockhash"])
        steps = [transfer({"from_pubkey": payer, "to_pubkey": recipient, "lamports": LAMPORTS})]
        config = TransactionConfig(compute_unit_limit=200_000, loaded_accounts_data_size_limit=1 << 20)
        messages: dict[str, Message | MessageV0 | MessageV1] = {
            "legacy": Message.new_with_blockhash(steps, payer, blockhash),
            "0": MessageV0.try_compile(payer, steps, [], blockhash),
            "1": MessageV1.try_compile(payer, steps, blockhash, config),
        }
        sent = {version: VersionedTransaction(message, [self.payer]) for version, message in messages.items()}
        for transaction in sent.values():
            self.call("sendTransaction", encoded(transaction), {"encoding": "base64"})
        return sent


@dataclass
class Store:
    """A Slotkeep with private servers in a folder of its own."""

    program: str
    folder: str
    genesis_hash: str

    def command(self, *arguments: str) -> list[str]:
        network = ["--network", "surfpool", "--genesis-hash", self.genesis_hash]
        return [self.program, *arguments, *network, "--data-dir", self.folder, "--config", os.devnull]

    def report(self, *arguments: str) -> Any:  # noqa: ANN401
        command = self.command(*arguments, "--json")
        return json.loads(
            subprocess.run(command, check=False, stdout=subprocess.PIPE, timeout=PATIENCE_SECONDS).stdout
        )

    def must(self, *arguments: str) -> None:
        subprocess.run(self.command(*arguments), check=True, timeout=PATIENCE_SECONDS)

    def has(self, transaction: VersionedTransaction, seen_as: dict[str, str]) -> bool:
        story = self.report("why", str(transaction.signatures[0]))
        seen = any(seen_as.items() <= observation.items() for observation in story["observations"])
        return seen and story["verdict"] == "stored"

    def check(self, sent: Sent, route: str, seen_as: dict[str, str]) -> None:
        wait_until(f"all arrive by {route}", lambda: all(self.has(each, seen_as) for each in sent.values()))
        for version, transaction in sent.items():
            stored = self.report("get", str(transaction.signatures[0]))
            if (str(stored["version"]), stored["transaction"][0]) != (version, encoded(transaction)):
                sys.exit(f"version {version} by {route}: the stored transaction is not the one that was sent")
            print(f"version {version} arrived by {route} in slot {stored['slot']}, with the bytes sent")
        self.must("verify")

    def show(self, *arguments: str) -> None:
        """For reports that surfpool's quirks may spoil: its blocks are their own parents."""
        subprocess.run(self.command(*arguments), check=False, timeout=PATIENCE_SECONDS)


def encoded(transaction: VersionedTransaction) -> str:
    return base64.b64encode(bytes(transaction)).decode()


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting until {what}")
        time.sleep(0.5)


@contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


def follow_live(node: Node, store: Store, recipient: Pubkey) -> Sent:
    source = ["--rpc", node.rpc, "--ws", node.ws, "--address", str(recipient)]
    store.show("doctor", *source)
    with running(store.command("run", *source, "--listen", "127.0.0.1:0")):
        wait_until("the services run", lambda: bool(store.report("status")["services"]))
        # A notification is sent only to those subscribed by then, and the first transfers show when that is.
        first = []

        def is_subscribed() -> bool:
            first.append(node.send_transfers(recipient)["legacy"])
            time.sleep(1)
            return any(store.has(each, {"protocol": "websocket_http"}) for each in first)

        wait_until("the subscription is open", is_subscribed)
        sent = node.send_transfers(recipient)
        store.check(sent, "logsSubscribe", {"protocol": "websocket_http"})
        last = node.call("getSlot", {"commitment": "confirmed"})
        wait_until("they are final", lambda: node.call("getSlot", {"commitment": "finalized"}) > last)
        store.show("coverage")
    return sent


def main(node_program: str, slotkeep: str) -> None:
    for name in list(os.environ):
        is_server_program = name in ("SLOTKEEP_POSTGRES_BIN", "SLOTKEEP_NATS_SERVER")
        if name in ("DATABASE_URL", "NATS_URL") or (name.startswith("SLOTKEEP_") and not is_server_program):
            del os.environ[name]
    with running([node_program]) as process, tempfile.TemporaryDirectory() as folder:
        assert process.stdout is not None
        rpc, ws, payer = process.stdout.readline().split()
        node, recipient = Node(rpc, ws, Keypair.from_base58_string(payer)), Keypair().pubkey()
        genesis_hash = node.call("getGenesisHash")
        sent = follow_live(node, Store(slotkeep, f"{folder}/live", genesis_hash), recipient)

        history = Store(slotkeep, f"{folder}/history", genesis_hash)
        slots = [node.slot_of(transaction) for transaction in sent.values()]
        span = f"{min(slots)}..{max(slots)}"
        history.must("backfill", "--rpc", rpc, "--address", str(recipient), "--slots", span)
        history.check(sent, "backfill", {"origin": "backfill"})
        history.show("coverage")


if __name__ == "__main__":
    main(*sys.argv[1:])
