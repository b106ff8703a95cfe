"""Checks a repository's object files against their hashes. All of it blocks.

`git fsck` would take minutes for a large history, and it objects to oddities that old histories
have always had. We are also asked again and again while a host is down, so verdicts are kept.
"""

import hashlib
import mmap
import zlib
from functools import lru_cache
from pathlib import Path

from agent import files

_ALGORITHMS = {40: "sha1", 64: "sha256"}  # by the length of an id


def are_intact(git_dir: Path) -> bool:
    patterns = ("??/*", "pack/pack-*.pack", "pack/pack-*.idx", "pack/pack-*.rev")
    paths = (path for pattern in patterns for path in (git_dir / "objects").glob(pattern))
    return all(_is_intact(path, files.version_of(path)) for path in paths)


@lru_cache(maxsize=4096)
def _is_intact(path: Path, _version: str | None) -> bool:
    is_loose = len(path.parent.name) == 2
    name = path.parent.name + path.name if is_loose else path.stem.removeprefix("pack-")
    if len(name) not in _ALGORITHMS:
        return True  # a temporary file
    digest = hashlib.new(_ALGORITHMS[len(name)], usedforsecurity=False)
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if is_loose:
                digest.update(zlib.decompress(data))
                return digest.hexdigest() == name
            # A pack, like each of its indexes, ends with the hash of all that comes before.
            digest.update(memoryview(data)[: -digest.digest_size])
            return digest.digest() == data[-digest.digest_size :]
    except (OSError, ValueError, zlib.error):
        return False
