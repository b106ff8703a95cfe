"""A pool of job tokens in a fifo, which Ninja 1.13 and later can draw on."""

import asyncio
import os
import tempfile
from contextlib import suppress
from pathlib import Path


class Jobserver:
    def __init__(self) -> None:
        # Not in the state folder: MAKEFLAGS cannot quote a path with a space.
        self._fifo = Path(tempfile.mkdtemp(prefix="aar-agent-")) / "jobs"
        os.mkfifo(self._fifo)
        self._descriptor = os.open(self._fifo, os.O_RDWR | os.O_NONBLOCK)
        self._issued = 0
        self._wanted = 0

    def makeflags(self, jobs: int) -> str:
        return f" -j{jobs} --jobserver-auth=fifo:{self._fifo}"

    def resize(self, tokens: int) -> None:
        """Tokens that compilers hold are taken back as they return."""
        self._wanted = tokens
        self._settle()

    def _settle(self) -> None:
        with suppress(BlockingIOError):
            if self._wanted > self._issued:
                self._issued += os.write(self._descriptor, b"+" * (self._wanted - self._issued))
            elif self._wanted < self._issued:
                self._issued -= len(os.read(self._descriptor, self._issued - self._wanted))
        loop = asyncio.get_running_loop()
        if self._issued > self._wanted:
            loop.add_reader(self._descriptor, self._settle)
        else:
            loop.remove_reader(self._descriptor)

    def close(self) -> None:
        """Ninjas that have the fifo open go on with the tokens that they have."""
        asyncio.get_running_loop().remove_reader(self._descriptor)
        os.close(self._descriptor)
        with suppress(OSError):
            self._fifo.unlink()
            self._fifo.parent.rmdir()
