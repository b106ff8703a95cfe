"""Trying one ABI again, with back-off and jitter."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_after_attempt

from agent.config.root import Retry
from agent.errors import TransientBuildError

T = TypeVar("T")
_LONGEST = 900  # seconds


def back_off(policy: Retry, attempt: int, chance: float) -> float:
    """The pause after that attempt. `chance`, from 0 to 1, keeps ABIs from retrying in step."""
    pause = min(policy.delay * 2.0 ** min(attempt - 1, 30), max(policy.delay, _LONGEST))
    return pause * (1 + chance / 2)


async def with_retries(
    attempt: Callable[[], Awaitable[T]],
    policy: Retry,
    failed_before: int,
    on_retry: Callable[[TransientBuildError, float], Awaitable[None]],
) -> T:
    """`failed_before` counts the attempts that failed before a restart."""

    def pause(state: RetryCallState) -> float:
        return back_off(policy, failed_before + state.attempt_number, random.random())

    async def announce(state: RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        assert isinstance(error, TransientBuildError)
        await on_retry(error, state.upcoming_sleep)

    retrying = AsyncRetrying(
        retry=retry_if_exception_type(TransientBuildError),
        stop=stop_after_attempt(policy.attempts - failed_before),
        wait=pause,
        before_sleep=announce,
        reraise=True,
    )
    return await retrying(attempt)
