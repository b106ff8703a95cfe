"""Turns file events into wake-ups. Whoever is woken finds out what changed."""

import asyncio
import errno
import re
from collections.abc import Callable
from functools import partial

from inotify_simple import flags

from agent.logs import log
from agent.source.inotify import Inotify, WatchedFolder
from agent.source.watch import Scope, Watch
from agent.tasks import uninterrupted

_GIT_CHATTER = re.compile(r"/\.git/(index|COMMIT_EDITMSG|(ORIG|FETCH)_HEAD|[^/]+\.lock)$")
_RECHECK = 2  # seconds between looks at whether the watched folders are still the same ones
_QUIET_FILES = 0.05  # seconds without events, after which a save counts as complete
_QUIET_REFS = 0.005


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
            plans = {watcher: watcher.planned for watcher in self.running}
            for watcher in await asyncio.to_thread(_with_outdated_plans, plans):
                watcher.replan()
            for watcher in self.running:
                watcher.retry()


class Watcher:
    """Wakes its owner when something changes in the folders that `planner` names."""

    def __init__(self, planner: Callable[[], set[Watch]], wake: Callable[[], None]) -> None:
        """`planner` runs in a thread."""
        self.planned: set[Watch] = set()
        self._planner = planner
        self._wake = wake
        self._files = _Debounce(_QUIET_FILES, wake)
        self._refs = _Debounce(_QUIET_REFS, wake)
        self._folders: dict[Watch, WatchedFolder] = {}
        self._due = asyncio.Event()
        self._complaints: set[str] = set()

    def replan(self) -> None:
        self._due.set()

    def retry(self) -> None:
        """Each try at a folder wakes the owner, which stands in for the events that are missed."""
        for folder in self._folders.values():
            if not folder.is_watched:
                folder.start_over()
                self.replan()

    async def run(self, watchers: Watchers) -> None:
        watchers.running.add(self)
        try:
            while True:
                self._due.clear()
                await self._follow(await asyncio.to_thread(self._planner), watchers.inotify)
                await self._due.wait()
        finally:
            watchers.running.discard(self)
            self.planned = set()
            await self._close(set(self._folders))
            self._files.cancel()
            self._refs.cancel()

    async def _follow(self, planned: set[Watch], inotify: Inotify) -> None:
        if planned != self.planned:
            self.planned = planned
            self.replan()  # the plan may go out of date before its watches are in place
            self._files.touch()
        await self._close(self._folders.keys() - planned)
        for watch in planned - self._folders.keys():
            if watch.inode and watch.scope is not Scope.PRESENCE:
                recursive, report = watch.scope is not Scope.FLAT, partial(self._on_event, watch)
                self._folders[watch] = WatchedFolder(inotify, watch.path, recursive, report)
        # Large trees come last, so that commits and settings do not wait for them.
        for watch in sorted(self._folders, key=lambda watch: watch.scope is Scope.TREE):
            if self._folders[watch].needs_update:
                await self._update(watch)

    async def _update(self, watch: Watch) -> None:
        try:
            await self._folders[watch].update()
        except OSError as error:
            is_full = error.errno == errno.ENOSPC
            cause = "fs.inotify.max_user_watches is too low" if is_full else str(error.strerror)
            if cause not in self._complaints:
                self._complaints.add(cause)
                message = f"cannot watch a folder; looking every {_RECHECK} s instead"
                log.warning(message, folder=watch.path, cause=cause)
        # Something may have changed before its folder was watched.
        (self._refs if watch.scope is Scope.REFS else self._files).touch()

    async def _close(self, watches: set[Watch]) -> None:
        if folders := [self._folders.pop(watch) for watch in watches]:
            await uninterrupted(asyncio.to_thread(_close_all, folders))

    def _on_event(self, watch: Watch, path: str, mask: int) -> None:
        if mask & (flags.ISDIR | flags.IGNORED | flags.MOVE_SELF | flags.Q_OVERFLOW):
            self.replan()
        if watch.scope is not Scope.REFS:
            if not _GIT_CHATTER.search(path):
                self._files.touch()
        elif not path.endswith(".lock"):
            # A commit ends by renaming its branch into place, so there is nothing to wait for.
            # A deletion may be half of a rename, and a tag one of many that are being fetched.
            is_commit = mask & flags.MOVED_TO and path.startswith(f"{watch.path}heads/")
            if is_commit and not self._refs.is_waiting:
                self._wake()
            else:
                self._refs.touch()


class _Debounce:
    """Wakes once a burst has been quiet for a while, or has lasted ten times that long."""

    def __init__(self, quiet: float, wake: Callable[[], None]) -> None:
        self._quiet = quiet
        self._wake = wake
        self._timer: asyncio.TimerHandle | None = None
        self._first = self._last = 0.0

    @property
    def is_waiting(self) -> bool:
        return self._timer is not None

    def touch(self) -> None:
        loop = asyncio.get_running_loop()
        self._last = loop.time()
        if not self._timer:
            self._first = self._last
            self._timer = loop.call_later(self._quiet, self._wake_if_due)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def _wake_if_due(self) -> None:
        loop = asyncio.get_running_loop()
        due = min(self._last + self._quiet, self._first + 10 * self._quiet)
        if loop.time() < due:
            self._timer = loop.call_at(due, self._wake_if_due)
        else:
            self._timer = None
            self._wake()


def _with_outdated_plans(plans: dict[Watcher, set[Watch]]) -> list[Watcher]:
    return [watcher for watcher, plan in plans.items() if any(w.is_outdated() for w in plan)]


def _close_all(folders: list[WatchedFolder]) -> None:
    for folder in folders:
        folder.close()
