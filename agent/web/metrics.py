"""Prometheus metrics."""

import shutil
from functools import partial

import prometheus_client as prometheus
from aiohttp import web
from prometheus_client.exposition import choose_encoder

from agent.model import Event, State
from agent.runs.journal import UPDATED
from agent.store import outbox
from agent.web.control import CONTROL, Control

routes = web.RouteTableDef()
_BOUNDS = (1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600)
_VARIANT, _ABI = ("project", "variant"), ("project", "variant", "abi")


class Metrics:
    def __init__(self) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        counter = partial(prometheus.Counter, namespace="aar_agent", registry=registry)
        gauge = partial(prometheus.Gauge, namespace="aar_agent", registry=registry)
        histogram = partial(
            prometheus.Histogram, namespace="aar_agent", registry=registry, buckets=_BOUNDS
        )
        self._runs = counter("runs", "Runs that ended.", (*_VARIANT, "state"))
        self._retries = counter("retries", "Attempts that were tried again.", _ABI)
        self._hits = counter("cache_hits", "ABIs that came from the cache.", _ABI)
        self._misses = counter("cache_misses", "ABIs that had to be built.", _ABI)
        self._sizes = gauge("artifact_size_bytes", "The size of the newest AAR.", _VARIANT)
        self._run_seconds = histogram("run_duration_seconds", "Runs that succeeded.", _VARIANT)
        self._abi_seconds = histogram("abi_duration_seconds", "ABI builds that succeeded.", _ABI)
        self._open_runs = gauge("queue_runs", "Runs that have not ended.", ["state"])
        self._open_abis = gauge("queue_abis", "ABI builds that have not ended.", ["state"])
        self._outbox = gauge("outbox_deliveries", "Notifications that have not arrived.", ["state"])
        self._paused = gauge("paused", "1 while runs are queued but not started.")
        self._healthy = gauge("healthy", "1 while /healthz passes.")
        self._problems = gauge("problems", "Broken settings, sources and configuration.")
        self._disk_free = gauge("disk_free_bytes", "Free space on the state folder's disk.")
        self._disk_size = gauge("disk_size_bytes", "The size of the state folder's disk.")
        self._counted: set[int] = set()

    def on_event(self, event: Event) -> None:
        if (run := event.run) is None:
            return
        variant = (run.project, run.variant)
        if event.type == "abi.retrying":
            self._retries.labels(*variant, event.detail["abi"]).inc()
        # Only a run that was seen under way counts: publishing again ends it a second time.
        if not run.state.final:
            self._counted.add(run.id)
        elif event.type != UPDATED and run.id in self._counted:
            self._counted.remove(run.id)
            self._runs.labels(*variant, run.state).inc()
            if run.state is State.SUCCEEDED:
                self._run_seconds.labels(*variant).observe(run.seconds or 0)
            if run.artifact and not run.pull_request:
                self._sizes.labels(*variant).set(run.artifact.size)
            for abi, status in run.abis.items():
                self._hits.labels(*variant, abi).inc(status.cached)
                self._misses.labels(*variant, abi).inc(bool(status.attempts and not status.cached))
                if status.seconds is not None:
                    self._abi_seconds.labels(*variant, abi).observe(status.seconds)

    async def measure(self, control: Control) -> None:
        """Set the gauges that say how things stand now."""
        engine = control.engine
        for name, count in (await engine.database.call(outbox.counts)).items():
            self._outbox.labels(name).set(count)
        runs, disk = engine.dispatcher.runs, shutil.disk_usage(engine.state.root)
        abis = [status for run in runs for status in run.abis.values()]
        for state in (State.QUEUED, State.RUNNING):
            self._open_runs.labels(state).set(sum(run.state is state for run in runs))
            self._open_abis.labels(state).set(sum(abi.state is state for abi in abis))
        self._paused.set(engine.dispatcher.paused)
        self._healthy.set(not control.dead())
        self._problems.set(len(engine.problems))
        self._disk_free.set(disk.free)
        self._disk_size.set(disk.total)


METRICS = web.AppKey("metrics", Metrics)


@routes.get("/metrics")
async def scrape(request: web.Request) -> web.Response:
    metrics = request.app[METRICS]
    await metrics.measure(request.app[CONTROL])
    encode, kind = choose_encoder(request.headers.get("Accept", ""))
    return web.Response(body=encode(metrics.registry), headers={"Content-Type": kind})
