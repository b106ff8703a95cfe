"""The daemon's life, from taking the state folder to leaving every run resumable."""

import asyncio
import gc
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from agent.cluster import require_sdk
from agent.config.root import Config
from agent.daemon import memory, systemd
from agent.daemon.services import Services
from agent.errors import ConfigError
from agent.logs import log
from agent.model import State
from agent.plan.configuration import load_config
from agent.runs.engine import Engine, Wiring
from agent.runs.housekeeping import Housekeeper
from agent.runs.tracker import Tracker
from agent.source import watch
from agent.source.watcher import Watcher, Watchers
from agent.tasks import all_of
from agent.web.server import serving

if TYPE_CHECKING:
    from agent.cluster.executor import ClusterExecutor

Loader = Callable[[Path], Config]
Greeter = Callable[["Daemon"], Awaitable[None]]


async def serve(path: Path, load: Loader = load_config, on_ready: Greeter | None = None) -> None:
    """Run until SIGTERM or SIGINT."""
    memory.use_one_heap()
    stop, hangup = asyncio.Event(), asyncio.Event()
    loop = asyncio.get_running_loop()
    for number, event in {signal.SIGTERM: stop, signal.SIGINT: stop, signal.SIGHUP: hangup}.items():
        loop.add_signal_handler(number, event.set)
    async with AsyncExitStack() as stack:
        text = _text_of(path)  # first, so that no edit during the start goes unnoticed
        config = load(path)
        engine = await stack.enter_async_context(Engine.open(config, "run", _wiring(config)))
        daemon = Daemon(engine, path.absolute(), text, load, hangup)
        await daemon.start(stack)
        if on_ready:
            await on_ready(daemon)
        systemd.notify("READY=1")
        log.info("ready", url=daemon.url, projects=", ".join(engine.sources))
        await stop.wait()
        systemd.notify("STOPPING=1")
        log.info("stopping; unfinished runs go on at the next start")


def _text_of(path: Path) -> bytes | None:
    return path.read_bytes() if os.access(path, os.R_OK) and path.is_file() else None


def _wiring(config: Config) -> Wiring:
    """Only with [cluster] is Temporal's SDK imported."""
    if not config.cluster:
        return Wiring(stays=True)
    require_sdk()
    from agent.cluster.executor import ClusterExecutor

    return Wiring(executor=ClusterExecutor, stays=True)


class Daemon:
    def __init__(
        self, engine: Engine, path: Path, text: bytes | None, load: Loader, hangup: asyncio.Event
    ) -> None:
        self.engine = engine
        self.url = ""
        self._path = path
        self._text = text  # of the configuration, as it was last read
        self._load = load
        self._hangup = hangup
        self._services = Services()
        self._watchers = Watchers()
        self._trackers: dict[str, Tracker] = {}
        engine.wake = self.wake

    async def start(self, stack: AsyncExitStack) -> None:
        engine = self.engine
        cluster = cast("ClusterExecutor", engine.executor) if engine.config.cluster else None
        if cluster:
            stack.callback(cluster.detach)
        unfinished = await engine.journal.unfinished()
        trackers = await self._new_trackers()
        server = serving(self, cluster.routes if cluster else None)
        self.url = await stack.enter_async_context(server)
        engine.serve_at(self.url)
        engine.dispatcher.resume(unfinished)
        stack.callback(self._watchers.inotify.close)
        stack.push_async_callback(self._services.stop)
        if cluster:
            cluster.begin(self.url)  # before the next await, when the resumed runs start
            self._services.start("cluster", cluster.serve)
        self._services.start("outbox", engine.outbox.run)
        self._services.start("folder check", self._watchers.recheck_for_ever)
        self._services.start("reloader", self._reload_on_change)
        self._services.start("housekeeper", Housekeeper(engine).run)
        self._services.start("memory trimmer", partial(memory.trim_after_runs, engine.journal))
        self._services.start("watchdog", lambda: systemd.feed_watchdog(self._status))
        self._follow(trackers)
        gc.freeze()  # a full collection of all that the imports made stalls the loop for 30 ms

    def wake(self, project: str) -> None:
        if tracker := self._trackers.get(project):
            tracker.wake()

    def dead(self) -> list[str]:
        """The parts that should be running and are not."""
        return self._services.dead() + ["scheduler"] * self.engine.dispatcher.stopped

    def _status(self) -> str:
        dispatcher = self.engine.dispatcher
        running = sum(run.state is State.RUNNING for run in dispatcher.runs)
        counts = f"{running} running, {len(dispatcher.runs) - running} queued"
        return f"paused; {counts}" if dispatcher.paused else counts

    async def _new_trackers(self) -> dict[str, Tracker]:
        engine = self.engine
        new = {name: Tracker(engine, name) for name in engine.sources if name not in self._trackers}
        engine.old_tags.keep_only(engine.sources)
        for tracker in (self._trackers | new).values():
            await tracker.note_tags()
        return new

    def _follow(self, new: dict[str, Tracker]) -> None:
        for tracker in self._trackers.values():
            tracker.wake()
        self._trackers |= new
        for name, tracker in new.items():
            self._services.start(f"watcher of {name}", partial(tracker.run, self._watchers))

    async def _drop_trackers(self) -> None:
        """Also that of a project with a new `source`: it may be waiting for the old one."""
        engine = self.engine
        urls = {name: source.origin.url for name, source in engine.sources.items()}
        for name in [name for name, each in self._trackers.items() if urls.get(name) != each.url]:
            del self._trackers[name]
            await self._services.stop(f"watcher of {name}")
            engine.problems = {k: v for k, v in engine.problems.items() if k[1:2] != (name,)}
        engine.dispatcher.start_what_can()

    async def _reload_on_change(self) -> None:
        def look() -> None:
            if _text_of(self._path) != self._text:
                self._hangup.set()

        async def reload_when_asked() -> None:
            while await self._hangup.wait():
                self._hangup.clear()
                self._text = _text_of(self._path)
                systemd.reloading()
                await self._reload()
                systemd.notify("READY=1")

        folders = (self._path.parent, self._path.resolve().parent)
        watcher = Watcher(lambda: watch.flat(folders), look)
        await all_of(watcher.run(self._watchers), reload_when_asked())

    async def _reload(self) -> None:
        engine, old = self.engine, self.engine.config
        try:
            new = await asyncio.to_thread(self._load, self._path)
        except ConfigError as error:
            engine.problems["config",] = f"{error}\nThe previous configuration stays in force."
            log.error("the configuration is invalid; keeping the previous one", error=error)
            return
        engine.problems.pop(("config",), None)
        fixed = {
            "state_dir": new.state_dir == old.state_dir,
            "server.listen": new.server.listen == old.server.listen,
            "cluster": new.cluster == old.cluster,
        }
        if changed := ", ".join(key for key, same in fixed.items() if not same):
            engine.problems["config",] = f"Restart the daemon for the new {changed} to hold."
            log.warning(engine.problems["config",])
        server = new.server.model_copy(update={"listen": old.server.listen})
        kept = {"state_dir": old.state_dir, "cluster": old.cluster, "server": server}
        await engine.configure(new.model_copy(update=kept))
        await self._drop_trackers()
        self._follow(await self._new_trackers())
        log.info("configuration reloaded")
