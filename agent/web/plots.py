"""Trends over commits, laid out in percent so that a plot fits any width without script."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agent.model import Run
from agent.units import format_duration, format_size
from agent.web.growth import AAR, Growth

_LABELS = 4


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    value: str
    run: Run
    stands_out: bool


@dataclass(frozen=True)
class Plot:
    title: str
    note: str
    series: dict[str, list[Point]]
    levels: list[tuple[float, str]]  # the y axis
    commits: list[tuple[float, str]]  # the x axis


def plots_of(growth: Sequence[Growth]) -> list[Plot]:
    """Of runs that have succeeded, oldest first."""
    runs = [each.run for each in growth]
    builds = [{a: s.seconds for a, s in run.abis.items() if s.seconds is not None} for run in runs]
    libraries = [{k: size for k, size in each.sizes.items() if k != AAR} for each in growth]
    aars = [{k: size for k, size in each.sizes.items() if k == AAR} for each in growth]
    run_times = [{"run": run.seconds or 0} for run in runs]
    since = "Growth since the first run shown"
    return [
        _plot("Build time", "Per ABI. Cache hits are left out.", growth, builds),
        _plot("Library size", f"{since}; uncompressed.", growth, libraries, are_sizes=True),
        _plot("Run time", "From its start to publication.", growth, run_times),
        _plot("AAR size", f"{since}.", growth, aars, are_sizes=True),
    ]


def _plot(
    title: str,
    note: str,
    growth: Sequence[Growth],
    measured: Sequence[Mapping[str, float]],  # for each run, a value by series
    *,
    are_sizes: bool = False,
) -> Plot:
    """Each series of sizes starts from its own first value, or a step would vanish in the whole."""
    runs, show = [each.run for each in growth], format_size if are_sizes else format_duration
    first = {name: value for values in reversed(measured) for name, value in values.items()}
    base = first if are_sizes else dict.fromkeys(first, 0)
    heights = [0, *(value - base[name] for values in measured for name, value in values.items())]
    lowest, highest = min(heights), max(heights)
    # No finer than the labels are, and in whole minutes where they show those.
    unit = 100 if are_sizes else 60 if highest > 120 else 0.1
    step = unit * _round_up(max(1, (highest - lowest) / 4 / unit))
    bottom = math.floor(lowest / step)
    top = max(math.ceil(highest / step), bottom + 1)

    def y_of(height: float) -> float:
        return round(100 * (top - height / step) / (top - bottom), 2)

    def label(height: float) -> str:
        text = format_size(height, signed=bool(height)) if are_sizes else show(height)
        return text.replace("min 0 s", "min")

    xs = [round(100 * (index + 0.5) / len(runs), 2) for index in range(len(runs))]
    series: dict[str, list[Point]] = {}
    for x, each, values in zip(xs, growth, measured, strict=True):
        for name, value in values.items():
            text, moved = show(value), each.steps.get(name) if are_sizes else None
            text += f" ({format_size(moved, signed=True)})" if moved else ""
            marked = each.stands_out and bool(moved)
            point = Point(x, y_of(value - base[name]), text, each.run, marked)
            series.setdefault(name, []).append(point)
    levels = [(y_of(n * step), label(n * step)) for n in range(bottom, top + 1)]
    commits = [(x, run.commit[:7]) for x, run in zip(xs, runs, strict=True)]
    return Plot(title, note, series, levels, commits[::-1][:: math.ceil(len(runs) / _LABELS) or 1])


def _round_up(least: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
