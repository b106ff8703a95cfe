"""`aar-agent logs`."""

import re
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from agent.cli.client import POLL, Client, as_run
from agent.cli.options import config_option
from agent.errors import UsageError
from agent.model import Run

_CHUNK = 1024 * 1024
# Colours may reach a terminal. Other escapes could retitle it, or write to the clipboard.
_TERMINAL_ESCAPES = re.compile(rb"\x1b\[[0-9;?]*[A-Za-ln-z]|\x1b(?!\[[0-9;]*m)|\xc2[\x80-\x9f]")


@click.command()
@config_option
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@click.option("--attempt", type=click.IntRange(1), help="Default: the newest.")
@click.argument("names", nargs=-1, metavar="[RUN] [ABI|STEP]")
def logs(config_path: Path, follow: bool, attempt: int | None, names: tuple[str, ...]) -> None:
    """Print the logs of ABIs and other steps; by default, all of the newest run."""
    ids = [name for name in names if name.isdecimal()]
    abis = [name for name in names if not name.isdecimal()]
    if len(ids) > 1 or len(abis) > 1:
        raise click.UsageError("Name at most one run and one ABI or step, such as `logs 7 x86`.")
    client = Client(config_path)
    run = client.run(int(ids[0])) if ids else _newest(client)
    for abi in abis:  # the daemon says what is wrong with a name or an attempt
        client.read(f"/api/runs/{run.id}/logs/{quote(abi, safe='')}", attempt=attempt, limit=0)
    printer = _Printer(client, run, abis[0] if abis else None, attempt)
    with suppress(KeyboardInterrupt):
        while True:
            done = not follow or _has_ended(client.run(run.id), abis)
            printer.catch_up(last=done)
            if done:
                break
            time.sleep(POLL)
        if not printer.cursors:
            click.echo(
                f"Run {run.id} has no such log{'' if run.state.final else ' yet'}.", err=True
            )


def _newest(client: Client) -> Run:
    for run in client.get("/api/runs", limit=1):
        return as_run(run)
    raise UsageError("There is no run yet. Commit something, or use `aar-agent trigger`.")


def _has_ended(run: Run, abis: list[str]) -> bool:
    return run.state.final or any(abi in run.abis and run.abis[abi].state.final for abi in abis)


@dataclass
class _Cursor:
    offset: int = 0
    unfinished: bytes = b""  # a line waits for its end, so that ABIs do not mix within one


class _Printer:
    def __init__(self, client: Client, run: Run, abi: str | None, attempt: int | None) -> None:
        self.cursors: dict[tuple[str, int], _Cursor] = {}
        self._client = client
        self._path = f"/api/runs/{run.id}/logs"
        self._abi = abi
        self._attempt = attempt
        # Of attempts that are already over, only the newest is shown.
        self._first = {log["name"]: log["attempt"] for log in client.get(self._path)}
        self._width = max(map(len, [*run.abis, *self._first]), default=0)
        self._unnamed = [abi] if abi else list(run.abis)  # where that is one, it needs no prefix

    def catch_up(self, *, last: bool) -> None:
        for log in filter(self._is_wanted, self._client.get(self._path)):
            name, attempt = log["name"], log["attempt"]
            cursor = self.cursors.setdefault((name, attempt), _Cursor())
            while cursor.offset < log["size"] and (chunk := self._read(name, attempt, cursor)):
                cursor.offset += len(chunk)
                *lines, cursor.unfinished = (cursor.unfinished + chunk).split(b"\n")
                self._print(name, lines)
                if len(cursor.unfinished) > _CHUNK:
                    self._finish(name, cursor)
            if cursor.unfinished and (last or log["complete"]):
                self._finish(name, cursor)

    def _is_wanted(self, log: dict[str, Any]) -> bool:
        if self._abi not in (None, log["name"]):
            return False
        if self._attempt:
            return bool(log["attempt"] == self._attempt)
        return bool(log["attempt"] >= self._first.get(log["name"], 0))

    def _read(self, name: str, attempt: int, cursor: _Cursor) -> bytes:
        path = f"{self._path}/{name}"
        return self._client.read(path, attempt=attempt, offset=cursor.offset, limit=_CHUNK)

    def _finish(self, name: str, cursor: _Cursor) -> None:
        self._print(name, [cursor.unfinished])
        cursor.unfinished = b""

    def _print(self, name: str, lines: list[bytes]) -> None:
        prefix = b"" if [name] == self._unnamed else f"{name:<{self._width}} | ".encode()
        text = b"".join(prefix + line + b"\n" for line in lines)
        click.echo(_TERMINAL_ESCAPES.sub(b"", text) if sys.stdout.isatty() else text, nl=False)
