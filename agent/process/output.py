"""One attempt's log file: masked, capped, searched for errors, and written as output arrives."""

import re
import threading
import time
from bisect import bisect_left
from pathlib import Path

from agent.errors import AgentError, explain
from agent.process.diagnostics import INDENT, OURS
from agent.process.finder import Finder, Mark, text_of
from agent.process.marks import Failure, add_marks, set_failure
from agent.redact import StreamMask

_TAIL_BYTES = 4 * 1024 * 1024
_RESCUED_BYTES = 256 * 1024
_PROGRESS = re.compile(rb"^\[ *(\d{1,7})(?:/(\d{1,7})|%)\] ", re.MULTILINE)  # Ninja's, or make's


class BuildLog:
    """Past the cap, the newest output waits in memory and is appended on closing, after the
    errors among what was dropped.

    So the file only ever grows, and whoever follows it needs nothing but an offset. Writing
    blocks, and may happen on any thread. Offsets in here count all output, dropped or not.
    """

    def __init__(self, path: Path, cap: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.progress: tuple[int, int] | None = None
        self.last_output = time.monotonic()
        self.failure: OSError | None = None  # why the log is incomplete; a full disk, mostly
        add_marks(path, ())
        set_failure(path, None)
        self._file = path.open("ab", buffering=0)
        self._lock = threading.Lock()
        self._mask = StreamMask()
        self._end = self._file.tell()
        self._tail_size = min(cap // 2, _TAIL_BYTES)
        self._head_size = max(self._end, cap - self._tail_size)
        self._tail = bytearray()
        self._finder = Finder(self._end)
        self._marks: list[Mark] = []  # of the newest command
        self._cause: Failure | None = None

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

    def begin(self, command: str) -> None:
        """What follows is the output of that command."""
        self.note(f"$ {command}")
        with self._lock:
            self._finder, self._marks = Finder(self._end), []

    def flush(self) -> None:
        """A command has ended, so an ending that looked like the start of a secret is none."""
        with self._lock:
            if not self._file.closed:
                self._keep(self._mask.flush())
                self._found(self._finder.finish())

    def excerpt(self) -> str:
        """The newest command's output; of a long one, the start, the errors and the end. Blocks."""
        with self._lock:
            return b"\n".join(self._finder.lines().values()).decode(errors="replace")

    def conclude(self, error: AgentError | OSError) -> None:
        """Say why the work has failed, and have the log open at the line that the error quotes."""
        self.flush()
        quoted, said = getattr(error, "line", ""), explain(error).split("\n")
        with self._lock:
            lines = self._finder.lines() if quoted else {}
            offset = next((at for at, line in lines.items() if text_of(line) == quoted), None)
            if offset is None:
                offset = min(self._marks).offset if self._marks else self._end
            self._cause = Failure(said[0], offset)
        for line in said:
            if line and not line.startswith(INDENT):
                self.note(OURS + line)
        if isinstance(error, AgentError):
            error.is_logged = True

    def close(self) -> None:
        self.flush()
        with self._lock:
            if self._file.closed:
                return
            moved = self._append_ending()
            late = (mark for mark in self._marks if mark.offset >= self._head_size)
            self._store([Mark(kind, moved[at]) for kind, at in late if at in moved])
            if cause := self._cause:
                offset = moved.get(cause.offset, min(cause.offset, self._head_size))
                try:
                    set_failure(self.path, Failure(cause.reason, offset))
                except OSError as error:
                    self.failure = error
            self._file.close()

    def _keep(self, data: bytes) -> None:
        room = max(0, self._head_size - self._end)
        self._end += len(data)
        self._append(data[:room])
        self._tail += data[room:]
        del self._tail[: -self._tail_size]
        self._found(self._finder.feed(data))

    def _found(self, marks: list[Mark]) -> None:
        self._marks += marks
        self._store([mark for mark in marks if mark.offset < self._head_size])

    def _append_ending(self) -> dict[int, int]:
        """Write what has waited. Returns where in the file the errors in it have come to lie."""
        errors = [self._cause.offset] if self._cause else []
        errors += [mark.offset for mark in sorted(self._marks)]
        start, moved = self._end - len(self._tail), {}
        if start > self._head_size:
            room = min(self._tail_size // 2, _RESCUED_BYTES)
            if rescued := self._lines_around(errors, start + room, room):
                start += room
            omitted = f"\n[{start - self._head_size} bytes omitted: see limits.log_size]\n"
            self._append(omitted.encode() + (b"[Their errors:]\n" if rescued else b""))
            for offset, line in sorted(rescued.items()):
                moved[offset] = self._file.tell()
                self._append(line + b"\n")
            self._append(b"[The end:]\n" if rescued else b"")
        moved |= {at: self._file.tell() + at - start for at in errors if at >= start}
        self._append(bytes(self._tail[len(self._tail) - (self._end - start) :]))
        return moved

    def _lines_around(self, errors: list[int], end: int, room: int) -> dict[int, bytes]:
        """From between the head and `end`. The earlier of `errors` are served first."""
        kept = self._finder.lines().items()
        lines = {at: line for at, line in kept if at < end and at + len(line) > self._head_size}
        offsets, chosen = list(lines), dict[int, bytes]()
        for index in (bisect_left(offsets, error) for error in errors if error in lines):
            for at in (*offsets[index : index + 7], *offsets[max(0, index - 2) : index]):
                if at not in chosen and (len(lines[at]) < room or not chosen):
                    chosen[at] = lines[at][: room - 1]
                    room -= len(chosen[at]) + 1
        return chosen

    def _store(self, marks: list[Mark]) -> None:
        try:
            if marks:
                add_marks(self.path, marks)
        except OSError as error:
            self.failure = error

    def _append(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            self.failure = error
