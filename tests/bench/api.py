"""How quickly the API answers while 50 clients follow the logs of a four-ABI build.

Each ABI compiles without pause, and prints a line for each file. One more client asks for the list
of 100 runs, one run, the status and the health in turn. `python -m tests.bench.api` prints JSON.
"""

import asyncio
import json
import statistics
import time
from collections import defaultdict

import aiohttp

import tests.conftest  # noqa: F401 (gives child processes the tests' environment)
from agent.model import ABIS
from tests.bench.measuring import SMOKE, scratch
from tests.support.machine import wait_for
from tests.support.project import Project

FOLLOWERS = 50
HISTORY = 5 if SMOKE else 100
ROUNDS = 10 if SMOKE else 250
BUSY = """
n=0
while [ -d "$ROOT" ] && [ ! -e "$ROOT/open-end" ]; do
  clang -O2 -c tiny.c -o /dev/null
  echo "[$((n += 1))/100000] Building C object CMakeFiles/tiny.dir/src/file$n.c.o"
done
"""


def measure():
    with scratch() as root:
        project = Project(root, ABIS)
        with project.daemon() as daemon:
            daemon.wait()
            for _ in range(HISTORY):
                daemon.request("/api/projects/tiny/trigger", {})
                wait_for(lambda: not daemon.request("/api/status")["queue"])
            project.hook(BUSY)
            run = daemon.wait("running", commit=project.commit())
            times, received = asyncio.run(_under_load(project, daemon.url, run["id"]))
            daemon.wait(id=run["id"])
            logs = (daemon.state / "runs" / str(run["id"]) / f"{abi}.1.log" for abi in _followed())
            assert received == [log.read_bytes() for log in logs], "a follower missed something"
    every = [each for path in times.values() for each in path]
    return {
        "followers": FOLLOWERS,
        "requests": len(every),
        "median_ms": round(statistics.median(every), 1),
        "p99_ms": _p99(every),
        "target_p99_ms": 100,
        "p99_ms_by_path": {path: _p99(each) for path, each in times.items()},
    }


def _followed():
    return [ABIS[number % len(ABIS)] for number in range(FOLLOWERS)]


def _p99(times):
    return round(statistics.quantiles(times, n=100, method="inclusive")[98], 1)


async def _under_load(project, url, run_id):
    times, run = defaultdict(list), f"/api/runs/{run_id}"
    unlimited = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout()}
    async with aiohttp.ClientSession(url, raise_for_status=True, **unlimited) as http:
        streams = [await http.get(f"{run}/logs/{abi}?follow=true") for abi in _followed()]
        reading = asyncio.gather(*(stream.read() for stream in streams))
        for path in ["/api/runs", run, "/api/status", "/healthz"] * ROUNDS:
            start = time.perf_counter()
            async with http.get(path) as reply:
                await reply.read()
            times[path].append(1000 * (time.perf_counter() - start))
            await asyncio.sleep(0.01)
        assert not reading.done()
        project.release("end")
        return times, await reading


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
