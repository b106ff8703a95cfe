"""Makes a sandbox's folders safe for the daemon, which reads and writes them with its own rights.

A link there could lead it to any file, and a fifo could hold it for ever. A sweep runs while no
process of the sandbox lives, so what it has seen stays true until the next command. All of it
blocks.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agent.errors import BuildError
from agent.process.sandbox import Sandbox


def sweep(sandbox: Sandbox) -> None:
    """Take out special files, and the links that lead out of the folders."""
    roots = [root.resolve() for root in sandbox.writable if root.is_dir()]
    inside = (*roots, *(root.absolute() for root in sandbox.writable))
    try:
        odd = [path for root in roots for path in _odd_entries(root)]
        for path in [path for path in odd if not _leads_inside(path, inside)]:
            sandbox.swept[path] = os.readlink(path) if path.is_symlink() else None
            _open_up(path.parent)
            path.unlink()
    except OSError as error:
        raise BuildError(
            f"What the build left in {os.path.commonpath(roots)} cannot be checked: "
            f"{error.strerror}. Delete that folder."
        ) from None


def put_back(sandbox: Sandbox) -> None:
    """For the next command, inside whose sandbox the links can do no harm."""
    links = [
        (path, to) for path, to in sandbox.swept.items() if path.parent.resolve() == path.parent
    ]
    sandbox.swept.clear()
    for path, target in links:
        with suppress(OSError):
            if target:
                path.symlink_to(target)


def missing_from(output: Path, sandbox: Sandbox) -> Iterator[str]:
    """What the last sweep took out of a folder, also by way of the links in it."""
    if not sandbox.swept:
        return
    seen: set[Path] = set()
    waiting = [output]
    while waiting:
        path = waiting.pop()
        if (real := Path(os.path.realpath(path))) in seen:
            continue
        seen.add(real)
        if not sandbox.swept.keys().isdisjoint((real, *real.parents)):
            yield os.path.relpath(path, output) if path != output else path.name
        elif real.is_dir():
            waiting += path.iterdir()
            waiting += (path / each.name for each in sandbox.swept if each.parent == real)


def _odd_entries(root: Path) -> Iterator[Path]:
    folders = [str(root)]
    while folders:
        if not os.access(folder := folders.pop(), os.R_OK | os.X_OK):
            _open_up(folder)
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif not entry.is_file(follow_symlinks=False):
                    yield Path(entry.path)


def _open_up(folder: Path | str) -> None:
    os.chmod(folder, os.stat(folder).st_mode | stat.S_IRWXU)


def _leads_inside(link: Path, inside: tuple[Path, ...]) -> bool:
    """Each link is judged by its own text. Following it would not do: where one through
    /proc/self leads depends on who asks, and when."""
    if not link.is_symlink():
        return False
    place = link.parent
    for name in link.readlink().parts:
        if name == ".." and os.path.realpath(place) != str(place):
            return False
        place = place.parent if name == ".." else place / name
    return any(map(place.is_relative_to, inside))
