"""Deflates a library or a large file once, and keeps the result under the hash of its content."""

import hashlib
import os
import struct
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path

from agent.errors import DamagedState
from agent.model import GRADLE, AbiResult, Blob
from agent.package.archive import LEVEL, Deflated, Sums, deflate
from agent.store.cache import Cache
from agent.tasks import Shared, all_of
from agent.threads import CPU_POOL, in_thread

_TRAILER = struct.Struct("<L2Q")  # the `Sums`, after the deflate stream
_deflating: Shared[Deflated] = Shared()  # variants often ship the same file


async def precompress(result: AbiResult, cache: Cache, *, fresh: bool = False) -> None:
    """Do an ABI's share of the packaging now, while its siblings still build."""
    await deflated(result.libraries | debug_files([result]), cache, fresh=fresh)


async def deflated(
    blobs: Mapping[str, Blob], cache: Cache, *, fresh: bool = False
) -> dict[str, Deflated]:
    """The compressed form of each blob, from the cache or made now."""
    # The largest go first, so that the threads end together.
    distinct = sorted(set(blobs.values()), key=lambda blob: -blob.size)
    work = (deflated_file(cache.blob_path(blob), blob.sha256, cache, fresh) for blob in distinct)
    by_blob = dict(zip(distinct, await all_of(*work), strict=True))
    return {name: by_blob[blob] for name, blob in blobs.items()}


async def deflated_file(source: Path, sha256: str, cache: Cache, fresh: bool) -> Deflated:
    """The same for one file of the cache, which should have that hash."""
    work = partial(in_thread, _find_or_deflate, source, sha256, cache, fresh, pool=CPU_POOL)
    return await _deflating.result((cache.root, cache.scope, sha256, fresh), work)


def debug_files(results: Sequence[AbiResult]) -> dict[str, Blob]:
    """As `<abi>/libx.so`, the name that `ndk-stack -sym` looks for.

    The ending goes only here, since caches, checkpoints and workers hold results that have it.
    """
    return {
        (name if each.abi == GRADLE else f"{each.abi}/{name}").removesuffix(".debug"): blob
        for each in results
        for name, blob in each.debug.items()
    }


def _find_or_deflate(source: Path, sha256: str, cache: Cache, fresh: bool) -> Deflated:
    key = f"{sha256}-isal{LEVEL}"
    if path := cache.get("deflated", key, fresh=fresh):
        with path.open("rb") as file:
            file.seek(-_TRAILER.size, os.SEEK_END)
            return Deflated(path, Sums(*_TRAILER.unpack(file.read())))
    damage = DamagedState(f"{source} was damaged while the run used it.")
    try:
        file = source.open("rb")
    except OSError as error:
        raise damage from error
    with file, cache.scratch() as scratch:
        # Hashing the very bytes that are compressed leaves no moment for damage to slip in.
        made, read = scratch / key, hashlib.sha256()
        with made.open("wb") as out:
            sums = deflate(file, os.fstat(file.fileno()).st_size, out, read.update)
            out.write(_TRAILER.pack(*astuple(sums)))
        if read.hexdigest() != sha256:
            raise damage
        return Deflated(cache.put("deflated", key, made, fresh=fresh), sums)
