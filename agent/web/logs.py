"""Build logs: whole, in part, or followed. The files only grow, so clients keep an offset."""

import asyncio
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from aiohttp import web
from pydantic import Field

from agent.files import size_of
from agent.model import Run, State
from agent.store.folder import StateFolder
from agent.web.control import (
    CLOSING,
    RUN_ID,
    Arguments,
    Refusal,
    engine_of,
    query_of,
    reply,
    run_of,
)

routes = web.RouteTableDef()
_OWN_LOGS = ("generate", "package", "check")
_CHUNK = 256 * 1024
_PAUSE = 0.2
# Each starts with a literal, which the regex engine finds far sooner than one of several.
_ERRORS = (
    re.compile(rb"error(?:(?<![\w./-]error)|(?<=\dmerror))(?::|\[E\d+\])"),
    re.compile(rb"FAILED: "),
    re.compile(rb"CMake Error"),
    re.compile(rb"undefined reference to"),
    re.compile(rb"What went wrong:"),
    re.compile(rb"fatal: (?!not a git repo|No names found)"),  # builds probe git for a version
)
Count = Annotated[int, Field(ge=0, lt=2**62)]


class AttemptQuery(Arguments):
    attempt: Annotated[int, Field(ge=1, lt=10**6)] | None = None
    """Default: the newest."""


class LogQuery(AttemptQuery):
    offset: Annotated[int, Field(gt=-(2**62), lt=2**62)] = 0
    """In bytes. A negative one counts from the end."""
    limit: Count | None = None
    """In bytes."""
    follow: bool = False
    """Keep sending until the attempt ends."""


@dataclass(frozen=True)
class Log:
    name: str
    attempt: int
    size: int
    complete: bool


@dataclass(frozen=True)
class FirstError:
    attempt: int
    offset: int | None


def logs_of(state: StateFolder, run: Run) -> list[Log]:
    """In the order of the run's ABIs, and of their attempts."""
    names, found = [*run.abis, *_OWN_LOGS], []
    with suppress(FileNotFoundError):
        for path in state.run(run.id).glob("*.log"):
            name, _, number = path.stem.rpartition(".")
            if name in names and number.isdecimal():
                complete = _is_complete(run, name, int(number))
                found.append(Log(name, int(number), path.stat().st_size, complete))
    return sorted(found, key=lambda log: (names.index(log.name), log.attempt))


def first_error(path: Path) -> int | None:
    """Where the first line that reports an error begins. Blocks."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        start = 0
        while chunk := file.read(_CHUNK) + file.readline(_CHUNK):
            if hits := [hit.start() for pattern in _ERRORS if (hit := pattern.search(chunk))]:
                return start + chunk.rfind(b"\n", 0, min(hits)) + 1
            start += len(chunk)
    return None


@routes.get(f"/api/runs/{RUN_ID}/logs")
async def listing(request: web.Request) -> web.Response:
    return reply(logs_of(engine_of(request).state, await run_of(request)))


@routes.get(f"/api/runs/{RUN_ID}/logs/{{abi}}/first-error")
async def locate(request: web.Request) -> web.Response:
    run, log = await _chosen(request, query_of(request, AttemptQuery).attempt)
    path = engine_of(request).state.log(run.id, log.name, log.attempt)
    return reply(FirstError(log.attempt, await asyncio.to_thread(first_error, path)))


@routes.get(f"/api/runs/{RUN_ID}/logs/{{abi}}")
async def text(request: web.Request) -> web.StreamResponse:
    query = query_of(request, LogQuery)
    run, log = await _chosen(request, query.attempt)
    path = engine_of(request).state.log(run.id, log.name, log.attempt)
    offset = min(query.offset, log.size) if query.offset >= 0 else max(0, log.size + query.offset)
    end = 2**63 if query.follow else log.size
    end = end if query.limit is None else min(end, offset + query.limit)
    response = web.StreamResponse(
        headers={
            "Content-Type": "text/plain; charset=utf-8",
            "X-Log-Attempt": str(log.attempt),
            "X-Log-Offset": str(offset),
            "X-Log-Size": str(log.size),
            "X-Log-Complete": str(log.complete).lower(),
            "X-Accel-Buffering": "no",
        }
    )
    response.content_length = None if query.follow else end - offset
    await response.prepare(request)
    caught_up = False
    while offset < end and request.method == "GET":
        # Asked before the size, so that no last line is missed.
        complete = not query.follow or _is_complete(run, log.name, log.attempt)
        if (ready := min(size_of(path), end) - offset) > 0:
            read = partial(_read, path, offset, min(ready, _CHUNK))
            # What was just written is still in memory, and a thread would cost more than it saves.
            chunk = read() if caught_up else await asyncio.to_thread(read)
            await response.write(chunk)
            offset += len(chunk)
        if caught_up := ready <= _CHUNK and offset < end:
            if complete or request.transport is None or request.app[CLOSING].is_set():
                break
            await asyncio.sleep(_PAUSE)
    return response


async def _chosen(request: web.Request, attempt: int | None) -> tuple[Run, Log]:
    run, name = await run_of(request), request.match_info["abi"]
    logs = logs_of(engine_of(request).state, run)
    own = [log for log in logs if log.name == name]
    if wanted := [log for log in own if attempt in (None, log.attempt)]:
        return run, wanted[-1]
    if own:
        raise Refusal(404, f"{name} has no attempt {attempt}; its newest is {own[-1].attempt}.")
    if name not in run.abis:
        names = ", ".join(dict.fromkeys([*run.abis, *(log.name for log in logs)]))
        raise Refusal(404, f"Run {run.id} has no log {name!r}. Choose from: {names}.")
    if run.state.final and run.abis[name].attempts:
        raise Refusal(404, f"Retention has removed the logs of run {run.id}.")
    return run, Log(name, attempt or 1, 0, _is_complete(run, name, attempt or 1))  # not begun


def _is_complete(run: Run, name: str, attempt: int) -> bool:
    status = run.abis.get(name)
    if run.state.final or (status and (status.state.final or attempt < status.attempts)):
        return True
    steps = [step for step in run.steps if (step.abi, step.attempt) == (name, attempt)]
    return bool(status and steps) and steps[-1].state is State.FAILED  # awaiting its retry


def _read(path: Path, offset: int, size: int) -> bytes:
    with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
        return os.pread(file.fileno(), size, offset)
    return b""
