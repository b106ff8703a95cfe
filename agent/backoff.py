"""Growing pauses between attempts, and the loop that repeats an attempt."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


@dataclass(frozen=True)
class Backoff:
    first: float  # seconds, as is `longest`
    longest: float
    factor: float = 2
    jitter: float = 0  # up to this fraction is added, so that callers do not retry in step
    attempts: float = math.inf

    def pause(self, failures: int) -> float:
        """The seconds to wait after that many failures in a row."""
        grown = self.first * self.factor ** min(failures - 1, 30)
        return min(grown, self.longest) * (1 + self.jitter * random.random())

    async def retry(
        self,
        attempt: Callable[[], Awaitable[T]],
        transient: type[E],
        on_retry: Callable[[E, float], object] = lambda *_: None,
        failures: int = 0,
    ) -> T:
        """Repeat `attempt` while it raises `transient`. The last attempt's error is passed on.

        `failures` counts those before a restart. An error with a `pause` attribute, such as one
        for a `Retry-After` header, may ask for a longer wait.
        """
        while True:
            try:
                return await attempt()
            except transient as error:
                if (failures := failures + 1) >= self.attempts:
                    raise
                pause = max(self.pause(failures), min(getattr(error, "pause", 0), self.longest))
                on_retry(error, pause)
            await asyncio.sleep(pause)


NO_RETRY = Backoff(0, 0, attempts=1)
