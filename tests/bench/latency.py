"""The clock starts before `git commit` and stops at the first line of the first of four ABIs'
build scripts. Buildbot is told by `curl` in a post-commit hook, and its four builders update
their checkouts and run the same script; the agent has no hook. The floor is `git clone` of that
three-file repository and the start of the script, without the commit.
"""

import itertools
import subprocess
import time

from agent.model import ABIS
from tests.bench.buildbot import buildbot
from tests.bench.measuring import Row, medians, publications, scratch, stopwatch
from tests.support.machine import write
from tests.support.project import BUILD, Project, git

WORK = "`git commit` to the first build process"
_edits = itertools.count(1)


def measure():
    with scratch() as root, stopwatch(root) as (stamp, read_stamp):
        script = f"#!/bin/bash\n{stamp}\n" + '[ -n "$AAR_ABI" ] || exit 0\n'
        files = {"build.sh": script + BUILD.format(root=root)}
        project = Project(root / "agent", ABIS, files)
        git(root, "clone", "-q", project.source, "theirs")

        def first_of_four():
            return min(read_stamp() for _ in ABIS)

        def commit_to_script(source, finished):
            write(source, {"tiny.c": f"int answer(void) {{ return {next(_edits)}; }}\n"})
            time.sleep(1)  # commits come to an idle server
            start = time.time()
            git(source, "commit", "-qam", "Change")
            seconds = first_of_four() - start
            finished()
            return seconds

        def bare():
            clone = root / f"clone-{next(_edits)}"
            time.sleep(0.5)
            start = time.time()
            git(root, "clone", "-q", project.source, clone)
            subprocess.run([clone / "build.sh"], check=True)
            return read_stamp() - start

        with (
            buildbot(root, root / "theirs") as peer,
            project.daemon(),
            publications(project) as published,
        ):
            published()
            first_of_four(), first_of_four()  # of each one's first build
            ours, theirs, floor = medians(
                7,
                lambda: commit_to_script(project.source, published),
                lambda: commit_to_script(root / "theirs", peer.wait),
                bare,
            )
    return [
        Row(WORK, "s", ours, "Buildbot, with a hook", theirs, 1 / 10),
        Row(WORK, "s", ours, "a bare `git clone` and start of the script", floor, 5),
    ]
