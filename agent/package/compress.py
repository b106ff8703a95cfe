"""Deflates each library once, and keeps the result under the hash of its content."""

import os
import struct
from collections.abc import Mapping, Sequence
from dataclasses import astuple

from agent.model import GRADLE, AbiResult, Blob
from agent.package.archive import LEVEL, Deflated, Sums, deflate
from agent.store.cache import Cache
from agent.tasks import all_of
from agent.threads import CPU_POOL, in_thread

_TRAILER = struct.Struct("<L2Q")  # the `Sums`, after the deflate stream


async def precompress(result: AbiResult, cache: Cache, *, fresh: bool = False) -> None:
    """Do an ABI's share of the packaging now, while its siblings still build."""
    await deflated(result.libraries | debug_files([result]), cache, fresh=fresh)


async def deflated(
    blobs: Mapping[str, Blob], cache: Cache, *, fresh: bool = False
) -> dict[str, Deflated]:
    """The compressed form of each blob, from the cache or made now."""
    # The largest go first, so that the threads end together.
    distinct = sorted(set(blobs.values()), key=lambda blob: -blob.size)
    work = (in_thread(_deflate_blob, blob, cache, fresh, pool=CPU_POOL) for blob in distinct)
    by_blob = dict(zip(distinct, await all_of(*work), strict=True))
    return {name: by_blob[blob] for name, blob in blobs.items()}


def debug_files(results: Sequence[AbiResult]) -> dict[str, Blob]:
    """As `<abi>/libx.so`, the name that `ndk-stack -sym` looks for.

    The ending goes only here, since caches, checkpoints and workers hold results that have it.
    """
    return {
        (name if each.abi == GRADLE else f"{each.abi}/{name}").removesuffix(".debug"): blob
        for each in results
        for name, blob in each.debug.items()
    }


def _deflate_blob(blob: Blob, cache: Cache, fresh: bool) -> Deflated:
    key = f"{blob.sha256}-isal{LEVEL}"
    if not fresh and (path := cache.get("deflated", key)):
        with path.open("rb") as file:
            file.seek(-_TRAILER.size, os.SEEK_END)
            return Deflated(path, Sums(*_TRAILER.unpack(file.read())))
    cache.require([cache.blob_path(blob)])
    with cache.scratch() as scratch:
        made = scratch / key
        with cache.blob_path(blob).open("rb") as source, made.open("wb") as out:
            sums = deflate(source, blob.size, out)
            out.write(_TRAILER.pack(*astuple(sums)))
        return Deflated(cache.put("deflated", key, made), sums)
