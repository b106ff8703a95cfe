"""Prometheus metrics. We count for ourselves, so that only a scrape loads the library."""

import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from aiohttp import web

from agent.model import Event, State
from agent.runs.journal import UPDATED
from agent.store import outbox
from agent.web.control import CONTROL, Control

if TYPE_CHECKING:
    from prometheus_client.core import Metric

routes = web.RouteTableDef()
Labels = tuple[str, ...]
_BOUNDS = (1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600, math.inf)
_VARIANT, _ABI = ("project", "variant"), ("project", "variant", "abi")


@dataclass
class _Durations:
    total: float = 0
    within: Counter[float] = field(default_factory=Counter)  # by upper bound

    def add(self, seconds: float) -> None:
        self.total += seconds
        self.within.update(bound for bound in _BOUNDS if seconds <= bound)


class Counters:
    """What has happened since the daemon started."""

    def __init__(self) -> None:
        self.runs: Counter[Labels] = Counter()
        self.retries: Counter[Labels] = Counter()
        self.hits: Counter[Labels] = Counter()
        self.misses: Counter[Labels] = Counter()
        self.sizes: dict[Labels, int] = {}
        self.run_seconds: dict[Labels, _Durations] = defaultdict(_Durations)
        self.abi_seconds: dict[Labels, _Durations] = defaultdict(_Durations)
        self._counted: set[int] = set()

    def on_event(self, event: Event) -> None:
        if (run := event.run) is None:
            return
        variant = (run.project, run.variant)
        if event.type == "abi.retrying":
            self.retries[*variant, event.detail["abi"]] += 1
        # Only a run that was seen under way counts: publishing again ends it a second time.
        if not run.state.final:
            self._counted.add(run.id)
        elif event.type != UPDATED and run.id in self._counted:
            self._counted.remove(run.id)
            self.runs[*variant, run.state] += 1
            if run.state is State.SUCCEEDED:
                self.run_seconds[variant].add(run.seconds or 0)
            if run.artifact:
                self.sizes[variant] = run.artifact.size
            for abi, status in run.abis.items():
                self.hits[*variant, abi] += status.cached
                self.misses[*variant, abi] += bool(status.attempts and not status.cached)
                if status.seconds is not None:
                    self.abi_seconds[*variant, abi].add(status.seconds)


COUNTERS = web.AppKey("counters", Counters)


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    from prometheus_client import ProcessCollector
    from prometheus_client.exposition import choose_encoder

    control = request.app[CONTROL]
    deliveries = await control.engine.database.call(outbox.counts)
    scrape = _Scrape(
        [
            *_present(control, deliveries),
            *_past(request.app[COUNTERS]),
            *ProcessCollector(registry=None).collect(),
        ]
    )
    encode, kind = choose_encoder(request.headers.get("Accept", ""))
    return web.Response(body=encode(scrape), headers={"Content-Type": kind})


@dataclass(frozen=True)
class _Scrape:
    families: list["Metric"]

    def collect(self) -> Iterable["Metric"]:
        return self.families


def _present(control: Control, deliveries: dict[str, int]) -> Iterator["Metric"]:
    engine = control.engine
    active, disk = engine.dispatcher.runs, shutil.disk_usage(engine.state.root)
    runs = Counter(run.state for run in active)
    abis = Counter(status.state for run in active for status in run.abis.values())
    for name, what, counts in (("queue_runs", "Runs", runs), ("queue_abis", "ABI builds", abis)):
        values: dict[Labels, int] = {(s,): counts[s] for s in State if not s.final}
        yield _family(name, f"{what} that have not ended.", ("state",), values)
    waiting: dict[Labels, int] = {(state,): count for state, count in deliveries.items()}
    yield _family("outbox_deliveries", "Notifications that have not arrived.", ("state",), waiting)
    for name, meaning, value in (
        ("paused", "1 while runs are queued but not started.", engine.dispatcher.paused),
        ("healthy", "1 while /healthz passes.", not control.dead()),
        ("problems", "Broken settings, sources and configuration.", len(engine.problems)),
        ("disk_free_bytes", "Free space on the state folder's disk.", disk.free),
        ("disk_size_bytes", "The size of the state folder's disk.", disk.total),
    ):
        yield _family(name, meaning, (), {(): value})


def _past(counters: Counters) -> Iterator["Metric"]:
    yield _family("runs_total", "Runs that ended.", (*_VARIANT, "state"), counters.runs)
    yield _family("retries_total", "Attempts that were tried again.", _ABI, counters.retries)
    yield _family("cache_hits_total", "ABIs that came from the cache.", _ABI, counters.hits)
    yield _family("cache_misses_total", "ABIs that had to be built.", _ABI, counters.misses)
    yield _family("artifact_size_bytes", "The size of the newest AAR.", _VARIANT, counters.sizes)
    yield _histogram("run_duration_seconds", "Runs that succeeded.", _VARIANT, counters.run_seconds)
    yield _histogram(
        "abi_duration_seconds", "ABI builds that succeeded.", _ABI, counters.abi_seconds
    )


def _family(name: str, meaning: str, labels: Labels, values: Mapping[Labels, int]) -> "Metric":
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"aar_agent_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def _histogram(
    name: str, meaning: str, labels: Labels, values: Mapping[Labels, _Durations]
) -> "Metric":
    from prometheus_client.core import HistogramMetricFamily

    family = HistogramMetricFamily(f"aar_agent_{name}", meaning, labels=labels)
    for key, seen in values.items():
        buckets = [
            (str(float(bound)).replace("inf", "+Inf"), seen.within[bound]) for bound in _BOUNDS
        ]
        family.add_metric(key, buckets, seen.total)
    return family
