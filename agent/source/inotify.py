"""Linux's file events, through one descriptor for the whole daemon."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress

from inotify_simple import Event, INotify, flags, parse_events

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
        self._lock = threading.Lock()  # for those who write; the loop only reads

    def add(self, folder: str, listener: Listener) -> int:
        """A folder keeps its number, however often it is added and wherever it is moved. Blocks."""
        with self._lock:
            if self._file is None:  # only now, so that a refusal is reported and tried again
                self._file = INotify(nonblocking=True)
                self._loop.call_soon_threadsafe(self._loop.add_reader, self._file, self._read)
            number: int = self._file.add_watch(folder, _MASK)
            self._listeners[number] = self._listeners.get(number, frozenset()) | {listener}
        return number

    def remove(self, number: int, listener: Listener) -> None:
        """Blocks."""
        assert self._file
        with self._lock:
            self._listeners[number] -= {listener}
            if not self._listeners[number]:
                del self._listeners[number]
                with suppress(OSError):  # a watch ends by itself when its folder is deleted
                    self._file.rm_watch(number)

    def close(self) -> None:
        if self._file:
            self._loop.remove_reader(self._file)
            self._file.close()

    def _read(self) -> None:
        assert self._file
        for event in parse_events(os.read(self._file.fileno(), _READ_BYTES)):
            listeners = self._listeners.get(event.wd, frozenset())
            if event.mask & flags.Q_OVERFLOW:  # anyone's events may have been dropped
                listeners = listeners.union(*self._listeners.copy().values())
            for listener in listeners:
                listener(event)
