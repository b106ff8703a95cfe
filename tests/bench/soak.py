"""One daemon builds 1,000 commits, each giving a different library, and sends every event to a
webhook, with retention set so that it is full after about 100 runs. Resident memory, open
descriptors and the state folder's size are read after every tenth run, and flat means that the
median of the last quarter is within a tenth of that of the second. The folder includes SQLite's
4 MiB log, so its growth per run is given too; the mirror has to grow with the source's history.
"""

import os

from tests.bench.measuring import (
    MIB,
    SMOKE,
    Row,
    bytes_under,
    medians_of,
    memory,
    publications,
    scratch,
)
from tests.support.machine import wait_for, write
from tests.support.project import Project
from tests.support.receiver import Receiver

RUNS = 200 if SMOKE else 1000
_RETENTION = '[retention]\nruns = 50\nsnapshots = 5\ncache_size = "200KB"\n'
_NOTIFY = '[[project.notify]]\nkind = "webhook"\nurl = "{0.url}"\nsecret = "{0.secret}"\n'
# The first build compiles. The others only put their number into a copy of its library.
_HOOK = """\
if [ -e "$ROOT/libtiny.so" ]; then
  read -r number < number
  LC_ALL=C exec sed "s/run-0000/run-$number/" "$ROOT/libtiny.so" > "$AAR_OUT/libtiny.so"
fi
trap 'cp "$AAR_OUT/libtiny.so" "$ROOT"' EXIT
"""


def measure():
    samples = []
    with scratch() as root, Receiver() as receiver:
        files = {"tiny.c": 'const char name[] = "run-0000";\n', "number": ""}
        project = Project(root, files=files, top=_RETENTION, project=_NOTIFY.format(receiver))
        project.settings(build_params=["-Wl,-s"])  # stripping would take much of each run
        project.hook(_HOOK)
        with project.daemon() as daemon, publications(project) as published:
            published()
            pid = daemon.process.pid
            for number in range(1, RUNS + 1):
                write(project.source, {"number": f"{number:04}\n"})
                project.git("commit", "-qam", f"Change {number}")
                published()
                if number % 10 == 0:
                    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
                    samples.append((memory(pid), descriptors, bytes_under(project.state) / MIB))
            wait_for(lambda: len(receiver.events("run.succeeded")) > RUNS)
    quarter = len(samples) // 4
    late, early = medians_of(samples[-quarter:]), medians_of(samples[quarter : 2 * quarter])
    kinds = {"Memory": "MiB", "Open descriptors": "", "The state folder": "MiB"}
    against = f"runs {RUNS // 4} to {RUNS // 2}"
    rows = [
        Row(f"{kind} in the last quarter of {RUNS:,} runs", unit, ours, against, peer, 1.1)
        for (kind, unit), ours, peer in zip(kinds.items(), late, early, strict=True)
    ]
    return [*rows, Row("The state folder's growth per run", "KiB", _growth(samples, quarter))]


def _growth(samples, quarter):
    """Between the low points of the two quarters, since retention sweeps only now and then."""
    points = [(size * 1024, index * 10) for index, (_, _, size) in enumerate(samples)]
    (before, first), (after, last) = min(points[quarter : 2 * quarter]), min(points[-quarter:])
    return (after - before) / (last - first)
