"""What each run added to the size, and which of those steps stand out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

from agent.model import Run

AAR = "AAR"
_MOST_MARKED, _SMALLEST_MARKED = 5, 1000


@dataclass(frozen=True)
class Growth:
    run: Run
    sizes: dict[str, int]  # of the AAR, and of each ABI's libraries
    steps: dict[str, int]  # from the run before, for what both have
    stands_out: bool = False

    @property
    def largest_step(self) -> int:
        return max(map(abs, self.steps.values()), default=0)


def growth_of(runs: Sequence[Run]) -> list[Growth]:
    """Oldest first. A step stands out if it is three times the usual one."""
    sizes = [
        ({AAR: run.artifact.size} if run.artifact else {})
        | {abi: sum(libraries.values()) for abi, libraries in run.library_sizes.items()}
        for run in runs
    ]
    found = [
        Growth(run, own, {name: own[name] - before[name] for name in own if name in before})
        for run, (before, own) in zip(runs, pairwise([{}, *sizes]), strict=True)
    ]
    steps = sorted((each.largest_step for each in found[1:]), reverse=True)
    usual = median(steps[1:] or [0])
    least = max(_SMALLEST_MARKED, 3 * usual, *steps[_MOST_MARKED - 1 : _MOST_MARKED])
    return [replace(each, stands_out=each.largest_step >= least) for each in found]
