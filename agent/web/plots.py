"""Trends over commits, laid out in percent so that a plot fits any width without script."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from agent.model import Run
from agent.units import format_duration, format_size

_LABELS = 4


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    value: str
    run: Run


@dataclass(frozen=True)
class Plot:
    title: str
    note: str
    series: dict[str, list[Point]]
    levels: list[tuple[float, str]]  # the y axis
    commits: list[tuple[float, str]]  # the x axis


def plots_of(runs: Sequence[Run]) -> list[Plot]:
    """`runs` have succeeded, and stand oldest first."""
    build_times = [
        {abi: s.seconds for abi, s in run.abis.items() if s.seconds is not None} for run in runs
    ]
    sizes = [{abi: sum(s.values()) for abi, s in run.library_sizes.items()} for run in runs]
    run_times = [{"run": run.seconds or 0} for run in runs]
    aar_sizes = [{"AAR": run.artifact.size} if run.artifact else {} for run in runs]
    return [
        _plot(
            "Build time", "Per ABI. Cache hits are left out.", runs, build_times, format_duration
        ),
        _plot("Library size", "Per ABI, stripped and uncompressed.", runs, sizes, format_size),
        _plot("Run time", "From its start to publication.", runs, run_times, format_duration),
        _plot("AAR size", "As it is downloaded.", runs, aar_sizes, format_size),
    ]


def _plot(
    title: str,
    note: str,
    runs: Sequence[Run],
    measured: Sequence[Mapping[str, float]],  # for each run, a value by series
    show: Callable[[float], str],
) -> Plot:
    highest = max((value for values in measured for value in values.values()), default=0) or 1
    # No finer than the labels are, and in whole minutes where they show those.
    unit = 1 if show is format_size else 60 if highest > 120 else 0.1
    step = unit * _round_up(max(1, highest / 4 / unit))
    top = step * math.ceil(highest / step)
    xs = [round(100 * (index + 0.5) / len(runs), 2) for index in range(len(runs))]
    series: dict[str, list[Point]] = {}
    for x, run, values in zip(xs, runs, measured, strict=True):
        for name, value in values.items():
            y = round(100 - 100 * value / top, 2)
            series.setdefault(name, []).append(Point(x, y, show(value), run))
    levels = [
        (round(100 - 100 * n * step / top, 2), show(n * step).replace("min 0 s", "min"))
        for n in range(round(top / step) + 1)
    ]
    commits = [(x, run.commit[:7]) for x, run in zip(xs, runs, strict=True)]
    return Plot(title, note, series, levels, commits[::-1][:: math.ceil(len(runs) / _LABELS) or 1])


def _round_up(least: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
