"""Runs one build command as its subreaper, and leaves no descendant behind.

Usage: python -I -S leader.py GRACE PROGRAM ARGUMENT...

Children that detach (setsid, double fork) return to this process, so the tree below it is the
whole build. The tree is ended when the command exits, and when standard input closes: that is
how the daemon cancels a build, and what happens by itself when the daemon is killed.

This starts before every build, so it imports next to nothing. A start takes 14 ms of CPU; with the
public `signal` and `ctypes` in place of `_signal` and `_ctypes` it takes 22 ms (Python 3.11).
"""

import _ctypes
import _signal as signal  # type: ignore[import-not-found]
import os
import select
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_KILL_PATIENCE = 10  # seconds; only a process stuck in the kernel outlives SIGKILL


def main() -> int:
    grace, argv = float(sys.argv[1]), sys.argv[2:]
    _become_subreaper()
    signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        command = os.posix_spawnp(
            argv[0],
            argv,
            os.environ,
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except OSError as error:
        os.write(2, os.fsencode(f"aar-agent: cannot run {argv[0]}: {error.strerror}\n"))
        return 127
    codes: dict[int, int] = {}
    while _reap(command, codes) and command not in codes:
        ready = select.select([0, signals], [], [])[0]
        if 0 in ready or set(os.read(signals, 4096)) != {signal.SIGCHLD}:
            break
    _end_descendants(grace, command, codes)
    code = codes.get(command, -signal.SIGKILL)
    return code if code >= 0 else 128 - code


def _become_subreaper() -> None:
    class Function(_ctypes.CFuncPtr):  # what `ctypes.CDLL` would define
        _flags_ = _ctypes.FUNCFLAG_CDECL

    Function(_ctypes.dlsym(_ctypes.dlopen(None), "prctl"))(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # type: ignore


def _reap(command: int, codes: dict[int, int]) -> bool:
    """Collect the children that have ended, and say whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                codes[command] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _end_descendants(grace: float, command: int, codes: dict[int, int]) -> None:
    deadline = time.monotonic() + grace
    asked: set[int] = set()
    pause = 0.001  # a sandbox's first process is still ending when its command has
    while _reap(command, codes) and time.monotonic() < deadline + _KILL_PATIENCE:
        if not (living := descendants(os.getpid())):
            _reap(command, codes)
            return
        late = time.monotonic() >= deadline
        for pid in living if late else living - asked:
            try:  # noqa: SIM105
                os.kill(pid, signal.SIGKILL if late else signal.SIGTERM)
            except OSError:
                pass
        asked = living
        time.sleep(pause)
        pause = min(2 * pause, 0.02)


def descendants(root: int) -> set[int]:
    """The processes below `root`, less a compiler cache server, which other builds share."""
    children: dict[int, list[int]] = {}
    for pid in pids():
        if fields := proc_file(pid, "stat").rpartition(b")")[2].split():
            children.setdefault(int(fields[1]), []).append(pid)
    found, parents = set(), [root]
    while parents:
        for pid in children.pop(parents.pop(), []):
            if not _is_cache_server(pid):
                found.add(pid)
                parents.append(pid)
    return found


def _is_cache_server(pid: int) -> bool:
    """One in a sandbox, which has a further pid there, serves nobody else."""
    if b"SCCACHE_START_SERVER=1" not in proc_file(pid, "environ").split(b"\0"):
        return False
    theirs, ours = (proc_file(each, "status").partition(b"NSpid:")[2] for each in (pid, "self"))
    return theirs.partition(b"\n")[0].count(b"\t") == ours.partition(b"\n")[0].count(b"\t")


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def proc_file(pid: int | str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


if __name__ == "__main__":
    os._exit(main())
