"""The machine's build slots and its one budget of compiler jobs."""

import asyncio
import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from agent.schedule import policy
from agent.schedule.jobserver import Jobserver
from agent.schedule.machine import default_jobs
from agent.schedule.policy import Ticket


class Slots:
    def __init__(self, builds: int, jobs: int | None) -> None:
        self._waiting: dict[Ticket, asyncio.Event] = {}
        self._building: dict[Ticket, int] = {}  # with the jobs that each was given
        self._turns: dict[tuple[str, ...], int] = {}
        self._shares: dict[str, int] = {}  # the last, by checkout
        self._clock = itertools.count()
        self._pool: Jobserver | None = None
        self._pooled: set[Ticket] = set()
        self.resize(builds, jobs)

    def resize(self, builds: int, jobs: int | None) -> None:
        self.builds = builds
        self.jobs = jobs or default_jobs()
        self._grant()

    @contextmanager
    def queue(self, ticket: Ticket) -> Iterator[asyncio.Event]:
        """Queue for a slot. The event is set once it is granted; leaving gives it back."""
        granted = self._waiting[ticket] = asyncio.Event()
        # Decide once the run's other ABIs have joined the line too.
        asyncio.get_running_loop().call_soon(self._grant)
        try:
            yield granted
        finally:
            self._waiting.pop(ticket, None)
            self._building.pop(ticket, None)
            self._grant()

    def _grant(self) -> None:
        while len(self._building) < self.builds and (
            ticket := policy.next_ticket(list(self._waiting), list(self._building), self._turns)
        ):
            self._building[ticket] = 0
            self._turns |= dict.fromkeys(policy.groups_of(ticket), next(self._clock))
            self._waiting.pop(ticket).set()
        self._balance()

    def claim_jobs(self, ticket: Ticket, oom_retries: int = 0) -> int:
        """The compiler jobs of a build that holds a slot, halved for each out-of-memory retry."""
        demand = len({other.checkout for other in (*self._waiting, *self._building)})
        jobs = policy.share(self.jobs, self.builds, demand, sum(self._building.values()))
        if oom_retries:  # the share may have grown since, as the other ABIs ended
            jobs = min(jobs, self._shares.get(ticket.checkout, jobs))
        self._shares[ticket.checkout] = jobs
        self._building[ticket] = max(1, jobs >> oom_retries)
        self._balance()
        return self._building[ticket]

    @contextmanager
    def pooled(self, ticket: Ticket) -> Iterator[str]:
        """Use the shared jobserver instead of a fixed share. Yields MAKEFLAGS for one Ninja.

        Leave by an exception if that Ninja may have been killed: it then took tokens with it,
        and later builds get a new, full pool.
        """
        pool = self._pool = self._pool or Jobserver()
        self._pooled.add(ticket)
        self._balance()
        intact = False
        try:
            yield pool.makeflags(self.jobs)
            intact = True
        finally:
            self._pooled.discard(ticket)
            if pool is self._pool and not (intact and self._pooled):
                pool.close()
                self._pool = None
                self._pooled.clear()
            self._balance()

    def _balance(self) -> None:
        if self._pool:  # each Ninja has one job of its own besides the pool
            used = sum(1 if t in self._pooled else jobs for t, jobs in self._building.items())
            self._pool.resize(max(0, self.jobs - used))
