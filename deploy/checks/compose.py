"""Runs the Compose stack through faults and the recoveries of docs/operations.md, and checks after each that
the store holds exactly what the simulated chain does.

Usage: compose.py COMPOSE_PROGRAM
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from stack import Json, Stack, eventually, inspect, require, run

PIPELINE = ["signal", "hydration", "raw-persist", "core-extract"]
TWO_OF_EACH = [f"--scale={service}=2" for service in PIPELINE]
VOTE_PROGRAM = "Vote111111111111111111111111111111111111111"
OTHER_GENESIS = "US517G5965aydkZ46HS38QLi7UQiSojurfbQfKCELFx"


def await_progress(stack: Stack, slots: int = 10) -> None:
    start = eventually("a transaction is extracted", stack.newest_slot)
    eventually(f"{slots} more slots are extracted", lambda: stack.newest_slot() >= start + slots)


def chain_signatures(stack: Stack, first: int, last: int) -> list[str]:
    """Those that are not votes, from the chain itself."""
    [slots] = stack.ask_chain([("getBlocks", [first, last])])
    form = {"encoding": "json", "maxSupportedTransactionVersion": 1}
    calls = [("getBlock", [slot, form]) for slot in slots]
    blocks = [block for at in range(0, len(calls), 200) for block in stack.ask_chain(calls[at : at + 200])]
    transactions = [entry["transaction"] for block in blocks for entry in block["transactions"]]
    return sorted(t["signatures"][0] for t in transactions if VOTE_PROGRAM not in t["message"]["accountKeys"])


def require_complete(stack: Stack) -> str:
    """From the first slot that was followed to the chain's tip."""
    first = stack.slotkeep("coverage")["filters"][0]["live_from"]
    [last] = stack.ask_chain([("getSlot", [])])
    slots = f"{first}..{last}"
    eventually(f"{slots} has no gap", lambda: stack.slotkeep("coverage", "--slots", slots)["complete"])
    expected = chain_signatures(stack, first, last)
    require(expected, "the chain has no transactions")

    def held(schema: str) -> list[str]:
        return sorted(
            stack.sql(f"SELECT signature FROM {schema}.transactions WHERE slot BETWEEN {first} AND {last}")
        )

    require(held("raw") == expected, "raw differs from the chain")
    eventually("core equals the chain", lambda: held("core") == expected)
    verified, status = stack.slotkeep("verify"), stack.slotkeep("status")
    require(verified["anomaly_count"] == 0, f"verify found {verified['anomalies']}")
    require(verified["transactions"] >= len(expected), "verify passed over some transactions")
    require(
        status["conflicts"] == status["dead_letters"] == status["failed"] == 0,
        f"work was set aside: {status}",
    )
    return f"{len(expected)} transactions in {last - first + 1} slots equal the chain's, no gap, verify clean"


def busiest(stack: Stack, service: str) -> str:
    def work(container: str) -> int:
        [snapshot] = json.loads(
            run("docker", "exec", container, "curl", "-fsS", "http://127.0.0.1:7878/snapshot")
        )
        return int(snapshot["totals"].get("admitted", 0))

    return max(stack.containers(service), key=work)


def ingests_with_no_settings(stack: Stack) -> str:
    stack.up()
    await_progress(stack)
    return require_complete(stack)


def is_closed_to_strangers(stack: Stack) -> str:
    token = stack.execute("console", "cat", "/run/secrets/console-token")
    require(stack.get("console", 7878, "/api/store")[0] == 401, "the console answers without its token")
    require(stack.get("console", 7878, "/api/store", token)[0] == 200, "the console refuses its token")
    ports = [inspect(container)["NetworkSettings"]["Ports"] for container in stack.containers()]
    hosts = [binding["HostIp"] for each in ports for bindings in each.values() for binding in bindings or []]
    require(set(hosts) == {"127.0.0.1"}, f"ports are open on {hosts}")
    require(stack.execute("signal", "id", "-u") != "0", "the services run as root")
    return f"{len(hosts)} ports, all on loopback; the console needs its token"


def takes_a_replay_request(stack: Stack) -> str:
    last = stack.newest_slot() - 5
    campaign = stack.slotkeep("replay", "--id", "again", "--slots", f"0..{last}", "--force")
    [again] = stack.sql("SELECT count(*) FROM ops.processing_ledger WHERE attempt_count = 2")
    require(
        0 < campaign["selected"] == campaign["extracted"] == int(again), f"{again} done again by {campaign}"
    )
    return f"{again} transactions extracted again"


def scales_to_two_replicas(stack: Stack) -> str:
    stack.up(*TWO_OF_EACH)
    expected = sorted([*PIPELINE, *PIPELINE, "console"])
    eventually(
        "all report", lambda: sorted(s["role"] for s in stack.slotkeep("status")["services"]) == expected
    )
    return f"{len(expected)} services report"


def is_watched_by_prometheus(stack: Stack) -> str:
    def ask(path: str) -> Json:
        return json.loads(stack.get("prometheus", 9090, f"/api/v1/{path}")[1])["data"]

    stack.up("--no-deps", "prometheus")
    services = len(stack.containers(*PIPELINE, "console"))
    eventually(
        "all are scraped", lambda: [t["health"] for t in ask("targets")["activeTargets"]] == ["up"] * services
    )
    rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
    require(rules, "Prometheus has no alert rules")
    stack.compose("rm", "--stop", "--force", "prometheus")
    return f"{services} targets, {len(rules)} rules"


def outlives_a_cut_and_a_kill(stack: Stack) -> str:
    # The busier signal replica is the one that holds the source's lease.
    cut, killed = busiest(stack, "signal"), busiest(stack, "raw-persist")
    run("docker", "network", "disconnect", stack.network, cut)
    run("docker", "kill", killed)
    await_progress(stack, slots=50)
    require(not inspect(killed)["State"]["Running"], "the killed container still runs")
    run("docker", "network", "connect", "--alias", "signal", stack.network, cut)
    run("docker", "start", killed)

    # Only the two that came back can do the work now.
    for service, returned in (("signal", cut), ("raw-persist", killed)):
        run("docker", "stop", *set(stack.containers(service)) - {returned})
    await_progress(stack)
    stack.up(*TWO_OF_EACH)
    return require_complete(stack)


def recovers_from_lost_nats_storage(stack: Stack) -> str:
    # With nobody to take them, batches are in the stream when it goes.
    stack.compose("stop", "raw-persist")
    time.sleep(3)
    stack.compose("kill", "nats")
    stack.compose("rm", "--force", "nats")
    run("docker", "volume", "rm", f"{stack.project}_simulated_nats")
    stack.up(*TWO_OF_EACH)
    return require_complete(stack)


def recovers_from_a_restored_database(stack: Stack) -> str:
    stack.execute("console", "slotkeep", "backup", "backup")
    await_progress(stack, slots=25)
    before = stack.newest_slot()
    services = stack.containers(*PIPELINE, "console")
    stack.compose("stop", *PIPELINE, "console")
    require(
        all(inspect(each)["State"]["ExitCode"] == 0 for each in services), "a service did not drain cleanly"
    )
    for statement in ("ALTER DATABASE slotkeep RENAME TO replaced", "CREATE DATABASE slotkeep"):
        stack.execute("postgres", "psql", "-U", "slotkeep", "-d", "postgres", "-c", statement)
    stack.compose("run", "--rm", "--no-deps", "migrate", "restore", "backup", "--archive-to", "archive")
    require(stack.newest_slot() < before, "the restored database lacks nothing")
    stack.up(*TWO_OF_EACH)
    return require_complete(stack)


def keeps_other_networks_apart(stack: Stack) -> str:
    """A second simulated chain, with another genesis hash, plays the real endpoints."""
    other = f"{stack.project}-other"
    flags = ["--rate", "10", "--seed", "2", "--genesis-hash", OTHER_GENESIS]
    stack.compose("run", "--detach", "--no-deps", "--name", other, "simchain", *flags)
    identity = "SELECT network || ' ' || id FROM ops.store"
    simulated, newest = stack.sql(identity), stack.newest_slot()

    endpoints = f"SLOTKEEP_RPC=http://{other}:8899\n"
    stack.settings.write_text(endpoints)
    require(not stack.start(), "the stack starts with endpoints and no network")
    require(
        "SLOTKEEP_NETWORK" in stack.compose("logs", "prepare"), "endpoints without a network were not refused"
    )
    require(not stack.containers(*PIPELINE), "services run with endpoints and no network")

    stack.settings.write_text(f"{endpoints}SLOTKEEP_NETWORK=other\nSLOTKEEP_GENESIS_HASH={OTHER_GENESIS}\n")
    stack.up()
    await_progress(stack)
    require(stack.sql(identity)[0].startswith("other "), "the store is not the other network's")
    require(not stack.sql(f"SELECT 1 FROM raw.transactions WHERE slot <= {newest}"), "the stores are mixed")
    require(
        not stack.compose("ps", "--quiet", "--orphans=false", "simchain"), "the simulated chain still runs"
    )

    stack.settings.unlink()
    stack.up()
    require(stack.sql(identity) == simulated, "the simulated store was not kept")
    return f"back on the simulated store, {require_complete(stack)}"


STEPS = [
    ingests_with_no_settings,
    is_closed_to_strangers,
    takes_a_replay_request,
    scales_to_two_replicas,
    is_watched_by_prometheus,
    outlives_a_cut_and_a_kill,
    recovers_from_lost_nats_storage,
    recovers_from_a_restored_database,
    keeps_other_networks_apart,
]


def main() -> None:
    # The caller's own endpoints and Compose settings must not reach the stack.
    for name in list(os.environ):
        if name.startswith(("SLOTKEEP_", "COMPOSE_")) and name != "SLOTKEEP_IMAGE":
            del os.environ[name]
    os.environ.update({f"{name}_PORT": "0" for name in ("CONSOLE", "POSTGRES", "NATS", "PROMETHEUS")})
    os.environ["SIMULATED_RATE"] = "10"
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(sys.argv[1], Path(folder))
        try:
            for step in STEPS:
                print(f"{step.__name__.replace('_', ' ')}: ", end="", flush=True)
                print(step(stack), flush=True)
        except BaseException:
            print(stack.compose("logs", "--tail", "15", check=False), file=sys.stderr)
            raise
        finally:
            stack.remove()


if __name__ == "__main__":
    main()
