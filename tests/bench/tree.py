"""Two daemons follow repositories of 10,000 and of 100,000 small files, in folders of 100, and
have built them once for one ABI. The clock runs from moving the branch to a commit that changes
one C file, to the publication; the user's own `git commit` is left out.
"""

import itertools
import time
from contextlib import contextmanager

from tests.bench.measuring import Row, medians, publications, scratch
from tests.support.machine import sh
from tests.support.project import Project


def measure():
    with _source_of(10_000) as small, _source_of(100_000) as large:
        ours, peer = medians(5, large, small)
    work = "One file changed in a source of 100,000 files"
    return [Row(work, "s", ours, "the same in 10,000 files", peer, 10)]


@contextmanager
def _source_of(count):
    edits = itertools.count(1)
    with scratch() as root:
        project = Project(root)
        _import(project, {f"data/{n // 100}/{n}.txt": f"{n}\n" for n in range(count)})
        project.git("update-ref", "refs/heads/main", "refs/next")
        with project.daemon(), publications(project) as published:
            published()

            def change():
                _import(project, {"tiny.c": f"int answer(void) {{ return {next(edits)}; }}\n"})
                time.sleep(1)  # commits come to an idle daemon
                start = time.time()
                project.git("update-ref", "refs/heads/main", "refs/next")
                return published() - start

            yield change


def _import(project, files):
    """Make a commit on top of main as `refs/next`, without the cost of a working tree."""
    lines = ["commit refs/next", "committer Test <test@example.org> now", "data 6", "Change"]
    lines.append("from refs/heads/main")
    for path, text in files.items():
        lines += [f"M 644 inline {path}", f"data {len(text)}", text]
    stream = "\n".join(lines) + "\n"
    sh("git", "-C", project.source, "fast-import", "--quiet", "--date-format=now", input=stream)
