"""Makes a sandbox's folders safe for the daemon, which reads and writes them with its own rights.

A link there could lead it to a secret, and a fifo could hold it for ever. A sweep runs while no
process of the sandbox lives, so what it has seen stays true until the next command.
"""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from agent.errors import BuildError
from agent.process.sandbox import Sandbox


def sweep(sandbox: Sandbox) -> list[Path]:
    """Remove what is no file, no folder and no harmless link, and return it. Blocks."""
    roots = [root.resolve() for root in sandbox.writable if root.is_dir()]
    inside = (*roots, *(root.absolute() for root in sandbox.writable))
    try:
        odd = [path for root in roots for path in _odd_entries(root)]
        unsafe = [path for path in odd if not _is_harmless(path, inside, sandbox)]
        for path in unsafe:
            _open_up(path.parent)
            path.unlink()
    except OSError as error:
        raise BuildError(
            f"What the build left in {os.path.commonpath(roots)} cannot be checked: "
            f"{error.strerror}. Delete that folder."
        ) from None
    return unsafe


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


def _is_harmless(link: Path, inside: tuple[Path, ...], sandbox: Sandbox) -> bool:
    """Each link is judged by its own text. Following it would not do: where one through
    /proc/self leads depends on who asks, and when."""
    if not link.is_symlink():
        return False
    place = link.parent
    for name in link.readlink().parts:
        if name == ".." and os.path.realpath(place) != str(place):
            return False
        place = place.parent if name == ".." else place / name
    if any(map(place.is_relative_to, inside)):
        return True
    return sandbox.names(place) and os.path.isfile(place) and sandbox.shows(place)
