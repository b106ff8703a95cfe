"""Four one-slot workers against one, and what a build costs the daemon, the wire and Temporal.

The builds wait instead of compiling, since all the workers share this machine's cores.
"""

import json
import os
import re
import socket
import socketserver
import statistics
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path

from agent.model import ABIS, seconds_between
from tests.cluster.fleet import TOKEN, Fleet, Temporal
from tests.support.machine import wait_for

ROUNDS = 3
WAIT = 10  # seconds per ABI
LARGE = 100_000_000  # bytes


@contextmanager
def _metered(port):
    """A relay to the daemon. Yields its URL, and the sizes of what went up and down."""
    sizes = {"up": [], "down": []}

    def copy(source, target, way):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                sizes[way].append(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as daemon:
                for end in (daemon, self.request):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                down = threading.Thread(target=copy, args=(daemon, self.request, "down"))
                down.start()
                copy(self.request, daemon, "up")
                down.join()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}", sizes
        server.shutdown()


def _cpu_seconds(process):
    """With the children that it has waited for, such as git."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def _run(project, daemon):
    """Build a new commit. Asks seldom, since asking costs the daemon time too."""
    commit = project.commit()
    while not (runs := daemon.runs(commit=commit)) or not runs[0]["finished_at"]:
        time.sleep(1)
    assert runs[0]["state"] == "succeeded", runs[0]
    return daemon.request(f"/api/runs/{runs[0]['id']}")


def _seconds(run):
    return seconds_between(run["started_at"], run["finished_at"])


def _four_abis(root, temporal, workers):
    root.mkdir()
    with Fleet(root, temporal.address) as fleet:
        project = fleet.project(abis=ABIS)
        fleet.workers(*"abcd"[:workers])
        with project.daemon() as daemon:
            daemon.wait()
            project.hook(f"sleep {WAIT}")
            return statistics.median(_seconds(_run(project, daemon)) for _ in range(ROUNDS))


def _cpu_per_log_piece(project, daemon, worker, pieces=500):
    """Sends a held build's log the way its worker does, only without the pauses."""
    project.hook("gate go")
    before, commit = len(project.builds), project.commit()
    wait_for(lambda: len(project.builds) > before)
    job = re.findall('"job": "(.*?)"', worker.log)[-1]
    line, samples = b"[1/2] Building CXX object a_file_with_a_long_name.cc.o\n" * 4, []
    with closing(HTTPConnection(daemon.url.removeprefix("http://"))) as connection:
        for number in range(ROUNDS * pieces + 1):
            if number % pieces == 0:
                samples.append(_cpu_seconds(daemon.process))
            query = f"worker=a&stream=bench&started=true&offset={number * len(line)}"
            path = f"/worker/jobs/{job}/progress?{query}"
            connection.request("POST", path, line, {"Authorization": f"Bearer {TOKEN}"})
            assert json.load(connection.getresponse()) == {"stop": False}
    project.release("go")
    daemon.wait(commit=commit)
    return statistics.median(after - before for before, after in pairwise(samples)) / pieces


def _one_abi(root, temporal):
    """Whole runs of one ABI: an instant build, and one with a large result."""
    root.mkdir()
    hooks = {
        "instant": "",
        "large": f'mkdir "$AAR_OUT/headers"; head -c {LARGE} /dev/urandom > "$AAR_OUT/headers/x.h"',
    }
    with Fleet(root, temporal.address) as fleet:
        project = fleet.project()
        with project.daemon() as daemon, _metered(int(daemon.url.split(":")[2])) as (url, sizes):
            worker = fleet.start_worker("a", "--daemon", url)
            daemon.wait()

            def counters():
                wire = {f"bytes_{way}": sum(counts) for way, counts in sizes.items()}
                return wire | {"daemon_cpu_seconds": _cpu_seconds(daemon.process)}

            def sample():
                before, run = counters(), _run(project, daemon)
                used = {key: value - before[key] for key, value in counters().items()}
                return used | {"seconds": _seconds(run)}

            figures = {}
            for kind, hook in hooks.items():
                project.hook(hook)
                samples = [sample() for _ in range(ROUNDS)]
                for key in samples[0]:
                    figures[f"{kind}_{key}"] = statistics.median(s[key] for s in samples)
            figures["log_piece_cpu_ms"] = 1000 * _cpu_per_log_piece(project, daemon, worker)
            for name, process in {"worker": worker.process, "daemon": daemon.process}.items():
                pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
                figures[f"{name}_mib"] = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
            worker.stop()
    return figures


def measure():
    """Medians."""
    with tempfile.TemporaryDirectory() as folder, closing(Temporal(folder)) as temporal:
        temporal.start()
        one, four = (_four_abis(Path(folder, str(n)), temporal, n) for n in (1, 4))
        figures = {"one_worker_seconds": one, "four_workers_seconds": four, "ratio": four / one}
        figures |= _one_abi(Path(folder, "costs"), temporal)
        closed = [w for w in temporal.ask("workflow", "list") if "historySizeBytes" in w]
        for name, key in {"bytes": "historySizeBytes", "events": "historyLength"}.items():
            figures[f"temporal_history_{name}"] = statistics.median(int(w[key]) for w in closed)
    return {key: round(value, 3) for key, value in figures.items()}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
