"""Runs file work off the event loop, in a way that a cancelled run can stop."""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import IO, TypeVar

from agent.errors import PackageError

T = TypeVar("T")

# For compressing, so that gigabytes of that never hold up the loop's other file work.
# What runs here must not wait for other work in this pool.
CPU_POOL = ThreadPoolExecutor(min(8, os.cpu_count() or 1), thread_name_prefix="cpu")

# The compressor's output depends on how its input is cut, so changing this changes every AAR.
_CHUNK = 1 << 20
_stop: contextvars.ContextVar[threading.Event] = contextvars.ContextVar("stop")


class _Stopped(Exception):
    """Unwinds a thread whose result nobody wants any more."""


async def in_thread(work: Callable[..., T], *args: object, pool: Executor | None = None) -> T:
    """Like `asyncio.to_thread`, but a cancellation stops `work` too, and waits until it has ended.

    `work` stops when it next asks `chunks` for data. An `OSError` becomes a `PackageError`.
    """
    stop, context = threading.Event(), contextvars.copy_context()
    context.run(_stop.set, stop)
    future = asyncio.get_running_loop().run_in_executor(pool, context.run, work, *args)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        stop.set()
        await asyncio.gather(future, return_exceptions=True)
        raise
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise PackageError(
            f"Packaging failed: {error.strerror or error}{where}. "
            "Check the state folder's free space and permissions, and build again."
        ) from error


def chunks(file: IO[bytes], size: int) -> Iterator[bytes]:
    """The next `size` bytes of a file."""
    stop = _stop.get(None)
    while size:
        if stop is not None and stop.is_set():
            raise _Stopped
        if not (chunk := file.read(min(size, _CHUNK))):
            raise PackageError(f"{file.name} shrank while it was being packaged. Build again.")
        size -= len(chunk)
        yield chunk
