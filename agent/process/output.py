"""One attempt's log file: masked, capped, and written as the output arrives."""

import re
import threading
import time
from pathlib import Path

from agent.redact import StreamMask

_TAIL_BYTES = 4 * 1024 * 1024
_EXCERPT_BYTES = 1024 * 1024
_PROGRESS = re.compile(rb"^\[ *(\d{1,7})(?:/(\d{1,7})|%)\] ", re.MULTILINE)  # Ninja's, or make's


class BuildLog:
    """Past the cap, the newest output waits in memory and is appended on closing.

    So the file only ever grows, and whoever follows it needs nothing but an offset. Writing
    blocks, and may happen on any thread.
    """

    def __init__(self, path: Path, cap: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.progress: tuple[int, int] | None = None
        self.last_output = time.monotonic()
        self.failure: OSError | None = None  # why the log is incomplete; a full disk, mostly
        self._file = path.open("ab", buffering=0)
        self._lock = threading.Lock()
        self._mask = StreamMask()
        self._tail_size = min(cap // 2, _TAIL_BYTES)
        self._room = max(0, cap - self._tail_size - self._file.tell())
        self._tail = bytearray()
        self._omitted = 0

    def write(self, chunk: bytes) -> None:
        self.last_output = time.monotonic()
        if counts := _PROGRESS.findall(chunk[-1024:]):
            self.progress = int(counts[-1][0]), int(counts[-1][1] or 100)
        with self._lock:
            if not self._file.closed:
                self._keep(self._mask.feed(chunk))

    def note(self, line: str) -> None:
        """Add a line of our own."""
        self.write(f"{line}\n".encode(errors="replace"))

    def flush(self) -> None:
        """A command has ended, so an ending that looked like the start of a secret is none."""
        with self._lock:
            if not self._file.closed:
                self._keep(self._mask.flush())

    @property
    def size(self) -> int:
        return self._file.tell()

    def excerpt(self, start: int) -> str:
        """The output from offset `start` on, or only its head and tail if it is long. Blocks."""
        with self._lock, self.path.open("rb") as file:
            file.seek(start)
            head = file.read(_EXCERPT_BYTES)
            file.seek(max(file.tell(), self.size - _EXCERPT_BYTES))
            return (head + file.read() + self._tail[-_EXCERPT_BYTES:]).decode(errors="replace")

    def close(self) -> None:
        with self._lock:
            if self._file.closed:
                return
            self._keep(self._mask.flush())
            if self._omitted:
                self._append(f"\n[{self._omitted} bytes omitted: see limits.log_size]\n".encode())
            self._append(bytes(self._tail))
            self._file.close()

    def _keep(self, data: bytes) -> None:
        head, rest = data[: self._room], data[self._room :]
        self._room -= len(head)
        self._append(head)
        self._tail += rest
        if (excess := len(self._tail) - self._tail_size) > 0:
            self._omitted += excess
            del self._tail[:excess]

    def _append(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self.failure = error
