"""`aar-agent build` runs, with an empty state folder, a command that puts the libraries of ONNX
Runtime's published AAR in place; its classes and headers come from the source. The clock runs
from the first ABI's libraries being there to the publication, so compressing, the gate and the
checksums count; the libraries are already stripped. The peer zips the same files with `zipfile`
at level 6, and memory is sampled in runs of its own, since sampling takes CPU.
"""

import shutil
import subprocess
import time
import zipfile
from pathlib import Path

from agent.files import files_under
from agent.model import ABIS
from tests.bench.measuring import (
    MIB,
    Row,
    epoch,
    family,
    medians,
    medians_of,
    memory,
    repeats,
    scratch,
    stopwatch,
)
from tests.support.machine import AGENT, real_aar
from tests.support.project import Project

WORK = "Package, verify and publish ONNX Runtime's 132 MB of libraries"
_PROJECT = 'jars = ["classes.jar"]\nheaders = "headers"\nnamespace = "ai.onnxruntime"\n'


def measure():
    aar = real_aar("ort")
    with scratch() as root, stopwatch(root) as (stamp, read_stamp):
        with zipfile.ZipFile(aar) as archive:
            archive.extractall(unpacked := root / "unpacked")
        content = files_under(unpacked)
        files = {n: p.read_bytes() for n, p in content.items() if not n.startswith("jni/")}
        # Links, so that no ABI is still copying while another is being packaged.
        copy = f'cp -l "{unpacked}/jni/$AAR_ABI"/*.so "$AAR_OUT"'
        files["build.sh"] = f"#!/bin/bash\nset -e\n{copy}\n{stamp}\n"
        project = Project(root / "project", ABIS, files, project=_PROJECT)
        sizes = {}

        def publish():
            shutil.rmtree(project.state, ignore_errors=True)
            (run,) = project.build()
            sizes["ours"] = Path(run["artifact"]["path"]).stat().st_size / MIB
            return epoch(run["finished_at"]) - min(read_stamp() for _ in ABIS)

        def zip_only():
            start, path = time.time(), root / "peer.zip"
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=6) as archive:
                for name, file in content.items():
                    archive.write(file, name)
            sizes["theirs"] = path.stat().st_size / MIB
            return time.time() - start

        ours, theirs = medians(3, publish, zip_only, warm_up=False)
        own, together = medians_of(_peaks(project) for _ in range(repeats(3)))
    peer = "`zipfile` at level 6, only the zip"
    return [
        Row(WORK, "s", ours, peer, theirs, 0.4),
        Row("The size of that AAR", "MiB", sizes["ours"], peer, sizes["theirs"], 1.12),
        Row("The agent's peak memory meanwhile", "MiB", own, target=250),
        Row("The same with all its child processes", "MiB", together, target=250),
    ]


def _peaks(project):
    """The agent's own, and its family's, in which pages that they share count once."""
    shutil.rmtree(project.state)
    argv, own, together = [*AGENT, "build", "-c", project.config], 0, 0
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            own = max(own, memory(process.pid, "VmHWM"))
            together = max(together, sum(memory(pid, "Pss") for pid in family(process.pid)))
            time.sleep(0.005)
    assert process.returncode == 0
    return own, together
