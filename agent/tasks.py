"""A few things that asyncio leaves to its users."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")
_locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()


def lock_for(*key: Hashable) -> asyncio.Lock:
    """The one lock that all callers with this key share, kept while any of them refers to it."""
    return _locks.setdefault(key, asyncio.Lock())


async def uninterrupted(work: Awaitable[T]) -> T:
    """Finish `work` even when cancelled, and only then pass the cancellation on."""
    task = asyncio.ensure_future(work)
    cancelled = False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            cancelled = True
    if cancelled:
        task.exception()
        raise asyncio.CancelledError
    return task.result()


async def cancel_and_wait(tasks: Iterable[asyncio.Future[Any]]) -> None:
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await uninterrupted(asyncio.gather(*tasks, return_exceptions=True))


async def wait_at_most(event: asyncio.Event, seconds: float) -> bool:
    """Wait for the event, then clear it. Says whether it came in time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    came = event.is_set()
    event.clear()
    return came


async def all_of(*work: Awaitable[Any]) -> list[Any]:
    """`gather`, but an error cancels the rest, each only once, and waits for them to clean up."""
    tasks = [asyncio.ensure_future(one) for one in work]
    try:
        for ended in asyncio.as_completed(tasks):
            await ended
        return [task.result() for task in tasks]
    finally:
        await cancel_and_wait(tasks)


class Shared(Generic[T]):
    """Work that callers with the same key do once. It ends when the last of them is cancelled."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Future[T]] = {}
        self._callers: Counter[Hashable] = Counter()

    async def result(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> T:
        if key not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(work())
        self._callers[key] += 1
        try:
            return await asyncio.shield(self._tasks[key])
        finally:
            self._callers[key] -= 1
            if not self._callers[key]:
                del self._callers[key]
                await cancel_and_wait([self._tasks.pop(key)])
