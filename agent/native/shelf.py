"""Keeps the build folders of other branches, so that they can take turns. All of it blocks.

A build folder works only at the path where it was made, so it is moved away and back.
"""

import shutil
from pathlib import Path

from agent import files
from agent.native import stamp
from agent.native.fingerprint import Setup
from agent.native.stamp import Stamp
from agent.recipes.base import Workspace
from agent.recipes.request import AbiRequest

FOLDER = "shelf"
_MOVED = ("source", "source.git", "build", "jni-headers", "seal", "seal.open")
_ROOM = 10  # times a folder's size must be free: the other ABIs are about to do the same


def bring_back(space: Workspace, setup: Setup) -> None:
    """Put in place the folder that suits the build best: its own branch's, or one set up alike."""
    request, own = space.request, _place_of(space, space.request.branch)
    fitting = [] if request.clean else [each for each in _kept(space) if _fits(each, setup)]
    if own in fitting or (fitting and not _fits(space.root, setup)):
        _put_aside(space)
        _move(own if own in fitting else fitting[0], space.root)
    files.remove(own)
    _tidy(space)


def make_way(space: Workspace) -> str | None:
    """Returns the branch, if the present folder is another one's and has been kept for it."""
    branch = _put_aside(space)
    _tidy(space)
    return branch


def _put_aside(space: Workspace) -> str | None:
    request, last = space.request, Stamp.of(space.root)
    if not last or last.branch in (None, request.branch) or not _capacity(request):
        return None
    size = sum(files.size_of(space.root / name) for name in _MOVED)
    if shutil.disk_usage(space.root).free < _ROOM * size:
        return None
    _move(space.root, files.empty_folder(_place_of(space, last.branch)))
    return last.branch


def _capacity(request: AbiRequest) -> int:
    """Whoever asks for a clean build has a reason to distrust the other folders too."""
    if request.in_place or request.build_dir or (request.clean and not request.is_tag):
        return 0
    return request.limits.build_folders - 1


def _tidy(space: Workspace) -> None:
    """Only the latest stay."""
    whole = [each for each in _kept(space) if Stamp.of(each)]
    for each in set(_kept(space)) - set(whole[: _capacity(space.request)]):
        files.remove(each)


def _kept(space: Workspace) -> list[Path]:
    """The last one first. A name with a dot is one that housekeeping is removing."""
    return sorted((space.root / FOLDER).glob("[!.]*"), key=lambda each: -each.stat().st_mtime_ns)


def _place_of(space: Workspace, branch: str | None) -> Path:
    return space.root / FOLDER / files.digest(branch)[:16]


def _fits(folder: Path, setup: Setup) -> bool:
    return bool((last := Stamp.of(folder)) and last.setup == setup)


def _move(origin: Path, target: Path) -> None:
    """Neither has a stamp meanwhile, so after a crash no mixture of the two is trusted."""
    record = (origin / stamp.NAME).read_bytes()
    for folder in (origin, target):
        files.remove(folder / stamp.NAME)
    for name in _MOVED:
        files.remove(target / name)
        if (origin / name).exists():
            (origin / name).rename(target / name)
    files.write_atomically(target / stamp.NAME, record)
