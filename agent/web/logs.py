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
from agent.process.marks import errors_of, failure_of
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
from agent.web.search import search

routes = web.RouteTableDef()
# The steps that may have a log, in their order. The desktop JAR's have a suffix.
_STEPS = (
    *("snapshot", "dependencies", "generate", "resources", "aidl", "kotlin", "java", "javadoc"),
    *("package", "verify", "smoke", "check", "publish", "republish"),
)
_CHUNK = 256 * 1024
_PAUSE = 0.2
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
    download: bool = False
    """Send it as a file, named for the project, variant, run and attempt."""


class SearchQuery(AttemptQuery):
    text: Annotated[str, Field(min_length=1, max_length=200)]
    """Colours and the case of ASCII letters are ignored."""
    offset: Count = 0
    """Where to start, in bytes."""


@dataclass(frozen=True)
class Log:
    name: str
    attempt: int
    size: int
    complete: bool
    error: str | None = None  # the first line of it, where the step or attempt has failed


@dataclass(frozen=True)
class FirstError:
    attempt: int
    offset: int | None


def logs_of(state: StateFolder, run: Run) -> list[Log]:
    """Those of the ABIs, by attempt, and then those of the other steps."""
    order, found = [*run.abis, *_STEPS], []
    with suppress(FileNotFoundError):
        for path in state.run(run.id).glob("*.log"):
            name, _, number = path.stem.rpartition(".")
            kind = name if name in run.abis else name.partition("-")[0]
            if kind in order and number.isdecimal():
                failure = failure_of(path)
                complete = bool(failure) or _is_complete(run, name, int(number))
                size = path.stat().st_size
                log = Log(name, int(number), size, complete, failure.reason if failure else None)
                found.append(((order.index(kind), name, log.attempt), log))
    return [log for _, log in sorted(found, key=lambda each: each[0])]


def failed_logs(run: Run, logs: list[Log]) -> list[Log]:
    """The last attempts of what has failed for good."""
    last = {log.name: log for log in logs}
    failed = [abi for abi, status in run.abis.items() if status.state is State.FAILED]
    if run.state is not State.SUCCEEDED:  # as it is after a republication
        failed += [name for name, log in last.items() if log.error and name not in run.abis]
    if not failed and run.state is State.FAILED:  # an earlier release stored no failures
        steps = (step.name for step in run.steps if step.state is State.FAILED)
        failed = ["check" if name == "verify" else name for name in steps]
    return [last[name] for name in failed if name in last]


def log_to_show(run: Run, logs: list[Log], asked: str) -> Log | None:
    """The log that was asked for, else a failed one, else the last attempt of the first."""
    last = {log.name: log for log in logs}
    choices = [log for log in logs if f"{log.name}.{log.attempt}" == asked]
    choices += [last[asked]] if asked in last else []
    return next(iter([*choices, *failed_logs(run, logs), *last.values()]), None)


@routes.get(f"/api/runs/{RUN_ID}/logs")
async def listing(request: web.Request) -> web.Response:
    return reply(logs_of(engine_of(request).state, await run_of(request)))


@routes.get(f"/api/runs/{RUN_ID}/logs/{{abi}}/first-error")
async def locate(request: web.Request) -> web.Response:
    log, path = await _file(request, query_of(request, AttemptQuery).attempt)
    return reply(FirstError(log.attempt, (await asyncio.to_thread(errors_of, path)).first))


@routes.get(f"/api/runs/{RUN_ID}/logs/{{abi}}/errors")
async def errors(request: web.Request) -> web.Response:
    _, path = await _file(request, query_of(request, AttemptQuery).attempt)
    return reply(await asyncio.to_thread(errors_of, path))


@routes.get(f"/api/runs/{RUN_ID}/logs/{{abi}}/search")
async def matches(request: web.Request) -> web.Response:
    query = query_of(request, SearchQuery)
    _, path = await _file(request, query.attempt)
    return reply(await asyncio.to_thread(search, path, query.text, query.offset))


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
    if query.download:
        name = f"{run.project}-{run.variant}-run{run.id}-{log.name}-attempt{log.attempt}.log"
        safe = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
        response.headers["Content-Disposition"] = f'attachment; filename="{safe}"'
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


async def _file(request: web.Request, attempt: int | None) -> tuple[Log, Path]:
    run, log = await _chosen(request, attempt)
    return log, engine_of(request).state.log(run.id, log.name, log.attempt)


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
