"""`python -m tests.bench [NAME...]` runs the benchmarks and prints their table.

With BENCH_SMOKE=1 each is measured once, which shows that it works and little else. The exit
code is 1 if one broke; a missed target is a result, and a missing peer is only named.
"""

import importlib
import os
import platform
import re
import sys
import time
import traceback
from pathlib import Path

import pytest

import tests.conftest  # noqa: F401 (gives child processes the tests' environment)
from agent.schedule.machine import default_jobs
from tests.bench.adapters import ADAPTERS
from tests.bench.measuring import SMOKE

NAMES = (
    *("latency", "idle", "script", "cold", "incremental", "kotlin", "branches", "release"),
    *("large", "tree", "output", "verify", "api", "queue", "history", "soak", "cluster", "sandbox"),
    "variants",
)


def main(names):
    if unknown := [name for name in names if name not in NAMES]:
        print(
            f"There is no benchmark {unknown[0]!r}. Choose from: {', '.join(NAMES)}.",
            file=sys.stderr,
        )
        return 2
    rows, notes, code = [], [], 0
    for name in names or NAMES:
        start = time.monotonic()
        try:
            module = importlib.import_module(f"tests.bench.{name}")
            measured = ADAPTERS[name](module) if name in ADAPTERS else module.measure()
            print(table(measured), file=sys.stderr)  # the whole run takes a while
            rows += measured
        except pytest.skip.Exception as lack:
            notes.append(f"`{name}` did not run: {lack}.")
        except (Exception, pytest.fail.Exception) as error:
            traceback.print_exc()
            notes.append(f"`{name}` failed with {type(error).__name__}.")
            code = 1
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    if SMOKE:
        notes.append("This was a smoke run, with too few repeats to quote.")
    print(table(rows), hardware(), *notes, sep="\n\n")
    return code


def table(rows):
    head = ("Work", "Ours", "Against", "Peer", "Ratio", "Target", "Result")
    lines = [head, ["---"] * len(head), *map(_cells, rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cells(row):
    alone, target, verdict = row.peer is None, "", ""
    if row.target is not None:
        target = f"≤ {_amount(row.target, row.unit if alone else '')}"
        verdict = "**missed**" if row.missed else "met"
    peer = ("", "") if alone else (_amount(row.peer, row.unit), _amount(row.figure))
    return row.work, _amount(row.ours, row.unit), row.against, *peer, target, verdict


def _amount(value, unit=""):
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:{',.0f' if value >= 100 else '.3g'}} {unit}".strip()


def hardware():
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{default_jobs()} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Python {platform.python_version()}."
    )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
