"""Reusable results, each a file or a folder at `<kind>/<key>` that appears in one step.

Using an entry renews its modification time, and retention removes the least recently used.
All methods block, except `async_scratch`.
"""

import asyncio
import os
import shutil
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from agent import files
from agent.model import Blob
from agent.tasks import uninterrupted


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root

    def get(self, kind: str, key: str) -> Path | None:
        path = self.root / kind / key
        try:
            os.utime(path)
        except FileNotFoundError:
            return None
        return path

    def put(self, kind: str, key: str, made: Path) -> Path:
        """Move a file or folder out of `scratch` into the cache. An existing folder stays."""
        path = self.root / kind / key
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            made.replace(path)
        except OSError:
            if not path.is_dir():
                raise
        os.utime(path)
        return path

    def write(self, kind: str, key: str, data: bytes) -> None:
        files.write_atomically(self.root / kind / key, data)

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
            self.put("blobs", blob.sha256, copy)
        return blob

    def has_blob(self, blob: Blob) -> bool:
        path = self.get("blobs", blob.sha256)
        return path is not None and path.stat().st_size == blob.size

    def paths(self, blobs: Mapping[str, Blob]) -> dict[str, Path]:
        return {name: self.blob_path(blob) for name, blob in blobs.items()}

    def blob_path(self, blob: Blob) -> Path:
        return self.root / "blobs" / blob.sha256
