"""One file changes in a project of 50 C files and 60 Java classes. The agent is timed from before
`git commit` to the publication, and then the peer builds the same change. Both first build ten
such changes, so that their JVMs are warm.
"""

import time

from tests.bench.generated import c_file, generated_project, java_file, timed_commit
from tests.bench.measuring import PAUSE, Row, medians_of, publications, repeats, scratch
from tests.bench.warm_gradle import warm_gradle

PEER = "four Ninjas and a warm Gradle"


def measure():
    with scratch() as root:
        project = generated_project(root, 50, 60, 'java = ["java"]\n')
        with project.daemon() as daemon, publications(project) as published:
            published()
            with warm_gradle(root) as peer:

                def rounds(change):
                    figures = []
                    for edit in range(1, repeats(10) + repeats(15) + 1):
                        ours = timed_commit(project.source, change(0, edit), published)
                        time.sleep(PAUSE)
                        figures.append((ours, *peer()))
                    return medians_of(figures[repeats(10) :])

                c_ours, c_theirs, ninjas = rounds(c_file)
                assert not any(abi["cached"] for abi in daemon.runs()[0]["abis"].values())
                java_ours, java_theirs, _ = rounds(java_file)
    work = "One C file of 50 changed, commit to published"
    return [
        Row(work, "s", c_ours, PEER, c_theirs, 0.35),
        Row(work, "s", c_ours, "the four Ninjas alone", ninjas, 1.5),
        Row("One Java file of 60 changed", "s", java_ours, PEER, java_theirs, 0.25),
    ]
