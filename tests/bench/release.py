"""A daemon with an empty state folder builds 50 C files for four ABIs and 60 Java classes, from the
branch's creation to the publication. Then that commit is tagged, and the release is timed in the
same way. It must compile every file again, and give the same AAR.
"""

import time

from agent.model import ABIS
from tests.bench.generated import generated_project
from tests.bench.measuring import PAUSE, Row, medians_of, publications, repeats, scratch


def measure():
    release, cold = medians_of(_both() for _ in range(repeats(5)))
    return [Row("A release", "s", release, "a cold build of its commit", cold, 1.05)]


def _both():
    with scratch() as root:
        keys = 'java = ["java"]\nbranches = ["main"]\ntags = ["v*"]\n'
        project = generated_project(root, 50, 60, keys)
        project.git("branch", "-m", "main", "waiting")
        with project.daemon() as daemon, publications(project) as published:

            def timed(*command):
                time.sleep(PAUSE)
                start = time.time()
                project.git(*command)
                return published() - start

            cold, release = timed("branch", "main"), timed("tag", "v1.0.0")
            tagged, first = daemon.runs()
        assert tagged["artifact"]["sha256"] == first["artifact"]["sha256"]
        for abi in ABIS:
            log = project.state / f"runs/{tagged['id']}/{abi}.1.log"
            assert log.read_text().count("Building C object") == 50
        return release, cold
