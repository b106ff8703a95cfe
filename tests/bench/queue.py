"""A paused daemon with 20 four-ABI variants and a webhook is given 500 branches, 125 at a time.
Each request is then made 11 times, and the slowest median counts. So does the slowest answer
while the runs are being queued.
"""

import subprocess
import time
from functools import partial

from agent.model import ABIS
from tests.bench.measuring import Row, medians, scratch
from tests.support.machine import wait_for
from tests.support.project import Project
from tests.support.receiver import SECRET, Receiver

_VARIANTS, _BATCH = 20, 125
_PATHS = ("/healthz", "/api/runs", "/api/runs/5000", "/api/status", "/metrics", "/")


def measure():
    with scratch() as root, Receiver() as receiver:
        webhook = f'kind = "webhook"\nurl = "{receiver.url}"\nsecret = "{SECRET}"'
        project = Project(root, ABIS, project=f'branches = ["b*"]\n[[project.notify]]\n{webhook}')
        for number in range(1, _VARIANTS):
            project.settings(f"v{number}", build_abis=ABIS)
        with project.daemon() as daemon:
            daemon.request("/api/pause", {})
            waits = []
            batches = [_queue(project, daemon, n * _BATCH, waits) for n in range(4)]
            answers = {path: medians(11, partial(_timed, daemon, path))[0] for path in _PATHS}
    return [
        Row("The slowest request, with 10,000 runs queued", "s", max(answers.values()), target=0.2),
        Row("The slowest listing while they are queued", "s", max(waits), target=0.2),
        Row("Queueing the last 2,500", "s", batches[-1], "the first 2,500", batches[0], 1.5),
    ]


def _queue(project, daemon, first, waits):
    head, start = project.git("rev-parse", "HEAD"), time.perf_counter()
    refs = "".join(f"create refs/heads/b{n} {head}\n" for n in range(first, first + _BATCH))
    update = ["git", "-C", project.source, "update-ref", "--stdin"]
    subprocess.run(update, input=refs, text=True, check=True)

    def is_done():
        waits.append(_timed(daemon, "/api/runs"))
        newest = daemon.request("/api/runs?limit=1")
        return newest and newest[0]["id"] == (first + _BATCH) * _VARIANTS

    wait_for(is_done)
    return time.perf_counter() - start


def _timed(daemon, path):
    start = time.perf_counter()
    daemon.read(path)
    return time.perf_counter() - start
