"""A cold `package` of four ABIs against upstream's script, on the stand-in tree.

Each ABI waits and hardly computes, as if it had cores of its own. So this shows what running
them at once can gain at most, less the agent's own costs. The stand-in's Gradle only runs javac.

    AAR_TEST_REFERENCE=... python -m tests.bench.script
"""

import json
import statistics
import tempfile
import time

from agent.model import ABIS
from tests.onnxruntime.stand_in import StandIn


def _cold(command, wait):
    with tempfile.TemporaryDirectory(prefix="aar-bench-") as folder:
        ort = StandIn(folder, ABIS)
        ort.make_abis_wait(wait)
        start = time.perf_counter()
        command(ort)
        seconds = time.perf_counter() - start
        assert len(ort.calls()) == len(ABIS) and any(ort.build_dir.glob("aar_out/**/*.aar"))
        return seconds


def measure(runs=3, wait=10.0) -> dict:
    """Median seconds. The two take turns, so that a busy machine slows both alike."""
    rounds = [(_cold(StandIn.package, wait), _cold(StandIn.script, wait)) for _ in range(runs)]
    package, script = map(statistics.median, zip(*rounds, strict=True))
    return {"wait": wait, "package": package, "script": script}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
