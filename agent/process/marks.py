"""What is known about a log's errors, in two small files beside it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

from agent.process.diagnostics import Kind
from agent.process.finder import Finder, Mark

_CHUNK = 1024 * 1024


@dataclass(frozen=True)
class Failure:
    """Why the step or attempt that wrote a log has failed."""

    reason: str  # the first line of its error
    offset: int  # of the line in the log that says so


@dataclass(frozen=True)
class Errors:
    """Offsets of lines, in bytes."""

    first: int | None  # the line that the failure quotes, else the most telling one
    errors: list[int]
    summaries: list[int]  # such as Ninja's `FAILED:`


def add_marks(log: Path, marks: Iterable[Mark]) -> None:
    with log.with_suffix(".marks").open("a") as file:
        file.writelines(f"{mark.kind.value} {mark.offset}\n" for mark in marks)


def set_failure(log: Path, failure: Failure | None) -> None:
    if failure:
        log.with_suffix(".failure").write_text(json.dumps(asdict(failure)))
    else:
        log.with_suffix(".failure").unlink(missing_ok=True)


def failure_of(log: Path) -> Failure | None:
    with suppress(OSError, ValueError, TypeError):
        return Failure(**json.loads(log.with_suffix(".failure").read_text()))
    return None


def errors_of(log: Path) -> Errors:
    """Blocks. A log from an earlier release has no marks, and is read through the same finder."""
    marks: list[Mark] = []
    try:
        whole_lines = log.with_suffix(".marks").read_text().split("\n")[:-1]
        marks = [Mark(Kind(int(kind)), int(at)) for kind, at in map(str.split, whole_lines)]
    except (OSError, ValueError):
        with suppress(FileNotFoundError):
            marks = _scan(log, (status := log.stat()).st_size, status.st_mtime_ns)
    failure = failure_of(log)
    first = failure.offset if failure else min(marks).offset if marks else None
    errors = {mark.offset for mark in marks if mark.kind is not Kind.SUMMARY}
    errors |= set() if first is None else {first}
    return Errors(first, sorted(errors), sorted({mark.offset for mark in marks} - errors))


@lru_cache(maxsize=8)
def _scan(log: Path, _size: int, _changed: int) -> list[Mark]:
    finder, marks = Finder(), []
    with log.open("rb") as file:
        while chunk := file.read(_CHUNK):
            marks += finder.feed(chunk)
    return marks + finder.finish()
