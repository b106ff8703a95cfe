"""Trying one ABI again, with back-off and jitter."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from agent.backoff import Backoff, retry
from agent.config.root import Retry
from agent.errors import TransientBuildError

T = TypeVar("T")
_LONGEST = 900  # seconds


async def with_retries(
    attempt: Callable[[], Awaitable[T]],
    policy: Retry,
    failed_before: int,
    on_retry: Callable[[TransientBuildError, float], Awaitable[None]],
) -> T:
    """`failed_before` counts the attempts that failed before a restart."""
    backoff = Backoff(policy.delay, max(policy.delay, _LONGEST), jitter=0.5)
    return await retry(
        attempt,
        TransientBuildError,
        policy.attempts - failed_before,
        lambda failures, _: backoff.pause(failed_before + failures),
        on_retry,
    )
