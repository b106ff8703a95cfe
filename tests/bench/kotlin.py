"""One of 60 Kotlin files changes. The agent is timed from before `git commit` to the publication,
after five such commits. The peer is `kotlinc` on the 60 files, which packages nothing.
"""

import itertools
import time

from tests.bench.generated import generated_project, kotlin_file, timed_commit
from tests.bench.measuring import Row, medians, publications, repeats, scratch
from tests.support.machine import TOOLS, need, sh


def measure():
    kotlinc, edits = need(str(TOOLS / "kotlin/libexec/kotlin/bin/kotlinc")), itertools.count(1)
    with scratch() as root:
        project = generated_project(root, 1, toml=f'java = ["java"]\nkotlinc = "{kotlinc}"\n')
        project.commit({path: text for n in range(60) for path, text in kotlin_file(n).items()})
        with project.daemon(), publications(project) as published:

            def commit_to_published():
                return timed_commit(project.source, kotlin_file(0, next(edits)), published)

            def cold():
                start = time.time()
                sh(kotlinc, project.source / "java", "-d", root / "classes")
                return time.time() - start

            published()
            for _ in range(repeats(5)):
                commit_to_published()
            ours, theirs = medians(5, commit_to_published, cold, warm_up=False)
    return [Row("One Kotlin file of 60 changed", "s", ours, "a cold kotlinc on them", theirs, 0.2)]
