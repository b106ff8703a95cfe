"""The agent, and a Buildbot master and worker, each build three commits for four ABIs and are
then left alone. The figure is the resident memory of all their processes, read once a second.
"""

import time

from agent.model import ABIS
from tests.bench.buildbot import buildbot
from tests.bench.measuring import Row, family_memory, medians, publications, scratch
from tests.support.project import Project, commit, git


def measure():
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
    return [Row("Idle memory", "MiB", ours, "Buildbot master and worker", theirs, 0.45)]
