"""Two daemons build the same small project for one ABI, one of them in the sandbox. The clock runs
from `git commit` to the run's end, and the figure is the difference of the medians. The larger
source shows the cost of checking what a build has left, which grows with the number of files.
"""

import time
from contextlib import ExitStack
from functools import partial

from tests.bench.measuring import Row, medians, publications, scratch
from tests.sandbox.projects import sandboxed

FILES = 10_000


def measure():
    many = {f"ballast/{number // 20}/{number}.h": "" for number in range(FILES)}
    return [
        Row("What the sandbox adds to a build", "s", _added({}), target=0.030),
        Row(f"The same, with {FILES:,} files in the source", "s", _added(many)),
    ]


def _added(files):
    with scratch() as root, ExitStack() as stack:
        contenders = []
        for name, keys in {"inside": "sandbox = true", "outside": ""}.items():
            project = sandboxed(root / name, keys=keys, files=files)
            stack.enter_context(project.daemon())
            (published := stack.enter_context(publications(project)))()
            contenders.append(partial(_commit_to_published, project, published))
        inside, outside = medians(31, *contenders)
    return inside - outside


def _commit_to_published(project, published):
    time.sleep(0.3)  # commits come to an idle server
    start = time.time()
    project.commit()
    return published() - start
