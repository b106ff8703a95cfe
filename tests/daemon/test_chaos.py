"""kill -9 at random points of a stream of commits, with flaky builds and a flaky receiver.

AAR_CHAOS_KILLS and AAR_CHAOS_SEED choose another run than the usual 10 kills.
"""

import hashlib
import json
import os
import random
import signal
import sqlite3
import time
import zipfile
from collections import defaultdict
from contextlib import closing
from xml.etree import ElementTree

import pytest

from tests.process.test_supervise import alive
from tests.support.machine import wait_for
from tests.support.project import Daemon, Project
from tests.support.receiver import DROP, Receiver

KILLS = int(os.environ.get("AAR_CHAOS_KILLS", "10"))
SEED = int(os.environ.get("AAR_CHAOS_SEED", "1"))

# Each build leaves a detached child that ignores TERM, and notes any build of an earlier daemon
# that is still alive. One first attempt in four fails.
HOOK = """
for pid in $(awk -v me=$GENERATION '$1 != me { print $2 }' "$ROOT/pids" | tail -n 30); do
  ! grep -qa "$ROOT" /proc/$pid/environ 2>/dev/null || echo $pid >> "$ROOT/overlaps"
done
(trap '' TERM; setsid sleep 600 & echo $GENERATION $! >> "$ROOT/pids")
echo $GENERATION $$ >> "$ROOT/pids"
key=$(git rev-parse HEAD)-$AAR_ABI-$(git tag --points-at HEAD)
[ $(( $(echo $key | cksum | cut -d' ' -f1) % 4 )) != 0 ] || ! first $key || exit 75
"""


def check_repository(root):
    """Whatever metadata names is whole, and a release's folder is whole or absent."""
    for metadata in root.glob("org/example/tiny/maven-metadata.xml"):
        for version in ElementTree.parse(metadata).iter("version"):
            assert (metadata.parent / version.text).is_dir()
    for folder in root.glob("org/example/tiny/[0-9]*"):
        names = [f"tiny-{folder.name}.{extension}" for extension in ("aar", "pom")]
        if folder.name.endswith("SNAPSHOT"):
            listed = [ElementTree.parse(path) for path in folder.glob("maven-metadata.xml")]
            files = [entry for tree in listed for entry in tree.iter("snapshotVersion")]
            parts = [
                [e.findtext(key) for key in ("value", "classifier", "extension")] for e in files
            ]
            names = [f"tiny-{v}{f'-{c}' if c else ''}.{extension}" for v, c, extension in parts]
        for name in names:
            digest = hashlib.sha1((folder / name).read_bytes()).hexdigest()
            assert (folder / f"{name}.sha1").read_text() == digest


def stored_runs(project):
    """Only while no daemon runs. Read-only, so that recovering the log is left to the daemon."""
    with closing(sqlite3.connect(f"file:{project.state}/agent.db?mode=ro", uri=True)) as db:
        return [json.loads(row[0]) for row in db.execute("SELECT document FROM runs")]


@pytest.mark.heavy
@pytest.mark.timeout(600 + 20 * KILLS)
def test_nothing_is_lost_or_leaked(tmp_path):
    chance, moods = random.Random(SEED), random.Random(SEED)
    project = Project(tmp_path, abis=["x86", "x86_64"])
    (tmp_path / "pids").touch()
    project.hook(HOOK)
    tags, finished = set(), {}
    with Receiver(respond=lambda _: moods.choice([200] * 8 + [503, DROP])) as receiver:
        tables = f"""tags = ["v*"]
            [[project.publish]]
            url = "folder"
            [[project.notify]]
            url = "{receiver.url}"
            secret = "{receiver.secret}"
        """
        project.configure(tables, top="[retention]\nruns = 100000\nsnapshots = 3")
        with project.daemon({"GENERATION": "first"}) as daemon:
            daemon.wait(id=1)

        for generation in range(KILLS):
            daemon = Daemon(project.config, project.state, {"GENERATION": str(generation)})
            try:
                if chance.random() < 0.9:  # otherwise it dies while starting
                    daemon.ready()
                for _ in range(chance.randint(1, 3)):
                    head = project.commit()
                    if chance.random() < 0.15:
                        tags.add(tag := f"v0.{len(tags)}")
                        project.git("tag", tag)
                    time.sleep(chance.uniform(0, 1.2))  # the point of the kill, not a wait
            finally:
                daemon.stop(signal.SIGKILL)
            for root in (project.state / "maven", tmp_path / "folder"):
                check_repository(root)
            for run in stored_runs(project):
                for abi, status in run["abis"].items():
                    if status["state"] == "succeeded":
                        finished.setdefault((run["id"], abi), status)

        receiver.respond = None
        with project.daemon({"GENERATION": "last"}) as daemon:
            daemon.wait(commit=head, ref="refs/heads/main")
            wait_for(lambda: all(run["finished_at"] for run in daemon.runs()))
            wait_for(lambda: not daemon.request("/api/deliveries?state=pending"), 600)
    runs = stored_runs(project)

    assert not (tmp_path / "overlaps").exists()
    last = (tmp_path / "pids").read_text().split()[1::2][-30:]
    assert not any(map(alive, last))
    assert {run["state"] for run in runs} <= {"succeeded", "superseded"}
    released = [run["ref"] for run in runs if run["clean"] and run["state"] == "succeeded"]
    assert sorted(released) == sorted(f"refs/tags/{tag}" for tag in tags)
    for run in runs:  # an ABI that was finished at a kill was never built again
        for abi, status in run["abis"].items():
            assert finished.get((run["id"], abi), status) == status
        for step in run["steps"]:
            twins = [s for s in run["steps"] if s["abi"] and s["abi"] == step["abi"]]
            assert sum(s["state"] == "succeeded" for s in twins) <= 1

    ids = defaultdict(set)
    for request in receiver.requests:
        ids[request.json["type"], request.json["data"]["id"]].add(request.id)
    delivered = {(event["type"], event["data"]["id"]) for event in receiver.events()}
    for run in runs:
        for kind in ("queued", *(["started"] if run["started_at"] else []), run["state"]):
            assert (f"run.{kind}", run["id"]) in delivered
            assert len(ids[f"run.{kind}", run["id"]]) == 1

    newest = max((run for run in runs if run["ref"] == "refs/heads/main"), key=lambda r: r["id"])
    for root in (project.state / "maven", tmp_path / "folder"):
        check_repository(root)
        folder = root / "org/example/tiny/1.0.0-SNAPSHOT"
        value = ElementTree.parse(folder / "maven-metadata.xml").findtext(".//value")
        aar = folder / f"tiny-{value}.aar"
        assert hashlib.sha256(aar.read_bytes()).hexdigest() == newest["artifact"]["sha256"]
        assert zipfile.ZipFile(aar).testzip() is None
    print(f"{KILLS} kills, {len(runs)} runs, {len(tags)} releases, {len(delivered)} events")
