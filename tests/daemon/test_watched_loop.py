"""The check that every daemon of the tests runs under can fail."""

import signal

import pytest

from tests.conftest import ROOT
from tests.support.machine import wait_for, write

# Python imports `sitecustomize` at its start. This one has the loop misbehave on SIGUSR1.
OFFENDER = """
import asyncio, os, shutil, signal, time
from tests.support.watched_loop import CPU_SECONDS

def offend():
    began = time.thread_time()
    {offence}
    os.mkdir("{root}/done")

signal.signal(signal.SIGUSR1, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(offend))
"""
OFFENCES = {
    "a slow callback .*offend": "while time.thread_time() <= began + CPU_SECONDS: pass",
    "shutil.copyfile": "shutil.copyfile(__file__, os.devnull)",
}


@pytest.mark.parametrize("report", OFFENCES)
@pytest.mark.heavy
def test_holding_up_the_loop_fails_the_test(project, report):
    project.configure('branches = "none"')
    offender = OFFENDER.format(offence=OFFENCES[report], root=project.root)
    site = write(project.root / "site", {"sitecustomize.py": offender})
    with (
        pytest.raises(AssertionError, match=f"held up by {report}"),
        project.daemon({"PYTHONPATH": f"{site}:{ROOT}"}) as daemon,
    ):
        daemon.process.send_signal(signal.SIGUSR1)
        wait_for((project.root / "done").exists)
