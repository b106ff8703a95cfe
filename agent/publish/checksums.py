"""All of Maven's checksums, from one reading of a file. These functions block."""

import hashlib
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path

from agent.publish.layout import CHECKSUMS

Checksums = dict[str, str]  # lower-case hex, by file extension
_CHUNK = 2 << 20


def of_bytes(data: bytes) -> Checksums:
    return {name: hashlib.new(name, data, usedforsecurity=False).hexdigest() for name in CHECKSUMS}


def of_file(path: Path, *, copy_to: Path | None = None) -> Checksums:
    hashes = {name: hashlib.new(name, usedforsecurity=False) for name in CHECKSUMS}
    with ExitStack() as stack:
        source = stack.enter_context(path.open("rb"))
        sinks: list[Callable[[bytes], object]] = [hash.update for hash in hashes.values()]
        if copy_to:
            sinks.append(stack.enter_context(copy_to.open("wb")).write)
        # hashlib releases the GIL, so a large file takes only as long as its slowest hash.
        # Not the shared pool, where a publisher would hold its lock behind gigabytes of deflating.
        pool = stack.enter_context(ThreadPoolExecutor(len(sinks)))
        while chunk := source.read(_CHUNK):
            apply = pool.map if len(chunk) == _CHUNK else map
            list(apply(operator.call, sinks, repeat(chunk)))
    return {name: hash.hexdigest() for name, hash in hashes.items()}


def beside(path: Path) -> str | None:
    """The SHA-256 that was published with a file."""
    try:
        return Path(f"{path}.sha256").read_text(errors="replace").strip()
    except FileNotFoundError:
        return None
