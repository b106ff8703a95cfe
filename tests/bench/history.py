"""Two state folders hold 100 and 100,000 copies of the record of a real four-ABI run, with
retention set to keep them all. Start-up is the time from starting the process to its first
answer to `GET /api/runs`, after a clean stop and after `kill -9`. Listing is that request, for
a page of the newest runs, on a daemon that is up.
"""

import signal
import sqlite3
import time
from contextlib import closing
from functools import partial

from agent.model import ABIS
from agent.store import runs
from tests.bench.measuring import Row, medians, scratch
from tests.support.project import Daemon, Project

_STOPS = {"Start-up": signal.SIGTERM, "Restart after `kill -9`": signal.SIGKILL}


def measure():
    with scratch() as root:
        projects = [_with_history(root / str(count), count) for count in (100_000, 100)]
        figures = {
            work: medians(5, *(partial(_start_up, project, stop) for project in projects))
            for work, stop in _STOPS.items()
        }
        with projects[0].daemon() as large, projects[1].daemon() as small:
            figures["Listing"] = medians(31, partial(_listing, large), partial(_listing, small))
            assert len(large.runs()) == len(small.runs())
    return [
        Row(f"{work} with 100,000 stored runs", "s", ours, "the same with 100", peer, 2)
        for work, (ours, peer) in figures.items()
    ]


def _with_history(root, count):
    project = Project(root, ABIS, top="[retention]\nruns = 1_000_000\n")
    (run,) = project.build()
    with closing(sqlite3.connect(project.state / "agent.db")) as db, db:
        for number in range(2, count + 1):
            runs.save(db, run | {"id": number})
    return project


def _start_up(project, stop):
    """It ends with `stop`, which is what the next round starts from."""
    start = time.perf_counter()
    daemon = Daemon(project.config, project.state)
    try:
        daemon.ready().runs()
        return time.perf_counter() - start
    finally:
        daemon.stop(stop)


def _listing(daemon):
    start = time.perf_counter()
    daemon.runs()
    return time.perf_counter() - start
