"""The real daemon notices changes by file events alone: its poll is an hour away."""

import os
import shutil

import pytest

from tests.support.machine import need, wait_for, write
from tests.support.project import WATCHED_AGENT, Project, commit, git
from tests.support.receiver import Receiver

NO_POLL = "poll = 3600\n"


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        receiver.table = f'[[project.notify]]\nurl = "{receiver.url}"\nsecret = "{receiver.secret}"'
        yield receiver


def test_commits_amends_resets_branches_and_tags(project):
    project.configure(NO_POLL + 'branches = ["main", "feature/*"]\ntags = ["v*"]')
    project.git("tag", "v0.9")
    with project.daemon() as daemon:
        first = daemon.wait(id=1)["commit"]
        daemon.wait(commit=project.commit())
        project.git("commit", "--amend", "-m", "Reworded")
        assert daemon.wait(subject="Reworded")["abis"]["x86_64"]["cached"]
        project.git("pack-refs", "--all")
        project.git("reset", "--hard", first)
        daemon.wait(id=4, commit=first)
        project.git("branch", "unwatched")
        project.git("branch", "feature/x")
        assert ":branch-feature-x-" in daemon.wait(id=5)["artifact"]["coordinates"]
        project.git("tag", "-am", "Release", "v1.0")
        assert daemon.wait(id=6, commit=first)["artifact"]["coordinates"].endswith(":1.0")
    missed = project.commit()
    with project.daemon() as daemon:
        assert daemon.wait(commit=missed)["id"] == 7
        assert len(daemon.runs()) == 7


@pytest.mark.heavy
def test_a_tip_that_build_published_is_not_built_again(project):
    project.build()
    with project.daemon() as daemon:
        project.settings("second")
        assert daemon.wait(variant="second")["id"] == 2


@pytest.mark.parametrize("kind", ["bare", "worktree"])
@pytest.mark.heavy
def test_other_kinds_of_repository(project, kind):
    other = project.root / kind
    if kind == "bare":
        git(project.root, "clone", "--bare", project.source, other)
    else:
        project.git("worktree", "add", "-b", "side", other)
    project.configure(NO_POLL + ('branches = "side"' if kind == "worktree" else ""), source=kind)
    with project.daemon() as daemon:
        daemon.wait(id=1)
        head = commit(project.source if kind == "bare" else other, {"new": ""})
        if kind == "bare":
            project.git("push", other, "main")
        assert daemon.wait(commit=head)["artifact"]["coordinates"].endswith("1.0.0-SNAPSHOT")


@pytest.mark.heavy
def test_saves_in_a_folder_that_holds_the_state_and_a_name_that_is_not_utf8(project):
    shutil.rmtree(project.source / ".git")
    (project.source / "sub").mkdir()
    project.state = project.source / "state"
    project.configure(NO_POLL, top='state_dir = "source/state"')
    with project.daemon() as daemon:
        daemon.wait(id=1)
        write(project.source, {os.fsdecode(b"sub/\xff"): ""})
        daemon.wait(id=2)
        write(project.source, {"sub/file": ""})
        daemon.wait(id=3)
        project.settings("last")
        assert daemon.wait(variant="last")["id"] == 4


def with_limit(name, value):
    """The agent in a user namespace, where it has inotify limits of its own."""
    script = f'echo {value} > /proc/sys/user/max_inotify_{name} && exec "$@"'
    return [need("unshare"), "-Ur", "sh", "-c", script, "sh", *WATCHED_AGENT]


@pytest.mark.heavy
def test_a_tree_with_too_many_folders_leaves_the_watches_to_the_refs(project):
    project.configure(NO_POLL + 'trigger = "save"')
    project.commit({f"large/{number}/file": "" for number in range(50)})
    with project.daemon(program=with_limit("watches", 30)) as daemon:
        daemon.wait(id=1)
        project.git("commit", "--allow-empty", "-m", "Only a ref moves")
        daemon.wait(subject="Only a ref moves")
    assert daemon.log.count("Raise the sysctl fs.inotify.max_user_watches.") == 1


@pytest.mark.heavy
def test_without_any_events_the_poll_finds_commits(project):
    project.configure("poll = 1")
    with project.daemon(program=with_limit("instances", 0)) as daemon:
        daemon.wait(id=1)
        daemon.wait(commit=project.commit())
    assert "Raise the sysctl fs.inotify.max_user_instances." in daemon.log


def test_settings_rebuild_their_own_variant_and_a_broken_file_stops_nothing(project, receiver):
    project.configure(NO_POLL + receiver.table)
    write(project.root, {"ops/list": "a"})
    project.settings("lite", include_ops_by_config="../ops/list")
    with project.daemon() as daemon:
        daemon.wait(id=1), daemon.wait(id=2)
        write(project.root, {"ops/list": "b"})
        assert daemon.wait(id=3)["variant"] == "lite"
        project.settings("lite", build_abis=["mips"])
        (event,) = wait_for(lambda: receiver.events("settings.invalid"))
        assert "lite.json: build_abis: unknown ABI 'mips'" in event["data"]["error"]
        head = project.commit()
        assert daemon.wait(id=4, commit=head)["variant"] == "default"
        project.settings("lite")
        assert daemon.wait(id=5, commit=head)["variant"] == "lite"
    assert len(receiver.events("settings.invalid")) == 1


@pytest.mark.heavy
def test_the_source_and_the_settings_may_vanish_and_return(project, receiver):
    project.configure(NO_POLL + receiver.table)
    with project.daemon() as daemon:
        daemon.wait(id=1)
        for name, event in (("source", "source.failed"), ("settings", "settings.invalid")):
            shutil.move(project.root / name, project.root / "away")
            wait_for(lambda event=event: receiver.events(event))
            shutil.copytree(project.root / "away", project.root / name)
            shutil.rmtree(project.root / "away")
        daemon.wait(commit=project.commit())
        project.settings(config="Debug")
        daemon.wait(id=3)
    assert len(receiver.events("source.failed")) == 1


def test_a_newer_commit_supersedes_but_never_twice_in_a_row(tmp_path, receiver):
    project = Project(tmp_path, project=NO_POLL + receiver.table)
    project.hook("gate go")
    with project.daemon() as daemon:
        wait_for(lambda: project.builds)
        project.commit()
        wait_for(lambda: len(project.builds) == 2)
        for _ in range(3):
            daemon.wait("queued", commit=project.commit())
        project.release("go")
        daemon.wait(id=5)
        states = [run["state"] for run in daemon.runs()][::-1]
        assert states == ["superseded", "succeeded", "superseded", "superseded", "succeeded"]
        wait_for(lambda: len(receiver.events("run.superseded")) == 3)


def test_deleting_a_branch_cancels_its_run(project):
    project.configure(NO_POLL + 'branches = ["side"]')
    project.git("branch", "side")
    project.hook("gate never")
    with project.daemon() as daemon:
        wait_for(lambda: project.builds)
        project.git("branch", "-D", "side")
        assert daemon.wait("cancelled")["error"] == "side was deleted."


@pytest.mark.heavy
def test_a_source_that_is_cloned_anew_releases_no_old_tag(project):
    upstream = project.root / "upstream.git"
    project.configure(NO_POLL + 'tags = ["v*"]')
    project.git("tag", "v0.1")
    with project.daemon() as daemon:
        daemon.wait(id=1)
        project.git("tag", "v0.2")
        daemon.wait(id=2)
        git(project.root, "clone", "--bare", project.source, upstream)

        def source_problems():
            return [p for p in daemon.request("/api/status")["problems"] if p["kind"] == "source"]

        project.source.rename(project.root / "removed")
        wait_for(source_problems)
        # The steps of `git clone`, so that the daemon is sure to see a repository without refs.
        git(project.root, "init", "-b", "main", project.source)
        wait_for(lambda: not source_problems())
        project.git("fetch", upstream, "refs/tags/*:refs/tags/*", "main:refs/remotes/origin/main")
        project.git("reset", "--hard", "origin/main")
        daemon.wait(commit=project.commit())
        refs = [run["ref"] for run in daemon.runs()]
    assert refs == ["refs/heads/main", "refs/tags/v0.2", "refs/heads/main"]


def test_an_old_tag_that_is_deleted_and_returns_is_not_released(project):
    project.configure(NO_POLL + 'tags = ["v*"]')
    project.git("tag", "v0.1")
    with project.daemon() as daemon:
        daemon.wait(id=1)
        tagged = project.git("rev-parse", "v0.1")
        project.git("tag", "-d", "v0.1")
        daemon.wait(commit=project.commit())
        project.git("tag", "v0.1", tagged)
        assert daemon.wait(commit=project.commit())["id"] == 3
        assert len(daemon.runs()) == 3


def test_an_interrupted_run_waits_for_its_settings_to_be_repaired(project):
    project.hook("gate go")
    with project.daemon():
        wait_for(lambda: project.builds)
    project.settings(build_abis=[])
    project.release("go")
    with project.daemon() as daemon:
        wait_for(lambda: "settings are invalid" in daemon.log)
        project.settings()
        daemon.wait(id=1)
