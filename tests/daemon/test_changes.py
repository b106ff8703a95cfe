"""What the daemon makes of changes to its configuration, while it runs and across a restart."""

import signal

from tests.support.machine import wait_for
from tests.support.receiver import HANG, Receiver

SECOND = '[[project]]\nname = "two"\nsource = "source"\ncommand = ["./build.sh"]\ngroup = "g"'


def problems(daemon):
    return daemon.request("/api/status")["problems"]


def test_a_reload_keeps_the_state_folder_and_its_problem_ends_with_the_mistake(project):
    with project.daemon() as daemon:
        daemon.wait(id=1)
        project.configure(top='state_dir = "elsewhere"')
        wait_for(lambda: "configuration reloaded" in daemon.log)
        assert "Restart the daemon for the new state_dir" in str(problems(daemon))
        daemon.wait(commit=project.commit())
        assert not (project.root / "elsewhere").exists()
        project.configure()
        wait_for(lambda: daemon.log.count("configuration reloaded") == 2)
        assert problems(daemon) == []


def test_a_project_that_is_removed_takes_its_problems_along(project):
    project.configure(SECOND.replace('"source"', '"absent"'))
    with project.daemon() as daemon:
        wait_for(lambda: problems(daemon))
        project.configure()
        wait_for(lambda: "configuration reloaded" in daemon.log)
        assert problems(daemon) == []


def test_new_settings_rebuild_a_branch_but_no_release(project):
    project.configure('tags = ["v*"]')
    with project.daemon() as daemon:
        daemon.wait(id=1)
        project.git("tag", "v1")
        daemon.wait(id=2)
        project.settings(config="Debug")
        daemon.wait(id=3)
        assert [run["id"] for run in daemon.runs(ref="refs/tags/v1")] == [2]


def test_a_resumed_run_drops_what_it_built_with_other_settings(project):
    project.settings(build_abis=["x86", "x86_64"])
    project.hook("[ $AAR_ABI = x86 ] || gate go")
    with project.daemon() as daemon:
        wait_for(lambda: any(r["abis"]["x86"]["state"] == "succeeded" for r in daemon.runs()))
    project.settings(build_abis=["x86", "x86_64"], config="Debug")
    project.release("go")
    with project.daemon() as daemon:
        built = [step for step in daemon.wait(id=1)["steps"] if step["abi"] == "x86"]
    assert len(built) == 2


def test_a_restart_gives_no_abi_more_attempts(project):
    project.settings(build_abis=["x86", "x86_64"])
    project.hook("""[ $AAR_ABI = x86 ] || { echo "a.c:1:1: error: no"; exit 1; }
        first one || first two || { touch "$ROOT/third"; gate go; }; exit 75""")
    with project.daemon() as daemon:
        wait_for((project.root / "third").exists)
        wait_for(lambda: daemon.runs()[0]["abis"]["x86_64"]["state"] == "failed")
        daemon.runs()  # which writes the journal first
        daemon.stop(signal.SIGKILL)
    project.release("go")
    with project.daemon() as daemon:
        assert daemon.wait("failed")["abis"]["x86"]["attempts"] == 3
    assert project.builds.count("x86_64") == 1


def test_a_newer_commit_lets_a_run_finish_publishing(project):
    with Receiver(secret=None, respond=lambda _: HANG) as repository:
        project.configure(f'[[project.publish]]\nurl = "{repository.origin}"')
        with project.daemon() as daemon:
            wait_for(lambda: repository.requests)
            daemon.wait("queued", commit=project.commit())
            assert daemon.runs(id=1)[0]["state"] == "running"
