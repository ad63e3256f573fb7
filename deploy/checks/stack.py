"""Drives a copy of the Compose stack, under a project name and on ports of its own."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

REPOSITORY = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 300

T = TypeVar("T")
Json = Any


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(f"failed: {complaint}")


def eventually(what: str, probe: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        require(time.monotonic() < deadline, f"gave up waiting until {what}")
        time.sleep(1)
    return found


def run(*command: str, given: str = "", check: bool = True) -> str:
    done = subprocess.run(
        command, input=given, capture_output=True, text=True, timeout=2 * PATIENCE_SECONDS, check=False
    )
    require(done.returncode == 0 or not check, f"{' '.join(command)}\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def inspect(container: str) -> Json:
    return json.loads(run("docker", "inspect", container))[0]


class Stack:
    def __init__(self, compose: str, folder: Path) -> None:
        self.project = f"slotkeep-test-{os.getpid()}"
        self.network = f"{self.project}_default"
        self.settings = folder / ".env"
        shutil.copy(REPOSITORY / "docker-compose.yml", folder)
        shutil.copytree(REPOSITORY / "deploy", folder / "deploy")
        self.command = (compose, "--project-directory", str(folder), "--project-name", self.project)

    def compose(self, *arguments: str, given: str = "", check: bool = True) -> str:
        return run(*self.command, *arguments, given=given, check=check)

    def start(self, *arguments: str) -> bool:
        command = (*self.command, "up", "--detach", "--no-build", "--pull", "never", *arguments)
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            print(f"[{done.stderr.splitlines()[-1].strip()}] ", end="", flush=True)
        return done.returncode == 0

    def up(self, *arguments: str) -> None:
        """Unlike `up --wait`, outlasts a container that is unhealthy for a while, as on a busy machine."""

        def states() -> set[str]:
            return set(self.compose("ps", "--format", "{{.State}}/{{.Health}}").split())

        eventually("the stack starts", lambda: self.start(*arguments))
        eventually("every container is healthy", lambda: states() == {"running/healthy"})

    def containers(self, *services: str) -> list[str]:
        return self.compose("ps", "--quiet", *services).split()

    def execute(self, service: str, *command: str, given: str = "", check: bool = True) -> str:
        return self.compose("exec", "-T", service, *command, given=given, check=check)

    def slotkeep(self, *arguments: str) -> Json:
        """The command's report, whatever it says. On a busy machine PostgreSQL may take several tries."""
        command = ("slotkeep", *arguments, "--json")
        return json.loads(
            eventually(f"{command} reports", lambda: self.execute("console", *command, check=False))
        )

    def sql(self, query: str) -> list[str]:
        return self.execute("postgres", "psql", "-U", "slotkeep", "-Atc", query).splitlines()

    def newest_slot(self) -> int:
        return int(self.sql("SELECT coalesce(max(slot), 0) FROM core.transactions")[0])

    def ask_chain(self, calls: list[tuple[str, list[Json]]]) -> list[Json]:
        batch = [{"jsonrpc": "2.0", "id": n, "method": m, "params": p} for n, (m, p) in enumerate(calls)]
        url = "http://127.0.0.1:8899"
        answers = json.loads(
            self.execute("simchain", "curl", "-fsS", "--json", "@-", url, given=json.dumps(batch))
        )
        return [answer["result"] for answer in answers]

    def get(self, service: str, port: int, path: str, token: str = "") -> tuple[int, str]:
        """Asks from this machine, through the published port."""
        request = urllib.request.Request(f"http://{self.compose('port', service, str(port))}{path}")
        if token:
            request.add_header("Authorization", f"Bearer {token}")
        try:
            with urllib.request.urlopen(request, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.code, ""

    def remove(self) -> None:
        ours = ("--quiet", "--filter", f"label=com.docker.compose.project={self.project}")
        if containers := run("docker", "ps", "--all", *ours).split():
            run("docker", "rm", "--force", "--volumes", *containers)
        for kind in ("volume", "network"):
            if names := run("docker", kind, "ls", *ours).split():
                run("docker", kind, "rm", *names)
