"""The hashes of the files that a build leaves for the next one. All of it blocks.

Reading gigabytes before each build would undo the gain of keeping them. So a file is hashed
again only if the kernel has seen a write to it, or the machine has restarted and may have lost one.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from agent import files

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Seal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._open = path.with_suffix(".open")  # there while a build runs
        self._known: dict[str, tuple[str | None, str | None]] = {}  # a version and a hash, by path

    @property
    def paths(self) -> Collection[str]:
        return self._known

    @property
    def is_open(self) -> bool:
        """Before a build, this means that the last one was killed."""
        return self._open.exists()

    def why_broken(self) -> str | None:
        try:
            boot, known = json.loads(self._path.read_bytes())
            self._known = {path: (version, digest) for path, (version, digest) in known.items()}
        except (OSError, ValueError, TypeError, AttributeError):
            is_first = self.is_open and not self._path.exists()
            return None if is_first else "there is no record of its files"
        has_restarted = boot != _boot()
        for path, (version, digest) in self._known.items():
            if (has_restarted or files.version_of(path) != version) and _hash(path) != digest:
                return "the last build was killed" if self.is_open else f"{path} is damaged"
        return None

    def unsealed(self, roots: Iterable[Path]) -> set[str]:
        return set(_files_under(roots)) - set(self._known)

    def open(self) -> None:
        """From now on, a build may change the files."""
        self._open.touch()

    def close(self, roots: Iterable[Path]) -> None:
        entries = {}
        for path in _files_under(roots):
            version, known = files.version_of(path), self._known.get(path)
            entries[path] = known if known and known[0] == version else (version, _hash(path))
        files.write_atomically(self._path, json.dumps([_boot(), entries]).encode())
        self._open.unlink(missing_ok=True)


def _files_under(roots: Iterable[Path]) -> Iterator[str]:
    return (path for root in roots if not root.is_symlink() for path in _files_in(str(root)))


def _files_in(root: str) -> Iterator[str]:
    """Regular files only. The folders' own listings tell which those are, without a `stat`."""
    try:
        with os.scandir(root) as listing:
            entries = list(listing)
    except OSError:
        yield from [root] if os.path.isfile(root) else []
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _files_in(entry.path)
        elif entry.is_file(follow_symlinks=False):
            yield entry.path


def _hash(path: str) -> str | None:
    with suppress(OSError):
        return files.file_digest(Path(path))
    return None


def _boot() -> str:
    with suppress(OSError):
        return _BOOT_ID.read_text()
    return ""
