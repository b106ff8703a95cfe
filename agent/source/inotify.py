"""Linux's file events: one descriptor for the whole daemon, and folder trees on top of it."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from inotify_simple import Event, INotify, flags, parse_events

from agent.tasks import uninterrupted

Listener = Callable[[Event], None]

_MASK = (
    (flags.CREATE | flags.MODIFY | flags.ATTRIB | flags.DELETE)
    | (flags.MOVED_FROM | flags.MOVED_TO | flags.MOVE_SELF)
    | (flags.ONLYDIR | flags.EXCL_UNLINK)
)
_READ_BYTES = 32 * 1024  # about a thousand events, so that a flood does not hold up the loop


class Inotify:
    """A user has only 128 descriptors by default. Listeners are called on the event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._file: INotify | None = None
        self._listeners: dict[int, frozenset[Listener]] = {}  # by the kernel's number of a watch
        self._lock = threading.Lock()  # the loop never takes it

    def add(self, folder: str, listener: Listener) -> int:
        """All who watch the same folder get the same number. Blocks."""
        with self._lock:
            if self._file is None:  # only now, so that a refusal is reported and tried again
                self._file = INotify(nonblocking=True)
                self._loop.call_soon_threadsafe(self._loop.add_reader, self._file, self._read)
            number: int = self._file.add_watch(folder, _MASK)
            self._listeners[number] = self._listeners.get(number, frozenset()) | {listener}
        return number

    def remove(self, number: int, listener: Listener) -> None:
        """Blocks."""
        with self._lock:
            if others := self._listeners.get(number, frozenset()) - {listener}:
                self._listeners[number] = others
            elif self._listeners.pop(number, None) and self._file:
                with suppress(OSError):  # the folder has just been deleted
                    self._file.rm_watch(number)

    def close(self) -> None:
        if self._file:
            self._loop.remove_reader(self._file)
            self._file.close()

    def _read(self) -> None:
        assert self._file
        for event in parse_events(os.read(self._file.fileno(), _READ_BYTES)):
            if event.mask & flags.Q_OVERFLOW:
                listeners = frozenset[Listener]().union(*self._listeners.copy().values())
            elif event.mask & flags.IGNORED:  # the kernel has ended this watch
                listeners = self._listeners.pop(event.wd, frozenset())
            else:
                listeners = self._listeners.get(event.wd, frozenset())
            for listener in listeners:
                listener(event)


class WatchedFolder:
    """A folder, perhaps with all below it. The paths of folders end with a slash.

    The kernel watches single folders. Events mark those that have come or gone, and the owner
    then calls `update`.
    """

    def __init__(
        self, inotify: Inotify, root: str, recursive: bool, report: Callable[[str, int], None]
    ) -> None:
        """`report` gets the path and the flags of each event."""
        self._inotify = inotify
        self._root = root
        self._recursive = recursive
        self._report = report
        self._paths: dict[int, str] = {}  # by the number of the watch
        self._come = {root}
        self._gone: set[str] = set()
        self._stopping = False

    @property
    def is_watched(self) -> bool:
        return self._root in self._paths.values()

    @property
    def needs_update(self) -> bool:
        return bool(self._come or self._gone)

    def start_over(self) -> None:
        self._come, self._gone = {self._root}, {self._root}

    async def update(self) -> None:
        """Watch the folders that have come. After an `OSError`, nothing is watched."""
        come, gone, self._come, self._gone = self._come, self._gone, set(), set()
        work = asyncio.ensure_future(asyncio.to_thread(self._update, come, tuple(gone)))
        try:
            await asyncio.wait([work])
        finally:
            self._stopping = not work.done()  # a large tree takes seconds
            await uninterrupted(work)

    def close(self) -> None:
        """Blocks."""
        self._remove(set(self._paths.copy()))

    def _on_event(self, event: Event) -> None:
        folder = self._paths.get(event.wd, self._root)
        if event.mask & flags.IGNORED:
            self._paths.pop(event.wd, None)
        if event.mask & (flags.Q_OVERFLOW | flags.IGNORED | flags.MOVE_SELF):
            if folder == self._root:  # a folder made in its place may get the same inode
                self.start_over()
        elif event.mask & flags.ISDIR and event.name and self._recursive:
            if event.mask & flags.MOVED_FROM:
                self._gone.add(f"{folder}{event.name}/")
            elif not event.mask & flags.DELETE:  # new permissions may let us in, too
                self._come.add(f"{folder}{event.name}/")
        self._report(folder + event.name, event.mask)

    def _update(self, come: set[str], gone: tuple[str, ...]) -> None:
        stale = {number for number, path in self._paths.copy().items() if path.startswith(gone)}
        waiting, found = list(come), set()
        try:
            while waiting and not self._stopping:
                folder = waiting.pop()
                # git cannot read what we may not, so only the top is worth a complaint.
                refusals = () if folder == self._root else (PermissionError,)
                with suppress(FileNotFoundError, NotADirectoryError, *refusals):
                    number = self._inotify.add(folder, self._on_event)
                    self._paths[number] = folder
                    # Listing comes after watching, so that no new folder slips between the two.
                    if self._recursive and number not in found:
                        waiting += _subfolders(folder)
                    found.add(number)
        except OSError:
            self.close()  # a tree that is too large must not use up the watches of all others
            raise
        self._remove(stale - found)

    def _remove(self, numbers: set[int]) -> None:
        for number in numbers:
            self._inotify.remove(number, self._on_event)
            self._paths.pop(number, None)


def _subfolders(folder: str) -> list[str]:
    with os.scandir(folder) as entries:
        return [f"{entry.path}/" for entry in entries if entry.is_dir(follow_symlinks=False)]
