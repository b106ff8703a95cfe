"""How a test watches and steers the stand-in's programs, through the folder $STAND_IN.

Each call is recorded there, and a hook.py there runs at each `reach`.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONTROL = Path(os.environ["STAND_IN"])


def record(tool):
    call = {"tool": tool, "argv": sys.argv, "cwd": os.getcwd(), "env": dict(os.environ)}
    call["python"] = sys.executable
    (CONTROL / f"call-{time.time_ns()}-{os.getpid()}.json").write_text(json.dumps(call))


def mark(name):
    (CONTROL / f"mark-{name}").touch()


def wait(name, count=1):
    """Until that many marks begin with `name`."""
    while len(list(CONTROL.glob(f"mark-{name}*"))) < count:
        time.sleep(0.01)


def meet(name, count):
    """Until that many ABIs have come here."""
    mark(f"{name}-{os.environ['STAND_IN_ABI']}")
    wait(f"{name}-", count)


def first(name):
    """True only the first time."""
    new = not (CONTROL / f"mark-{name}").exists()
    mark(name)
    return new


def reach(point, **names):
    if (hook := CONTROL / "hook.py").exists():
        names |= {"point": point, "abi": os.environ["STAND_IN_ABI"], "shutil": shutil}
        exec(hook.read_text(), globals() | names)
