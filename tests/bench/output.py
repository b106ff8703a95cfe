"""A build script runs `cat` on 100 MB of compiler-like lines, and the clock runs from just before
that until the log on disk, with secrets masked, holds it all. The peer is the same `cat` into a
file. Memory is the daemon's peak over all rounds, less its size after a quiet build.
"""

import subprocess
import time

from tests.bench.measuring import Row, medians, memory, publications, scratch, stopwatch
from tests.support.machine import write
from tests.support.project import BUILD, Project

SIZE = 100_000_000
_LINE = "[{0}/1000] Building C object CMakeFiles/library.dir/src/kernels/part{0}.c.o"


def measure():
    with scratch() as root, stopwatch(root) as (stamp, read_stamp):
        block = "".join(_LINE.format(n).ljust(99, ".") + "\n" for n in range(1000))
        with (text := root / "text").open("w") as file:
            file.writelines([block] * (SIZE // len(block)))
        noise = f"{stamp}\ncat '{text}'\n"
        write(root, {"peer.sh": f"#!/bin/bash\n{noise}{stamp}\n"})
        script = "#!/bin/bash\n" + BUILD.format(root=root)
        project = Project(root, files={"build.sh": script})
        with project.daemon() as daemon, publications(project) as published:
            published()
            quiet = memory(daemon.process.pid)
            project.hook(noise)

            def through_the_agent():
                log = project.state / f"runs/{daemon.runs()[0]['id'] + 1}/x86_64.1.log"
                project.commit()
                start = read_stamp()
                while log.stat().st_size < SIZE:
                    assert time.time() < start + 90, "the log is incomplete"
                    time.sleep(0.002)
                seconds = time.time() - start
                published()
                log.unlink()
                return seconds

            def into_a_file():
                with (copy := root / "copy").open("wb") as file:
                    subprocess.run([root / "peer.sh"], stdout=file, check=True)
                copy.unlink()
                start, end = read_stamp(), read_stamp()
                return end - start

            ours, theirs = medians(7, through_the_agent, into_a_file)
            growth = memory(daemon.process.pid, "VmHWM") - quiet
    return [
        Row("100 MB of build output", "s", ours, "`cat` into a file", theirs, 5),
        Row("The daemon's growth in memory meanwhile", "MiB", growth, target=20),
    ]
