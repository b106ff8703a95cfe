"""The command line, with a report on stderr whenever something holds up its event loop.

asyncio's own check for slow callbacks goes by the wall clock, which on a busy machine mostly
measures other processes. This one goes by the CPU time of the loop's thread. Test files are too
small to make any file operation slow, so those that take long on real trees are reported by name.
"""

import asyncio
import os
import sys
import time
import traceback
import warnings

REPORT = "The event loop was held up by "
CPU_SECONDS = 0.25
WALL_SECONDS = 10  # for a callback that waits, and so uses no CPU
BLOCKING = {  # audit events
    *("shutil.rmtree", "shutil.copyfile", "shutil.copytree", "shutil.move"),
    *("shutil.make_archive", "shutil.unpack_archive", "os.walk", "pathlib.Path.rglob"),
    *("os.system", "sqlite3.connect", "socket.getaddrinfo", "socket.gethostbyname"),
}


def report(cause):
    os.write(2, f"{REPORT}{cause}\n".encode())


def report_blocking_call(event, _arguments):
    if event in BLOCKING and asyncio._get_running_loop():
        callers = [frame for frame in traceback.extract_stack() if "/agent/" in frame.filename]
        places = (f"{f.filename.rpartition('/agent/')[2]}:{f.lineno}" for f in callers[:-4:-1])
        report(f"{event} at {' < '.join(places)}")


def timed(run):
    def run_and_report(handle):
        modules, cpu, wall = len(sys.modules), time.thread_time(), time.monotonic()
        run(handle)
        cpu, wall = time.thread_time() - cpu, time.monotonic() - wall
        # Some libraries are imported at their first use on purpose, which happens only once.
        if (cpu > CPU_SECONDS or wall > WALL_SECONDS) and len(sys.modules) == modules:
            task = getattr(handle._callback, "__self__", None)
            culprit = task if isinstance(task, asyncio.Task) else handle
            report(f"a slow callback ({cpu:.2f} s of CPU in {wall:.2f} s): {culprit!r}")

    return run_and_report


if __name__ == "__main__":
    from agent.cli import main

    warnings.simplefilter("error")  # as in the tests' own process
    sys.addaudithook(report_blocking_call)
    asyncio.Handle._run = timed(asyncio.Handle._run)
    main()
