"""Ten variants of one ABI each ship the same 1 GB of random bytes, committed to plain git, as an
asset. They are built from an empty state folder, and the peer is the same project with one variant.
The engine runs in this process, which counts each time that git writes the file and each time that
its bytes pass through the compressor. The clock runs until the last publication.
"""

import asyncio
import random
import shutil
import time

import pytest

from tests.bench.measuring import SMOKE, Row, scratch
from tests.support.counting import counting
from tests.support.project import Project

_ASSET, _MB, _VARIANTS = "assets/model.bin", 10**6, 10
# At most: each variant's checkout, AAR and published AAR; the source, the mirror and the cache.
_COPIES = 3 * _VARIANTS + 5


def measure(megabytes=5 if SMOKE else 1000):
    size = megabytes * _MB
    with scratch() as root:
        if shutil.disk_usage(root).free < (needed := _COPIES * size):
            pytest.skip(f"it needs {needed / 10**9:g} GB of free disk")
        project = _project(root, megabytes)
        one, _ = _build(project, size)
        for number in range(1, _VARIANTS):
            project.settings(f"variant{number}", build_params=[f"-DVARIANT={number}"])
        ten, counts = _build(project, size)
    work = f"Ten variants that share a {megabytes / 1000:g} GB asset"
    return [
        Row(f"{work}: times that it is exported", "", counts["export"], target=1),
        Row("Times that it is compressed", "", counts["deflate"], target=1),
        Row("Copies of it in the ABIs' private checkouts", "", counts["checkout"]),
        Row("Building and publishing all ten", "s", ten, "one variant", one),
    ]


def _project(root, megabytes):
    project = Project(root, files={_ASSET: ""}, project='assets = "assets"')
    chance = random.Random(1)
    with (project.source / _ASSET).open("wb") as file:
        file.writelines(chance.randbytes(_MB) for _ in range(megabytes))
    project.git("config", "core.compression", "0")  # it would gain nothing, and take a minute
    project.commit({})
    return project


def _build(project, size):
    with counting(_ASSET, size) as counts:
        start = time.monotonic()
        runs = asyncio.run(project.runs())
        seconds = time.monotonic() - start
    for run in runs:
        assert run.state == "succeeded", run.error
        assert run.artifact.size > size
    shutil.rmtree(project.state)
    return seconds, counts
