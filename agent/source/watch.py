"""Turns file events into wake-ups. Whoever is woken finds out what changed."""

import asyncio
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import watchfiles

from agent.logs import log
from agent.source.git import common_dir_of
from agent.source.project import Source
from agent.tasks import uninterrupted

_GIT_CHATTER = re.compile(r"/\.git/(index|COMMIT_EDITMSG|(ORIG|FETCH)_HEAD|[^/]+\.lock)$")
_RECHECK = 2  # seconds between looks at whether the watched folders are still the same ones


@dataclass(frozen=True)
class Watch:
    folders: tuple[tuple[Path, int], ...]  # with their inodes: a watch dies with its folder
    recursive: bool
    step: int  # milliseconds of quiet before waking; a smaller one costs more idle CPU


def flat(folders: Iterable[Path]) -> Watch:
    """Files are watched through their folders, since a save may replace them."""
    return Watch(_existing(folders), recursive=False, step=50)


def plan(source: Source, also: Iterable[Path]) -> list[Watch]:
    """The least that must be watched: for commits, only the refs. Blocks."""
    shallow, watches = list(also), []
    deep: list[Path] = []
    if git_dir := source.origin.git_dir:
        common = common_dir_of(git_dir)
        shallow += [git_dir, common]  # HEAD and packed-refs
        watches.append(Watch(_existing([common / "refs", common / "reftable"]), True, step=5))
    if (folder := source.origin.folder) and source.origin.builds_saves:
        for path, whole in _around(folder, [*source.outputs, folder / ".git"]):
            (deep if whole else shallow).append(path)
    return [*watches, flat(shallow), Watch(_existing(deep), recursive=True, step=50)]


def _around(folder: Path, avoided: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    """Folders that cover a tree except `avoided`, each with whether to watch it recursively.

    Watching everything and filtering would still cost CPU for every event in those folders.
    """
    if folder in avoided:
        return
    whole = not any(path.is_relative_to(folder) for path in avoided)
    yield folder, whole
    with suppress(OSError):
        for child in () if whole else folder.iterdir():
            if child.is_dir() and not child.is_symlink():
                yield from _around(child, avoided)


def _existing(folders: Iterable[Path]) -> tuple[tuple[Path, int], ...]:
    found = set()
    for folder in folders:
        with suppress(OSError):
            found.add((folder, folder.stat().st_ino))
    return tuple(sorted(found))


async def keep_watching(planner: Callable[[], list[Watch]], wake: Callable[[], None]) -> None:
    """Run the planned watches for ever, restarting those that die or fall out of date."""
    loop = asyncio.get_running_loop()
    running: dict[Watch, _Watcher] = {}
    complaints: set[str] = set()
    try:
        while True:
            wanted = {watch for watch in await asyncio.to_thread(planner) if watch.folders}
            for watch, watcher in list(running.items()):
                if watch not in wanted or not watcher.is_alive():
                    await uninterrupted(asyncio.to_thread(running.pop(watch).stop))
                    wake()
                    if watcher.failure and watcher.failure not in complaints:
                        complaints.add(watcher.failure)
                        log.warning("a watcher died and restarts", cause=watcher.failure)
            for watch in wanted - running.keys():
                running[watch] = _Watcher(watch, lambda: loop.call_soon_threadsafe(wake))
            await asyncio.sleep(_RECHECK)
    finally:
        await uninterrupted(asyncio.gather(*(asyncio.to_thread(w.stop) for w in running.values())))


class _Watcher(threading.Thread):
    """A thread of its own: setting up a large tree takes seconds."""

    def __init__(self, watch: Watch, wake: Callable[[], object]) -> None:
        super().__init__(name="watcher", daemon=True)
        self.failure: str | None = None
        self._watch = watch
        self._wake = wake
        self._stopping = threading.Event()
        self.start()

    def run(self) -> None:
        batches = watchfiles.watch(
            *(folder for folder, _ in self._watch.folders),
            watch_filter=lambda _, path: not _GIT_CHATTER.search(path),
            recursive=self._watch.recursive,
            step=self._watch.step,
            debounce=self._watch.step * 10,
            rust_timeout=250,
            yield_on_timeout=True,
            stop_event=self._stopping,
            raise_interrupt=False,
        )
        roots = {str(folder) for folder, _ in self._watch.folders}
        busy = True  # so the first batch wakes: something may have changed during the set-up
        try:
            for changes in batches:
                # Once more after a burst: a file can appear in a new folder before its watch.
                if changes or busy:
                    self._wake()
                busy = bool(changes)
                if any(kind.name == "deleted" and path in roots for kind, path in changes):
                    return  # a folder made in its place may get the same inode
        except Exception as error:  # too many watches, or a name that is not UTF-8
            self.failure = repr(error)[:200]

    def stop(self) -> None:
        self._stopping.set()
        self.join()
