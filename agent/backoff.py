"""Growing pauses between attempts, and the loop that repeats an attempt."""

import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


@dataclass(frozen=True)
class Backoff:
    first: float  # seconds, as is `longest`
    longest: float
    factor: float = 2
    jitter: float = 0  # up to this fraction is added, so that callers do not retry in step

    def pause(self, failures: int) -> float:
        """The seconds to wait after that many failures in a row."""
        grown = self.first * self.factor ** min(failures - 1, 30)
        return min(grown, self.longest) * (1 + self.jitter * random.random())


async def retry(
    attempt: Callable[[], Awaitable[T]],
    transient: type[E],
    attempts: int,
    pause: Callable[[int, E], float],
    on_retry: Callable[[E, float], Awaitable[Any]],
) -> T:
    """Repeat `attempt` while it raises `transient`. The last attempt's error is passed on.

    `pause` gets the number of failures and the error. `on_retry` runs before each pause.
    """

    async def call() -> T:  # tenacity awaits only what it can tell is a coroutine function
        return await attempt()

    def error_of(state: Any) -> Any:
        return state.outcome.exception()

    async def before_sleep(state: Any) -> None:
        await on_retry(error_of(state), state.upcoming_sleep)

    return await AsyncRetrying(
        retry=retry_if_exception_type(transient),
        stop=stop_after_attempt(attempts),
        wait=lambda state: pause(state.attempt_number, error_of(state)),
        before_sleep=before_sleep,
        reraise=True,
    )(call)
