"""What the benchmarks share: rows of the table, clocks, and readings from /proc."""

import json
import os
import re
import select
import statistics
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from tests.support.machine import processor_seconds, wait_for

SMOKE = bool(os.environ.get("BENCH_SMOKE"))
MIB = 1024 * 1024
PAUSE = 0.7  # seconds in which what ran last settles: a JVM goes on compiling itself


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: float
    against: str = ""
    peer: float | None = None
    target: float | None = None  # the most that the ratio may be; with no peer, that ours may be

    @property
    def figure(self):
        return self.ours if self.peer is None else self.ours / self.peer

    @property
    def missed(self):
        return self.target is not None and self.figure > self.target


def repeats(count):
    return 1 if SMOKE else count


def medians(count, *contenders, warm_up=True):
    """The median figure of each. They take turns, so that a busy machine slows all alike."""
    rounds = [[contender() for contender in contenders] for _ in range(warm_up + repeats(count))]
    return medians_of(rounds[warm_up:])


def medians_of(rounds):
    """The median of each column."""
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="aar-bench-") as folder:
        yield Path(folder)


@contextmanager
def stopwatch(folder):
    """A line of bash that notes the time, and a function that waits for the next such time.

    The line starts no process, and the wait takes no CPU from what is being measured.
    """
    path = folder / "stopwatch"
    os.mkfifo(path)
    with open(path, "r+b", buffering=0) as pipe:

        def read():
            assert select.select([pipe], [], [], 90)[0], "the script did not start"
            return float(pipe.readline().replace(b",", b"."))

        yield f"echo $EPOCHREALTIME > '{path}'", read


@contextmanager
def publications(project):
    """A function that waits for the daemon's next run to succeed, and returns when that was.

    It follows the log, since polling the API would give the daemon extra work.
    """
    with project.config.with_name("daemon.log").open() as log:

        def next_success():
            start = log.tell()
            while (line := log.readline()).endswith("\n"):
                entry, start = json.loads(line), log.tell()
                assert entry["level"] != "error", line
                if entry["event"] == "run succeeded":
                    return epoch(entry["timestamp"])
            log.seek(start)
            return None

        yield lambda: wait_for(next_success, timeout=600)


def epoch(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def family(pid):
    """A process and its descendants."""
    found = [pid]
    for member in found:
        with suppress(OSError):
            for listing in Path(f"/proc/{member}/task").glob("*/children"):
                found += map(int, listing.read_text().split())
    return found


def memory(pid, field="VmRSS"):
    """In MiB; 0 once it has ended. `VmHWM` is the peak, and `Pss` a fair share."""
    path = Path(f"/proc/{pid}", "smaps_rollup" if field == "Pss" else "status")
    with suppress(OSError):
        if match := re.search(rf"{field}:\s*(\d+)", path.read_text()):
            return int(match[1]) / 1024
    return 0


def family_memory(*pids):
    return sum(memory(member) for pid in pids for member in family(pid))


def family_cpu(pid):
    """The seconds that a process and its descendants have used, with those that have ended."""
    seconds = 0
    for member in family(pid):
        with suppress(OSError):
            seconds += processor_seconds(member)
    return seconds


def bytes_under(folder):
    """While the daemon may be removing files."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_size
    return total
