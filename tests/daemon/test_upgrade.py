"""A state folder that a released daemon left, killed in mid-run, goes on under today's code."""

import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.support.machine import missing, sh, wait_for
from tests.support.project import Project
from tests.support.receiver import Receiver

RELEASES = ("41a36fa",)  # add the commit of each release

DONE, BUILDING, RETRIED = ABIS = ("x86_64", "arm64-v8a", "x86")

# Many keys differ from their defaults, and each recipe has a project, since a branch is built
# again if today's code derives another key from the same configuration. The source does not suit
# the last two projects; their runs fail at once, and a failed commit is not built again either.
PROJECTS = """
branches = ["main", "side", "new/*"]
tags = ["v*"]
ignore = ["*.md"]
env = ["FLAVOUR"]
compiler_cache = false
headers = "include"
artifact = "small"
namespace = "org.example.small"
version_file = "VERSION_NUMBER"
dependencies = ["org.example:other:1.0"]
pom = {{ description = "A small library" }}
allow = ["STL-SHARED", {{ rule = "ABI-SET", path = "jni/*" }}]
size_budget = "1MB"
[[project.publish]]
url = "folder"
[[project.notify]]
url = "{receiver.url}"
secret = "{receiver.secret}"

[[project]]
name = "with-cmake"
source = "source"
branches = ["side", "new/last"]
recipe = "cmake"
cmake_dir = "absent"
group = "org.example"

[[project]]
name = "with-onnxruntime"
source = "source"
branches = ["side", "new/last"]
recipe = "onnxruntime"
packager = "builtin"
qnn = "absent"
"""
INTERRUPTED = f"""
echo before the upgrade
[ $AAR_ABI != {RETRIED} ] || ! first kill || kill -9 $$
[ $AAR_ABI = {DONE} ] || {{ touch "$ROOT/building-$AAR_ABI"; gate never; }}
"""
NOTE_THE_START = 'echo $AAR_ABI $AAR_JOBS >> "$ROOT/starts-$(git rev-parse HEAD)"'


def program_of(release, folder):
    """The command that runs that commit's code."""
    archive = ["git", "-C", ROOT, "archive", "-o", folder / "code.zip", release, "agent"]
    if subprocess.run(archive, capture_output=True).returncode != 0:
        missing(f"Commit {release} of this repository's history")
    shutil.unpack_archive(folder / "code.zip", folder)
    python = ["env", "-C", folder, sys.executable]  # the current folder comes first on the path
    assert sh(*python, "-c", "import agent; print(*agent.__path__)") == str(folder / "agent")
    return [*python, "-m", "agent"]


def settle(daemon, count):
    """All runs, once there are at least that many and each has ended."""

    def ended():
        runs = daemon.runs()
        return len(runs) >= count and all(run["finished_at"] for run in runs) and runs

    return wait_for(ended)


def logs_of(daemon, run):
    path = f"/api/runs/{run['id']}/logs"
    names = (f"{log['name']}?attempt={log['attempt']}" for log in daemon.request(path))
    return {name: daemon.read(f"{path}/{name}") for name in names}


def publications(project):
    """Each published file but the metadata, with a time that shows whether it was rewritten."""
    paths = (*project.state.glob("maven/**/small-*"), *project.root.glob("folder/**/small-*"))
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def known_fields(new, old):
    """`new` without the fields that were added since `old` was written."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: known_fields(new[key], old[key]) for key in new.keys() & old.keys()}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(known_fields, new, old))
    return new


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.heavy
def test_todays_daemon_goes_on_where_a_released_one_was_killed(
    release, tmp_path, tmp_path_factory, receiver
):
    released = program_of(release, tmp_path_factory.mktemp("release"))
    projects = PROJECTS.format(receiver=receiver)
    project = Project(tmp_path, files={"include/tiny.h": ""}, project=projects)
    project.settings(build_abis=ABIS, build_params=["-g"], android_min_sdk_version=26)
    project.git("tag", "v0.9")
    project.git("branch", "side")

    with project.daemon(program=released) as old:
        settle(old, 4)
        project.git("tag", "v1.0")
        finished = settle(old, 5)
        logs = [logs_of(old, run) for run in finished]
        wait_for(lambda: len(receiver.events("run.succeeded")) == 3)
        wait_for(lambda: not old.request("/api/deliveries?state=pending"))

        receiver.respond = lambda _: 503
        project.hook(INTERRUPTED)
        head = project.commit()
        wait_for(lambda: len(list(tmp_path.glob("building-*"))) == 2)
        wait_for(lambda: old.runs(commit=head)[0]["abis"][DONE]["state"] == "succeeded")
        old.request("/api/pause", {})
        project.git("branch", "new/queued", "side")
        old.wait("queued", ref="refs/heads/new/queued")
        (interrupted,) = old.runs(commit=head)
        pending = old.request("/api/deliveries?state=pending")
        old.stop(signal.SIGKILL)
    published = publications(project)
    assert [run["state"] for run in finished if run["project"] == "tiny"] == ["succeeded"] * 3
    assert "abi.retrying" in [delivery["type"] for delivery in pending]

    receiver.respond = None
    project.hook(NOTE_THE_START)
    project.configure(projects, limits="builds = 1\njobs = 8")  # each build's share is all 8
    project.git("tag", "v1.1", "side")
    with project.daemon() as new:
        # Each project has looked at all of its other refs by the time that it finds this one.
        project.git("branch", "new/last", "side")
        wait_for(lambda: len(new.runs(ref="refs/heads/new/last")) == 3)
        runs = {run["id"]: run for run in settle(new, 11)}

        # History stays as it was.
        assert new.token == old.token
        for run, its_logs in zip(finished, logs, strict=True):
            assert known_fields(runs.pop(run["id"]), run) == run
            assert logs_of(new, run) == its_logs
        for run in (run for run in finished if run["artifact"]):
            aar = Path(run["artifact"]["path"])
            assert new.read(f"/{aar.relative_to(project.state)}") == published[aar][0]
            assert new.request(f"/api/runs/{run['id']}/republish", {})["state"] == "succeeded"

        # The interrupted run builds what was missing, with fewer jobs where memory ran out.
        resumed = runs.pop(interrupted["id"])
        assert resumed["state"] == "succeeded", resumed["error"]
        starts = (tmp_path / f"starts-{head}").read_text().splitlines()
        assert sorted(starts) == [f"{BUILDING} 8", f"{RETRIED} 4"]
        assert resumed["abis"][RETRIED]["attempts"] == 2
        assert b"before the upgrade" in logs_of(new, resumed)[f"{DONE}?attempt=1"]
        assert resumed["artifact"]["path"].endswith("-2.aar")  # the snapshot's second build
        assert resumed["change"] is not None  # so the last publication is remembered
        assert [target["state"] for target in resumed["targets"]] == ["succeeded"]

        # Nothing else is built but what is new: neither `side` nor the tags v0.9 and v1.0.
        assert sorted((run["project"], run["ref"], run["state"]) for run in runs.values()) == [
            ("tiny", "refs/heads/new/last", "succeeded"),
            ("tiny", "refs/heads/new/queued", "succeeded"),
            ("tiny", "refs/tags/v1.1", "succeeded"),
            ("with-cmake", "refs/heads/new/last", "failed"),
            ("with-onnxruntime", "refs/heads/new/last", "failed"),
        ]
        assert published.items() <= publications(project).items()

        wait_for(lambda: not new.request("/api/deliveries?state=pending"))
    arrivals = Counter(request.id for request in receiver.accepted)
    assert {delivery["event_id"] for delivery in pending} <= arrivals.keys()
    assert set(arrivals.values()) == {1}
