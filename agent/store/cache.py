"""Reusable results. Each file or folder is named by its hash, which every lookup checks.

A key is a small file at `<kind>/<key>` that points to such an entry. Whatever is damaged counts
as absent, and is replaced when it is made again. Using an entry renews its modification time,
and retention removes the least recently used. All methods block, except `async_scratch`.
"""

import asyncio
import math
import os
import re
import shutil
import time
import uuid
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from agent import files
from agent.errors import DamagedState
from agent.model import Blob
from agent.store.retention import set_aside
from agent.tasks import uninterrupted

_POINTER = re.compile(rb"(blobs|folders)/([0-9a-f]{64})")
# When this process last made each key `fresh`, and the entry. Unlike a stored key, it cannot lie.
_made_fresh: dict[Path, tuple[float, Path]] = {}
_MOST_FRESH = 10_000


class Cache:
    def __init__(self, root: Path, scope: str = "", since: float = math.inf) -> None:
        """One with a `scope` reads the keys of the plain cache too, and writes only its own."""
        self.root = root
        self.scope = scope
        self._since = since

    def for_run(self, project: str, pull_request: int | None) -> "Cache":
        return Cache(self.root, f"{project}/pr-{pull_request}") if pull_request else self

    def sharing_since(self, queued_at: str) -> "Cache":
        """Lets the variants of a release share their work, although each of them is clean."""
        return Cache(self.root, self.scope, datetime.fromisoformat(queued_at).timestamp())

    def get(self, kind: str, key: str, *, fresh: bool = False) -> Path | None:
        """With `fresh`, only what this process has put as `fresh` after `sharing_since`."""
        if fresh:
            when, path = _made_fresh.get(self.root / kind / self._own(key), (0, None))
            return self.find(path.parent.name, path.name) if path and when >= self._since else None
        own = self._follow(kind, self._own(key))
        return self._follow(kind, key) if self.scope and not own else own

    def _own(self, key: str) -> str:
        return f"pr-{files.digest(self.scope, key)}" if self.scope else key

    def _follow(self, kind: str, key: str) -> Path | None:
        with suppress(OSError), (pointer := self.root / kind / key).open("rb") as file:
            if named := _POINTER.fullmatch(file.read(100)):
                os.utime(pointer)
                return self.find(named[1].decode(), named[2].decode())
        return None

    def put(self, kind: str, key: str, made: Path, *, fresh: bool = False) -> Path:
        """Move a file or folder out of `scratch` into the cache. `fresh`: a clean run made it."""
        path = self.keep("folders" if made.is_dir() else "blobs", _digest_of(made), made)
        if (pointer := self.root / kind / self._own(key)).is_dir():  # as format 1 had it
            files.remove(pointer)
        files.write_atomically(pointer, f"{path.parent.name}/{path.name}".encode())
        if fresh:
            if len(_made_fresh) >= _MOST_FRESH:
                _made_fresh.clear()
            _made_fresh[pointer] = time.time(), path
        return path

    def write(self, kind: str, key: str, data: bytes) -> None:
        with self.scratch() as scratch:
            (scratch / "file").write_bytes(data)
            self.put(kind, key, scratch / "file")

    def find(self, kind: str, digest: str, algorithm: str = "sha256") -> Path | None:
        """The entry with that hash."""
        with suppress(OSError):
            os.utime(path := self.root / kind / digest)
            return path if _digest_of(path, algorithm) == digest else None
        return None

    def keep(self, kind: str, digest: str, made: Path) -> Path:
        """Move in an entry whose hash the caller knows. An equal folder stays: it may be in use."""
        path = self.root / kind / digest
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() and not self.find(kind, digest):
            with suppress(FileNotFoundError):
                files.remove(set_aside(path))
        try:
            made.replace(path)
        except OSError:
            if not path.is_dir():
                raise
        os.utime(path)
        return path

    def copy_from(self, other: Path, kind: str) -> None:
        """Take another cache's files of one kind, and leave that cache as it is."""
        for pointer in (other / kind).iterdir():
            if named := _POINTER.fullmatch(pointer.read_bytes()):
                for name in (named[0].decode(), f"{kind}/{pointer.name}"):
                    with suppress(FileNotFoundError), files.replacing(self.root / name) as copy:
                        shutil.copyfile(other / name, copy)

    def require(self, paths: Iterable[Path]) -> None:
        """Check again those of the paths that are ours: hours may have passed since the lookup."""
        root = self.root.absolute()
        depth, every = len(root.parts), (path.absolute().parts for path in paths)
        for kind, digest in {p[depth : depth + 2] for p in every if p[:depth] == root.parts}:
            if not self.find(kind, digest):
                raise DamagedState(f"{root / kind / digest} was damaged while the run used it.")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the cache's file system, removed afterwards. For use in threads."""
        folder = self._new_scratch()
        try:
            yield folder
        finally:
            files.remove(folder)

    @asynccontextmanager
    async def async_scratch(self) -> AsyncIterator[Path]:
        """`scratch` for the event loop: a thread removes the folder, even after a cancellation."""
        folder = self._new_scratch()
        try:
            yield folder
        finally:
            await uninterrupted(asyncio.to_thread(files.remove, folder))

    def _new_scratch(self) -> Path:
        folder = self.root.absolute() / "scratch" / uuid.uuid4().hex
        folder.mkdir(parents=True)
        return folder

    def add_blob(self, source: Path) -> Blob:
        """Copy a file in. A link would not do: a linker may rewrite its output in place."""
        with self.scratch() as scratch:
            copy = Path(shutil.copyfile(source, scratch / "blob"))
            executable = bool(source.stat().st_mode & 0o100)
            blob = Blob(files.file_digest(copy), copy.stat().st_size, executable)
            self.keep("blobs", blob.sha256, copy)
        return blob

    def has_blob(self, blob: Blob) -> bool:
        return self.find("blobs", blob.sha256) is not None

    def paths(self, blobs: Mapping[str, Blob]) -> dict[str, Path]:
        return {name: self.blob_path(blob) for name, blob in blobs.items()}

    def blob_path(self, blob: Blob) -> Path:
        return self.root / "blobs" / blob.sha256


def _digest_of(path: Path, algorithm: str = "sha256") -> str:
    """That of a folder covers its entries' names, kinds and contents."""
    if not path.is_dir():
        return files.file_digest(path, algorithm)
    return files.digest({each.name: _described(each) for each in path.iterdir()})


def _described(entry: Path) -> tuple[str, str]:
    """Without the kind, a pull request could have its file taken for a branch's folder."""
    if entry.is_symlink():
        return "link", os.readlink(entry)
    kind = "folder" if entry.is_dir() else "program" if entry.stat().st_mode & 0o100 else "file"
    return kind, _digest_of(entry)
