"""Which files of the state folder have to go. All of it blocks."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agent import files


def trim(paths: Iterable[Path], max_bytes: int, max_age: float, needed_since: float) -> None:
    """Remove the least recently used of `paths`, but none used since `needed_since`."""
    entries = []
    for path in paths:
        with suppress(FileNotFoundError):
            entries.append((path.lstat().st_mtime, path))
    total, oldest = 0, time.time() - max_age
    for used, path in sorted(entries, reverse=True):
        total += files.size_of(path)
        if total > max_bytes or used < oldest:
            with suppress(FileNotFoundError):
                if path.lstat().st_mtime < needed_since:  # a run may have used it since the listing
                    files.remove(set_aside(path))


def set_aside(path: Path) -> Path:
    """Rename before removing, so that nobody finds half a folder, even after a crash."""
    return path.rename(path.with_name(f".discarded-{time.time_ns()}"))
