"""The exported files that an archive ships as they are, such as assets.

All variants of a commit read them from one folder, and the large ones are compressed only once.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from agent import files
from agent.errors import DamagedState
from agent.package.archive import Content, Deflated
from agent.package.compress import deflated_file
from agent.package.parts.base import Assembly
from agent.store.cache import Cache
from agent.tasks import all_of, lock_for
from agent.threads import in_thread

LARGE = 1 << 20  # a smaller file is compressed in milliseconds, and is not worth a cache entry


@dataclass(frozen=True)
class VerbatimFiles:
    """Both are by path."""

    versions: Mapping[str, str | None] = field(default_factory=dict)  # from before each was read
    large: Mapping[str, Deflated] = field(default_factory=dict)

    async def including(self, entries: Mapping[str, Content], assembly: Assembly) -> Self:
        """With those that are new among the entries."""
        root = f"{assembly.source.tree.absolute()}/"
        paths = (str(each) for each in entries.values() if isinstance(each, Path))
        if not (new := [p for p in paths if p.startswith(root) and p not in self.versions]):
            return self
        async with lock_for(root):  # so that only the first variant has to hash the large ones
            versions, hashes = await in_thread(_inspect, new)
        large = dict(self.large)
        if hashes:
            cache, fresh = assembly.cache, assembly.fresh
            work = (deflated_file(Path(p), sha256, cache, fresh) for p, sha256 in hashes.items())
            large.update(zip(hashes, await all_of(*work), strict=True))
        return replace(self, versions={**self.versions, **versions}, large=large)

    def compressed(self, entries: Mapping[str, Content]) -> Mapping[str, Content]:
        """The entries, with each large file in its compressed form."""
        if not self.large:
            return entries
        paths = ((name, str(each)) for name, each in entries.items() if isinstance(each, Path))
        return {**entries, **{name: self.large[p] for name, p in paths if p in self.large}}

    def require(self, used: Iterable[Path], cache: Cache) -> None:
        """Check what the archives were made from. Blocks."""
        cache.require([*used, *(each.path for each in self.large.values())])
        # The export's hash is not enough: another variant may have repaired it since we read it.
        for path, version in self.versions.items():
            if files.version_of(path) != version:
                raise DamagedState(f"{path} was damaged while the run used it.")


def _inspect(paths: Iterable[str]) -> tuple[dict[str, str | None], dict[str, str]]:
    """The version of each file, and the hash of each large one."""
    versions = {path: files.version_of(path) for path in paths}
    try:
        large = (path for path in versions if os.stat(path).st_size >= LARGE)
        return versions, {path: files.remembered_digest(Path(path)) for path in large}
    except OSError as error:
        raise DamagedState(f"{error.filename} was damaged while the run used it.") from error
