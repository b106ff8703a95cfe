"""The agent, and a Buildbot master and worker, each build three commits for four ABIs and are
then left alone. The figure is the resident memory of all their processes, read once a second.

Then the agent builds 50 local repositories and is left alone for twice the default `poll`. The
figure is its CPU time and that of all the processes that it started, over the time that passed.
"""

import shutil
import time

from agent.model import ABIS
from agent.plan.configuration import load_config
from tests.bench.buildbot import buildbot
from tests.bench.measuring import (
    SMOKE,
    Row,
    family_cpu,
    family_memory,
    medians,
    publications,
    scratch,
)
from tests.support.project import Project, commit, git

PROJECTS = 50
_TABLE = """
[[project]]
name = "{name}"
source = "{name}"
settings = "{name}-settings"
command = ["./build.sh"]
group = "org.example"
"""


def measure():
    return [_memory(), _cpu()]


def _cpu():
    with scratch() as root:
        project, names = Project(root), [f"project-{n}" for n in range(1, PROJECTS)]
        for name in names:
            git(root, "clone", "-q", project.source, name)
            shutil.copytree(root / "settings", root / f"{name}-settings")
        project.configure("".join(_TABLE.format(name=name) for name in names))
        window = load_config(project.config).projects[0].poll * (1 if SMOKE else 2)
        with project.daemon() as daemon, publications(project) as published:
            for _ in range(PROJECTS):
                published()
            before, start = family_cpu(daemon.process.pid), time.monotonic()
            time.sleep(window)
            share = (family_cpu(daemon.process.pid) - before) / (time.monotonic() - start)
    return Row(f"Idle CPU with {PROJECTS} projects", "% of a core", 100 * share, target=1)


def _memory():
    with scratch() as root:
        project = Project(root / "agent", ABIS)
        git(root, "clone", "-q", project.source, "theirs")
        with (
            buildbot(root, root / "theirs") as peer,
            project.daemon() as daemon,
            publications(project) as published,
        ):
            published()
            for _ in range(2):
                project.commit()
                published()
                commit(root / "theirs", {})
                peer.wait()

            def after_a_pause(*pids):
                time.sleep(0.5)
                return family_memory(*pids)

            ours, theirs = medians(
                5, lambda: after_a_pause(daemon.process.pid), lambda: after_a_pause(*peer.pids)
            )
    return Row("Idle memory", "MiB", ours, "Buildbot master and worker", theirs, 0.45)
