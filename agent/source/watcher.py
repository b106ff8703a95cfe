"""Turns file events into wake-ups. Whoever is woken finds out what changed."""

import asyncio
import errno
import math
import time
from collections.abc import Callable
from functools import partial

from inotify_simple import Event, flags

from agent.logs import log
from agent.source.debounce import Debounce
from agent.source.inotify import Inotify
from agent.source.watch import Scope, Watch
from agent.tasks import uninterrupted

_RECHECK = 2  # seconds between looks at whether the watched folders are still the same ones
_RETRY = 60  # seconds between tries at a folder that cannot be watched
_QUIET_FILES = 0.05  # seconds without events, after which a save counts as complete
_QUIET_REFS = 0.005
_GIT_CHATTER = {"index", "COMMIT_EDITMSG", "ORIG_HEAD", "FETCH_HEAD"}
_FOLDERS_CHANGED = int(flags.ISDIR | flags.IGNORED | flags.MOVE_SELF | flags.Q_OVERFLOW)
_LIMITS = {  # the kernel's own words for these speak of disk space and open files
    errno.ENOSPC: "Too many folders are watched. Raise the sysctl fs.inotify.max_user_watches.",
    errno.EMFILE: "Too many programs watch files. Raise the sysctl fs.inotify.max_user_instances.",
}


class Watchers:
    """What the watchers of a daemon share."""

    def __init__(self) -> None:
        self.inotify = Inotify()
        self.running: set[Watcher] = set()

    async def recheck_for_ever(self) -> None:
        """Notice what sends no event: a mount, a moved parent, a folder that was missing.

        It is one `stat` for each path. Planning anew, or a thread's turn for each watcher, would
        cost more than all else that an idle daemon does.
        """
        while True:
            await asyncio.sleep(_RECHECK)
            for watcher in await asyncio.to_thread(_outdated_among, list(self.running)):
                watcher.replan()


class Watcher:
    """Wakes its owner when something changes in the folders that `planner` names."""

    def __init__(self, planner: Callable[[], set[Watch]], wake: Callable[[], None]) -> None:
        """`planner` runs in a thread."""
        self.planned: set[Watch] = set()
        self._planner = planner
        self._wake = wake
        self._files = Debounce(_QUIET_FILES, wake)
        self._refs = Debounce(_QUIET_REFS, wake)
        self._listeners = {scope: partial(self._on_event, scope) for scope in Scope}
        self._held: set[tuple[int, Scope]] = set()  # with the kernel's number of each watch
        self._refused: dict[str, str] = {}  # the cause, by folder
        self._due = asyncio.Event()
        self._next_walk = math.inf  # when to walk the folders again, even for the same plan
        self._is_committing = False

    def replan(self) -> None:
        self._due.set()

    def is_outdated(self) -> bool:
        """Blocks."""
        return time.monotonic() > self._next_walk or any(w.is_outdated() for w in self.planned)

    async def run(self, watchers: Watchers) -> None:
        watchers.running.add(self)
        try:
            while True:
                self._due.clear()
                planned = await asyncio.to_thread(self._planner)
                if planned != self.planned or time.monotonic() > self._next_walk:
                    await self._follow(planned, watchers.inotify)
                await self._due.wait()
        finally:
            watchers.running.discard(self)
            self.planned = set()
            await uninterrupted(asyncio.to_thread(self._keep_only, set(), watchers.inotify))
            self._files.cancel()
            self._refs.cancel()

    async def _follow(self, planned: set[Watch], inotify: Inotify) -> None:
        self.planned, self._next_walk = planned, math.inf
        self.replan()  # the plan may go out of date before its watches are in place
        began = time.monotonic()
        refused = await uninterrupted(asyncio.to_thread(self._watch_all, inotify))
        for folder, cause in refused.items() - self._refused.items():
            log.warning("cannot watch a folder; looking once a minute", folder=folder, cause=cause)
        self._refused = refused
        if refused:
            self._next_walk = min(self._next_walk, began + _RETRY)
        self._files.touch()  # something may have changed before its folder was watched
        # A build in a large tree makes folders all the time, and walking it must not take a core.
        await asyncio.sleep(2 * (time.monotonic() - began))

    def _watch_all(self, inotify: Inotify) -> dict[str, str]:
        """Walk the planned folders anew, and return those that cannot be watched. Blocks."""
        wanted: set[tuple[int, Scope]] = set()
        refused = {}
        for watch in sorted(self.planned, key=lambda watch: watch.scope.value):
            try:
                wanted |= self._watch(watch, inotify)
            except OSError as error:
                refused[watch.path] = _LIMITS.get(error.errno or 0, f"{error.strerror}.")
                self._keep_only(wanted, inotify)  # or one large tree would starve all others
        self._keep_only(wanted, inotify)
        return refused

    def _watch(self, watch: Watch, inotify: Inotify) -> set[tuple[int, Scope]]:
        added = set()
        for folder in watch.folders():
            try:
                entry = inotify.add(folder, self._listeners[watch.scope]), watch.scope
            except (FileNotFoundError, NotADirectoryError):
                continue
            except PermissionError:
                if folder == watch.path:  # further down, git passes over it too
                    raise
                continue
            added.add(entry)
            self._held.add(entry)
        return added

    def _keep_only(self, wanted: set[tuple[int, Scope]], inotify: Inotify) -> None:
        for number, scope in self._held - wanted:
            inotify.remove(number, self._listeners[scope])
        self._held &= wanted

    def _on_event(self, scope: Scope, event: Event) -> None:
        if event.mask & _FOLDERS_CHANGED:
            self._next_walk = -math.inf
            self.replan()
        if scope in (Scope.GIT, Scope.REFS) and event.name.endswith(".lock"):
            return
        if scope is Scope.GIT and event.name in _GIT_CHATTER:
            self._is_committing = event.name == "COMMIT_EDITMSG"
        elif scope is not Scope.REFS:
            self._files.touch()
        elif self._is_committing:  # `git commit` moves one ref, so there is nothing to wait for
            self._is_committing = False
            self._wake()
        else:  # a fetch, a push or a rename changes several, which must be judged together
            self._refs.touch()


def _outdated_among(watchers: list[Watcher]) -> list[Watcher]:
    return [watcher for watcher in watchers if watcher.is_outdated()]
