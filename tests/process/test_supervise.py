import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import redact
from agent.errors import ToolError, TransientBuildError
from agent.process import tool
from agent.process.environment import OWNER, inherited
from agent.process.output import BuildLog
from agent.process.supervise import kill_survivors, supervise
from tests.support.machine import free_port, need, sh, until, wait_for

# Each child escapes in its own way, and writes its pid.
AWKWARD = """
setsid sh -c 'echo $$ >> pids; exec sleep 600' &
(env -i setsid sh -c 'echo $$ >> pids; exec sleep 600' &)
sh -c 'trap "" TERM; echo $$ >> pids; while :; do sleep 1; done' &
until [ "$(cat pids 2>/dev/null | wc -l)" = 3 ]; do sleep 0.01; done
"""


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def pids(folder):
    return (folder / "pids").read_text().split() if (folder / "pids").exists() else []


async def run(folder, script, cap=10**9, silence=600, env=None):
    log = BuildLog(folder / "log", cap)
    try:
        argv, env = ["sh", "-c", script], os.environ | (env or {})
        return await supervise(argv, cwd=folder, env=env, log=log, silence=silence, grace=0.2)
    finally:
        log.close()


async def test_leftovers_that_hold_the_output_end_with_the_command(tmp_path):
    assert await run(tmp_path, AWKWARD + "echo last words; exit 3") == 3
    assert not any(map(alive, pids(tmp_path)))
    assert "last words\n" in (tmp_path / "log").read_text()


async def test_cancelling_twice_asks_first_and_then_kills(tmp_path):
    script = f"trap 'touch asked; exit' TERM; {AWKWARD} sleep 600 & wait"
    task = asyncio.create_task(run(tmp_path, script))
    await until(lambda: len(pids(tmp_path)) == 3)
    task.cancel()
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (tmp_path / "asked").exists()
    assert not any(map(alive, pids(tmp_path)))


async def test_silence_stops_a_build(tmp_path):
    with pytest.raises(TransientBuildError, match="printed nothing"):
        await run(tmp_path, "sleep 600", silence=0.2)


async def test_a_signal_and_a_missing_program_have_the_shells_codes(tmp_path):
    assert await run(tmp_path, "kill -9 $$") == 137
    log = BuildLog(tmp_path / "log", 1000)
    assert await supervise(["./no"], cwd=tmp_path, env={}, log=log, silence=60, grace=1) == 127
    assert "cannot run ./no: No such file" in log.excerpt()
    log.close()


async def test_a_compiler_cache_server_outlives_the_build_that_started_it(tmp_path):
    sccache = need("sccache")
    env = {"SCCACHE_SERVER_PORT": str(free_port()), "SCCACHE_DIR": str(tmp_path / "cache")}
    assert await run(tmp_path, f"{sccache} --start-server", env=env) == 0
    assert "Compile requests" in sh(sccache, "--stop-server", env=os.environ | env)


def start_and_kill_a_supervisor(folder):
    program = f"""
import asyncio, pathlib
from tests.process.test_supervise import AWKWARD, run
asyncio.run(run(pathlib.Path({str(folder)!r}), "echo $PPID > leader;" + AWKWARD + "sleep 600"))
"""
    supervisor = subprocess.Popen(
        [sys.executable, "-c", program], env=os.environ | {OWNER: str(folder)}
    )
    wait_for(lambda: len(pids(folder)) == 3)
    return supervisor, int((folder / "leader").read_text())


def test_builds_end_when_their_daemon_is_killed(tmp_path):
    supervisor, _ = start_and_kill_a_supervisor(tmp_path)
    supervisor.kill()
    supervisor.wait()
    wait_for(lambda: not any(map(alive, pids(tmp_path))))


def test_a_restart_ends_what_a_stuck_leader_left_and_nothing_else(tmp_path):
    supervisor, leader = start_and_kill_a_supervisor(tmp_path)
    bystander = subprocess.Popen(["sleep", "600"], env=os.environ | {OWNER: f"{tmp_path}-other"})
    try:
        os.kill(leader, 19)  # SIGSTOP
        supervisor.kill()
        supervisor.wait()
        assert kill_survivors(str(tmp_path)) >= 4
        assert not any(map(alive, [leader, *pids(tmp_path)]))
        assert bystander.poll() is None
    finally:
        bystander.kill()
        bystander.wait()


async def test_a_capped_log_keeps_head_and_tail_of_any_bytes(tmp_path):
    script = r"printf 'HEAD\377'; head -c 30000000 /dev/zero; printf 'TAIL\376'"
    assert await run(tmp_path, script, cap=10_000) == 0
    log = (tmp_path / "log").read_bytes()
    assert log.startswith(b"HEAD\xff")
    assert b" bytes omitted" in log
    assert log.endswith(b"TAIL\xfe")
    assert len(log) < 10_100


def test_progress_is_read_from_ninja_and_make(tmp_path):
    log = BuildLog(tmp_path / "log", 1000)
    log.write(b"[1/9] a\n[2/9] b\nnoise\n")
    assert log.progress == (2, 9)
    log.write(b"[ 40%] Building\n")
    assert log.progress == (40, 100)
    log.close()


@given(st.lists(st.sampled_from(["hunter2h", "s3cret", "hun", "s", " ", "\n"])), st.data())
def test_secrets_are_masked_wherever_chunks_end(words, data):
    redact.register("hunter2h")
    redact.register("s3cret")
    text = "".join(words).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    mask = redact.StreamMask()
    chunks = [mask.feed(text[a:b]) for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]
    assert b"".join([*chunks, mask.flush()]).decode() == redact.mask(text.decode())


def test_children_inherit_no_secret(monkeypatch):
    redact.register("correct-horse")
    variables = {"A": "x correct-horse", "MY_TOKEN": "t", "LICENCE_TOKEN": "u", "PLAIN": "v"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert inherited(keep=["A", "LICENCE_TOKEN"]).keys() & variables == {"LICENCE_TOKEN", "PLAIN"}


async def test_helpers_fail_with_their_cause():
    with pytest.raises(ToolError, match=r"sh failed \(exit 4\): why"):
        await tool.run(["sh", "-c", "echo why >&2; exit 4"])
    with pytest.raises(ToolError, match="no-such-tool was not found on PATH"):
        await tool.run(["no-such-tool"])
    with pytest.raises(ToolError, match="did not finish"):
        await tool.run(["sleep", "600"], timeout=0.05)


async def test_a_cancel_that_meets_the_helpers_exit_is_not_lost(monkeypatch):
    async def exit_of(child):
        code = child.wait()
        asyncio.get_running_loop().call_soon(task.cancel)
        await asyncio.sleep(0)
        return code

    monkeypatch.setattr(tool, "exit_of", exit_of)
    task = asyncio.create_task(tool.run(["true"]))
    await asyncio.wait([task])
    assert task.cancelled()
