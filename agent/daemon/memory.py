"""Gives the memory that runs have freed back to the system. Without glibc, it does nothing."""

import asyncio
import ctypes

from agent.model import Event
from agent.runs.journal import Journal

_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "gnu_get_libc_version")
_M_ARENA_MAX = -8
_PAUSE = 1  # seconds, in which a run lets go of its buffers, and many endings become one


def use_one_heap() -> None:
    """Call this before the first thread starts.

    glibc gives each thread a heap of its own, and `malloc_trim` leaves the free end of those
    alone: a megabyte or two each. Python's threads rarely allocate at the same time anyway.
    """
    if _IS_GLIBC:
        _LIBC.mallopt(_M_ARENA_MAX, 1)


async def trim_after_runs(journal: Journal) -> None:
    ended = asyncio.Event()

    def on_event(event: Event) -> None:
        if _IS_GLIBC and event.run and event.run.state.final:
            ended.set()

    journal.listeners.add(on_event)
    try:
        while await ended.wait():
            await asyncio.sleep(_PAUSE)
            ended.clear()
            await asyncio.to_thread(_LIBC.malloc_trim, ctypes.c_size_t(0))
    finally:
        journal.listeners.discard(on_event)
