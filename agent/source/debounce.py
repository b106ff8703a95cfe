"""Makes one call out of a burst of events."""

import asyncio
from collections.abc import Callable


class Debounce:
    """Calls once a burst has been quiet for `quiet` seconds, or has lasted ten times that long."""

    def __init__(self, quiet: float, call: Callable[[], None]) -> None:
        self._quiet = quiet
        self._call = call
        self._timer: asyncio.TimerHandle | None = None
        self._first = self._last = 0.0

    def touch(self) -> None:
        loop = asyncio.get_running_loop()
        self._last = loop.time()
        if not self._timer:
            self._first = self._last
            self._timer = loop.call_later(self._quiet, self._call_if_due)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _call_if_due(self) -> None:
        loop = asyncio.get_running_loop()
        due = min(self._last + self._quiet, self._first + 10 * self._quiet)
        if loop.time() < due:
            self._timer = loop.call_at(due, self._call_if_due)
        else:
            self._timer = None
            self._call()
