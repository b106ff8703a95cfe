"""Counts the work that this process really does on one large file. The work itself is unchanged."""

from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from isal import isal_zlib

from agent import files
from agent.process import tool


@contextmanager
def counting(name, size):
    """How often git wrote the file into an `export` or a `checkout`, and how often as many bytes
    went through one compressor (`deflate`)."""
    counts, events = Counter(), []  # threads may append to a list
    run, compressobj = tool.run, isal_zlib.compressobj

    async def counting_run(argv, **options):
        if not (command := {"checkout-index", "checkout"}.intersection(argv)):
            return await run(argv, **options)
        before = files.version_of(path := options["cwd"] / name)
        done = await run(argv, **options)
        if before is None and path.exists():
            events.append("checkout" if "checkout" in command else "export")
        return done

    class Compressor:
        def __init__(self, *options):
            self._real, self._size = compressobj(*options), 0

        def compress(self, data):
            self._size += len(data)
            return self._real.compress(data)

        def flush(self):
            if self._size == size:
                events.append("deflate")
            return self._real.flush()

    with (
        patch.object(tool, "run", counting_run),
        patch.object(isal_zlib, "compressobj", Compressor),
    ):
        yield counts
    counts.update(events)
