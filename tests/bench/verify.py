"""`aar-agent verify` against `unzip -t`, on the 52 MB ONNX Runtime AAR."""

import json
import os
import statistics
import subprocess
import time

from tests.support.machine import AGENT, need, real_aar

ROUNDS = 7
# A child's peak starts at its parent's size, so each is started by a small process of its own.
_PEAK = (
    "import os, sys; _, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:],"
    " os.environ), 0); print(usage.ru_maxrss); sys.exit(bool(status))"
)


def _seconds(argv, env):
    start = time.perf_counter()
    subprocess.run(argv, stdout=subprocess.DEVNULL, check=True, env=env)
    return time.perf_counter() - start


def _peak_mib(argv, env):
    launcher = [AGENT[0], "-S", "-c", _PEAK, *argv]
    done = subprocess.run(launcher, capture_output=True, check=True, env=env)
    return int(done.stdout.split()[-1]) / 1024


def measure():
    """Medians. The two programs take turns, so that a busy machine slows both alike."""
    aar = str(real_aar("ort"))
    commands = {"verify": [*AGENT, "verify", aar], "unzip": [need("unzip"), "-tq", aar]}
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    peaks = [_peak_mib(commands["verify"], env) for _ in range(3)]  # these also warm the caches
    rounds = [{name: _seconds(argv, env) for name, argv in commands.items()} for _ in range(ROUNDS)]
    return {
        **{f"{name}_seconds": statistics.median(r[name] for r in rounds) for name in commands},
        "verify_peak_mib": statistics.median(peaks),
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
