import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest
from click.testing import CliRunner

from agent.cli import cli
from tests.support.machine import AGENT, need, sh, wait_for, write
from tests.support.project import Project
from tests.support.receiver import SECRET, Receiver


def say(project, command, *args, code=0):
    """In this process, which spares each command an interpreter's start."""
    argv = [command, "-c", str(project.config), *map(str, args)]
    result = CliRunner().invoke(cli, argv, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr if code == 2 else result.stdout


@contextmanager
def started(project, command, *args, stdout=subprocess.PIPE):
    argv = [*AGENT, command, "-c", project.config, *args]
    with subprocess.Popen(argv, stdout=stdout, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_with_no_daemon_each_says_how_to_start_one(project):
    advice = f"Start one with `aar-agent run -c {project.config}`"
    for command in ("status", "logs", "trigger", "cancel", "pause", "resume", "deliveries"):
        assert advice in say(project, command, code=2)
    assert not project.state.exists()
    with project.daemon() as daemon:
        daemon.stop(signal.SIGKILL)  # which leaves its address behind
    assert advice in say(project, "status", code=2)


def test_trigger_status_and_logs(project):
    project.settings("two", build_abis=["x86", "x86_64"])
    with project.daemon() as daemon:
        daemon.wait(variant="default"), daemon.wait(variant="two")
        assert "org.example:tiny-two:1.0.0-SNAPSHOT" in say(project, "status")
        assert json.loads(say(project, "status", "--json"))["queue"] == []

        project.git("branch", "topic")
        asked = ("tiny/default", "--ref", "topic", "--clean", "--wait", "--json")
        (run,) = json.loads(say(project, "trigger", *asked))
        assert (run["state"], run["ref"], run["clean"]) == ("succeeded", "refs/heads/topic", True)

        project.hook('echo "$AAR_ABI.c:1:1: error: no"; exit 1')
        assert "does not compile" in say(project, "trigger", "two", "--clean", "--wait", code=1)
        assert "tiny/two: failed (run 4" in say(project, "status")
        assert "x86      | x86.c:1:1: error: no\n" in say(project, "logs")
        assert "\nx86_64.c:1:1: error: no\n" in say(project, "logs", 4, "x86_64")

        assert "Choose from: default, two" in say(project, "trigger", "three", code=2)
        assert "no branch or tag 'nope'" in say(project, "trigger", "--ref", "nope", code=2)
        assert "Choose from: x86, x86_64" in say(project, "logs", "a b", code=2)
        assert "There is no run 99" in say(project, "cancel", 99, code=2)
        assert "had already ended: failed" in say(project, "cancel", 4)

        words = {"COMP_WORDS": f"aar-agent trigger -c {project.config} tw", "COMP_CWORD": "4"}
        env = words | {"_AAR_AGENT_COMPLETE": "bash_complete"}
        assert CliRunner().invoke(cli, env=env, prog_name="aar-agent").stdout == "plain,two\n"


def test_follow_drain_resume_and_cancel(project):
    project.hook(
        "if first try; then echo one; gate fail; exit 75; fi\n"
        r"printf '\033]0;title\007\033[31mtwo\n'"
    )
    with project.daemon() as daemon:
        daemon.wait("running")
        with started(project, "logs", "-f") as logs, started(project, "pause", "--wait") as drain:
            assert "one\n" in iter(logs.stdout.readline, "")
            assert drain.stdout.readline().startswith("paused")
            commit = project.commit()
            daemon.wait("queued", commit=commit)
            assert drain.poll() is None
            project.release("fail")
            assert "two" in logs.stdout.read()
            assert (logs.wait(), drain.wait()) == (0, 0)
        assert [run["state"] for run in daemon.runs()] == ["queued", "succeeded"]

        screen, terminal = pty.openpty()
        with started(project, "logs", "1", stdout=terminal) as logs:
            assert logs.wait() == 0
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # how a terminal ends
            while chunk := reader.read(4096):
                shown += chunk
        assert b"\x1b[31mtwo" in shown and b"\x1b]" not in shown

        project.hook("gate never")
        with started(project, "status", "--watch", "--json") as watch:
            assert json.loads(watch.stdout.readline())["paused"]
            say(project, "resume")
            assert not json.loads(watch.stdout.readline())["paused"]
        assert "Queued or running now: 2" in say(project, "cancel", code=2)
        assert say(project, "cancel", "--all") == "run 2 cancelled\n"


def test_commands_need_none_of_the_daemons_secrets_but_its_token(project, monkeypatch):
    project.configure('hook_secret = "${HOOK_SECRET}"', server='token = "${AGENT_TOKEN}"')
    with project.daemon({"HOOK_SECRET": "sesame", "AGENT_TOKEN": "the-token"}):
        assert "AGENT_TOKEN is not set" in say(project, "pause", code=2)
        monkeypatch.setenv("AGENT_TOKEN", "another")
        assert "refuses the token" in say(project, "pause", code=2)
        monkeypatch.setenv("AGENT_TOKEN", "the-token")
        assert say(project, "pause").startswith("paused")


def test_what_did_not_arrive_is_sent_again(project):
    blocker = write(project.root, {"releases": "a file, where a folder should be"}) / "releases"
    with Receiver() as receiver:
        receiver.script(422)
        project.configure(
            '[[project.publish]]\nurl = "releases/maven"\n[[project.notify]]\nkind = "webhook"\n'
            f'url = "{receiver.url}"\nsecret = "{SECRET}"\nevents = ["run.failed", "run.succeeded"]'
        )
        with project.daemon() as daemon:
            daemon.wait("failed")
            wait_for(lambda: "run.failed of run 1" in say(project, "deliveries", "--failed"))
            assert "deliveries --replay" in say(project, "status")
            assert say(project, "deliveries", "--replay") == "queued again: 1\n"
            wait_for(lambda: receiver.events("run.failed"))
            assert "has not failed" in say(project, "deliveries", "--replay", 1, code=2)
            assert "releases" in say(project, "republish", 1, code=1)

        blocker.unlink()
        done = project.cli("republish", "1", "--json")  # with no daemon
        assert (done.returncode, json.loads(done.stdout)[0]["state"]) == (0, "succeeded")
        assert list(blocker.rglob("*.aar")) and receiver.events("run.succeeded")
    assert project.builds == ["x86_64"]


def test_bash_completes_with_the_script(tmp_path):
    write(tmp_path, {"aar-agent": f'#!/bin/sh\nexec {" ".join(AGENT)} "$@"\n'})
    script = (
        'eval "$(aar-agent completion bash)"; COMP_WORDS=(aar-agent trigger --w); COMP_CWORD=2;'
        '_aar_agent_completion aar-agent; echo "${COMPREPLY[@]}"'
    )
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert sh(need("bash"), "-c", script, env=env) == "--wait"
