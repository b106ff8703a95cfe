"""The queue's decisions, as pure functions."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from agent.model import pull_request_of

# Runs of one variant share its checkouts, so more than a few at once would only wait.
RUNS_PER_VARIANT = 4
Lane = tuple[str, str, str]  # a project, a variant and a ref


@dataclass(frozen=True)
class Entry:
    """An unfinished run."""

    id: int
    project: str
    variant: str
    ref: str
    key: str  # what it builds: the commit and the settings
    running: bool = False
    protected: bool = False  # it replaced a running run, or is already publishing

    @property
    def lane(self) -> Lane:
        """Runs in one lane never run at the same time."""
        return self.project, self.variant, self.ref


def superseded_by(new: Entry, entries: Iterable[Entry]) -> list[Entry]:
    """The earlier runs of its branch and variant, except running ones that must finish.

    A tag's run gives way only when the tag has been moved, and its run finds that out itself.
    """
    if new.ref.startswith("refs/tags/"):
        return []
    return [
        old
        for old in entries
        if old.lane == new.lane and not (old.running and (old.protected or old.key == new.key))
    ]


def startable(
    waiting: Iterable[Entry], running: Iterable[Entry], can: Callable[[Entry], bool]
) -> Iterator[Entry]:
    """Of one variant's runs, the oldest of each lane with none running, up to `RUNS_PER_VARIANT`.

    Pull requests start only while no branch or tag runs, and never take the place of one.
    `waiting` is oldest first, and is read no further than is needed.
    """
    busy: set[Lane] = set()
    busy_behind: set[Lane] = set()
    for entry in running:
        (busy_behind if pull_request_of(entry.ref) else busy).add(entry.lane)
    behind: list[Entry] = []

    def branches_and_tags() -> Iterator[Entry]:
        for entry in waiting:
            if pull_request_of(entry.ref):
                behind.append(entry)
            else:
                yield entry

    yield from _fill(busy, branches_and_tags(), can)
    if not busy:
        yield from _fill(busy_behind, behind, can)


def _fill(
    busy: set[Lane], waiting: Iterable[Entry], can: Callable[[Entry], bool]
) -> Iterator[Entry]:
    for entry in waiting:
        if len(busy) >= RUNS_PER_VARIANT:
            return
        if entry.lane not in busy and can(entry):
            busy.add(entry.lane)
            yield entry


@dataclass(frozen=True, eq=False)
class Ticket:
    """An ABI build that wants a slot."""

    project: str
    variant: str
    run_id: int
    checkout: str  # no two builds use one at a time
    expected_seconds: float = 0
    is_pull_request: bool = False


def next_ticket(
    waiting: Sequence[Ticket], building: Sequence[Ticket], turns: Mapping[tuple[str, ...], int]
) -> Ticket | None:
    """Pull requests last. Fair by project, then by variant; then the oldest run, its slowest ABI.

    `turns` says when each project and each variant was last served.
    """
    taken = {ticket.checkout for ticket in building}
    load = Counter(group for ticket in building for group in groups_of(ticket))

    def priority(ticket: Ticket) -> list[float]:
        fairness = [n for g in groups_of(ticket) for n in (load[g], turns.get(g, -1))]
        return [ticket.is_pull_request, *fairness, ticket.run_id, -ticket.expected_seconds]

    return min((t for t in waiting if t.checkout not in taken), key=priority, default=None)


def groups_of(ticket: Ticket) -> tuple[tuple[str, ...], ...]:
    return (ticket.project,), (ticket.project, ticket.variant)


def share(jobs: int, builds: int, demand: int, in_use: int) -> int:
    """The compiler jobs of a build that starts while `demand` builds want to run, itself too.

    A build that started alone keeps all the jobs until it ends. So that it does not starve later
    ones for hours, each gets at least `jobs // builds`, even if that exceeds the budget.
    """
    return max(1, jobs // builds, min(jobs // min(builds, demand), jobs - in_use))
