"""What a child process must not see, show or leave behind."""

import asyncio
import os

import pytest

from agent import redact
from agent.errors import ToolError
from agent.process import tool
from tests.process.test_supervise import alive, pids, run
from tests.support.machine import until


@pytest.mark.parametrize("name", ["GIT_DIR", "NOTIFY_SOCKET", "MAKEFLAGS"])
async def test_a_child_inherits_none_of_the_daemons_wiring(monkeypatch, name):
    monkeypatch.setenv(name, "ours")
    assert f"{name}=ours" not in (await tool.run(["env"])).text


async def test_a_helpers_error_is_masked_line_by_line():
    redact.register("first-line-of-a-key\nsecond-line-of-a-key")
    with pytest.raises(ToolError, match=r"bad \*\*\*$"):
        await tool.run(["sh", "-c", "echo bad second-line-of-a-key >&2; exit 1"])


def test_a_secret_too_short_to_hide_garbles_nothing():
    redact.register("or")
    assert redact.mask("error") == "error"


async def test_cancelling_a_helper_ends_its_children(tmp_path):
    script = "sleep 60 & echo $! > pids; wait"
    task = asyncio.create_task(tool.run(["sh", "-c", script], cwd=tmp_path))
    (child,) = await until(lambda: pids(tmp_path))
    task.cancel()
    await asyncio.wait([task])
    await until(lambda: not alive(child), timeout=20)


async def test_a_build_ends_even_if_its_leader_is_killed(tmp_path):
    await run(tmp_path, "sleep 60 & echo $! > pids; kill -9 $PPID; wait")
    (child,) = pids(tmp_path)
    await until(lambda: not alive(child), timeout=20)


async def test_an_error_past_the_cap_of_the_log_is_still_read(project):
    project.configure(limits='log_size = "100kB"')
    project.hook('seq 100000; echo "a.c:1:1: error: at the very end"; exit 1')
    assert "at the very end" in (await project.run()).error


async def test_helpers_run_on_a_python_without_the_newer_system_calls(monkeypatch):
    for name in ("memfd_create", "pidfd_open"):
        monkeypatch.delattr(os, name, raising=False)
    assert (await tool.run(["cat"], stdin=b"text")).text == "text"
