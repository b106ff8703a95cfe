"""The `cmake` recipe builds 300 generated C files of five functions each for four ABIs with
clang, from nothing and without ccache. The clock runs from the branch's creation to the
publication, so checkouts, configuring and packaging count. A launcher around each compile and link
of that same build notes its CPU time, and their sum divided by the cores is the floor.
"""

import time

from agent.model import ABIS
from agent.schedule.machine import default_jobs
from tests.bench.generated import generated_project
from tests.bench.measuring import SMOKE, Row, medians_of, publications, repeats, scratch
from tests.support.machine import need, sh

C_FILES = 15 if SMOKE else 300
# In C, since its own time counts against the agent 1,200 times.
_LAUNCHER = r"""
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (!vfork()) { execvp(argv[1], argv + 1); _exit(127); }
  int status;
  struct rusage used;
  wait3(&status, 0, &used);
  fprintf(fopen(LEDGER, "a"), "%f\n", used.ru_utime.tv_sec + used.ru_stime.tv_sec
          + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6);
  return status != 0;
}
"""


def measure():
    ours, floor = medians_of(_cold_build() for _ in range(repeats(3)))
    work = f"Cold build of 4 ABIs, {C_FILES} generated C files"
    return [Row(work, "s", ours, "the compilers' CPU time divided by the cores", floor, 1.15)]


def _cold_build():
    with scratch() as root:
        launcher, ledger = root / "launcher", root / "ledger"
        sh(need("cc"), f'-DLEDGER="{ledger}"', "-o", launcher, "-xc", "-", input=_LAUNCHER)
        toml = 'compiler_cache = false\nbranches = ["main"]\n'
        project = generated_project(root, C_FILES, toml=toml)
        launchers = [f"-DCMAKE_C_{tool}_LAUNCHER={launcher}" for tool in ("COMPILER", "LINKER")]
        project.settings(build_abis=ABIS, build_params=launchers)
        project.git("branch", "-m", "main", "waiting")
        with project.daemon(), publications(project) as published:
            start = time.time()
            project.git("branch", "main")
            seconds = published() - start
        costs = [float(line) for line in ledger.read_text().split()]
        assert len(costs) >= len(ABIS) * (C_FILES + 1)
        return seconds, sum(costs) / default_jobs()
