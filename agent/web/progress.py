"""How far an ABI has come, and where a run's time went."""

import math
from dataclasses import dataclass

from agent.model import Run, State, Step, now, seconds_between
from agent.units import format_duration


@dataclass(frozen=True)
class AbiProgress:
    fraction: float | None  # None: running, with nothing to go by
    words: str


@dataclass(frozen=True)
class Bar:
    step: Step
    seconds: float
    left: float  # in percent, as is the width
    width: float


def of_abi(run: Run, abi: str, expected: float | None) -> AbiProgress:
    """`expected` is how long its last build took."""
    status = run.abis[abi]
    if status.state is State.RUNNING:
        fraction, words = _while_running(run, abi, expected)
    elif status.state is State.QUEUED:
        fraction, words = 0, [f"waiting for {status.waiting_for or 'its turn'}"]
    elif status.cached:
        fraction, words = 1, ["from the cache"]
    elif status.seconds is not None:
        fraction, words = 1, [f"built in {format_duration(status.seconds)}"]
    else:
        fraction, words = int(status.state in (State.SUCCEEDED, State.FAILED)), [str(status.state)]
    if status.attempts > 1 and not status.waiting_for:
        words.append(f"attempt {status.attempts}")
    if status.worker:
        words.append(f"on {status.worker}")
    return AbiProgress(fraction, " · ".join(words))


def _while_running(run: Run, abi: str, expected: float | None) -> tuple[float | None, list[str]]:
    elapsed = next((_seconds(step) for step in reversed(run.steps) if step.abi == abi), 0)
    fraction, words = None, [format_duration(elapsed)]
    if expected and elapsed < expected:
        fraction = elapsed / expected
        words.append(f"about {_roughly(expected - elapsed)} left")
    elif expected:
        words.append(f"last time {format_duration(expected)}")
    if counts := run.abis[abi].progress:
        fraction = min(1, counts[0] / max(counts[1], 1))
        words.insert(0, f"{counts[0]}/{counts[1]}")
    return fraction, words


def timeline(run: Run) -> dict[str, list[Bar]]:
    """One row for each step and each ABI, on which its attempts lie side by side."""
    if not run.steps:
        return {}
    offsets: list[float] = []
    end = 0.0
    for step in run.steps:  # a republish follows at once, since it may have come days later
        offset = seconds_between(run.steps[0].started_at, step.started_at)
        offsets.append(end if step.name == "republish" else offset)
        end = max(end, offsets[-1] + _seconds(step))
    rows: dict[str, list[Bar]] = {}
    for step, offset in zip(run.steps, offsets, strict=True):
        width = max(0.6, 100 * _seconds(step) / (end or 1))  # the shortest step stays visible
        left = min(100 * offset / (end or 1), 100 - width)
        bar = Bar(step, _seconds(step), round(left, 2), round(width, 2))
        rows.setdefault(step.abi or step.name, []).append(bar)
    # ABIs start in any order. They keep their places among the steps, but in the run's order.
    abis = iter(abi for abi in run.abis if abi in rows)
    return {key: rows[key] for key in (next(abis) if name in run.abis else name for name in rows)}


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    return format_duration(60 * round(seconds / 60)).removesuffix(" 0 s")


def _seconds(step: Step) -> float:
    return max(0, seconds_between(step.started_at, step.finished_at or now()))
