"""Commits that each change one of 50 C files alternate between main and a release branch, which has
another version and its own edits to ten others. Before and after, they all go to main.
"""

import itertools
import statistics

from tests.bench.generated import c_file, generated_project, timed_commit
from tests.bench.measuring import Row, publications, repeats, scratch
from tests.support.project import commit


def measure():
    edits = itertools.count(1)
    with scratch() as root:
        project = generated_project(root, 50, 60, 'java = ["java"]\nbranches = ["main", "v*"]\n')
        main, release = project.source, root / "release"
        project.git("worktree", "add", "-qb", "waiting", release)
        older = {path: text for n in range(1, 11) for path, text in c_file(n, 1).items()}
        commit(release, older | {"VERSION_NUMBER": "0.9.0\n"})
        with project.daemon(), publications(project) as published:

            def commits(*folders):
                order = folders * repeats(6)
                return [timed_commit(each, c_file(0, next(edits)), published) for each in order]

            published()
            on_one = commits(main)
            project.git("branch", "-m", "waiting", "v0.9")
            published()
            alternating = commits(main, release)
            on_one += commits(main)
    ours, peer = statistics.median(alternating), statistics.median(on_one)
    work = "Commits that alternate between main and a release branch"
    return [Row(work, "s", ours, "the same on one branch", peer, 1.5)]
