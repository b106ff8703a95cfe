"""All of Maven's checksums, from one reading of a file. These functions block."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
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
        sinks = [hash.update for hash in hashes.values()]
        copy = stack.enter_context(copy_to.open("wb")) if copy_to else None
        # hashlib releases the GIL, so a large file takes only as long as its slowest hash.
        pool = stack.enter_context(ThreadPoolExecutor(len(sinks)))
        while chunk := source.read(_CHUNK):
            running = [pool.submit(sink, chunk) for sink in sinks if len(chunk) == _CHUNK]
            if copy:
                copy.write(chunk)
            for job in running:
                job.result()
            for sink in () if running else sinks:
                sink(chunk)
    return {name: hash.hexdigest() for name, hash in hashes.items()}
