"""Gets an ABI's workspace ready for a build, keeping what can be kept."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from agent import files
from agent.errors import AgentError, SourceError
from agent.logs import log
from agent.model import Blob, PinnedSource
from agent.native import shelf, stamp
from agent.native.build_graph import BuildGraph, graph_from, graph_in
from agent.native.fingerprint import Setup
from agent.native.seal import Seal
from agent.native.staleness import LastBuild
from agent.native.stamp import Stamp
from agent.process.output import BuildLog
from agent.process.sandbox import Sandbox
from agent.recipes.base import Workspace
from agent.source.checkout import check_out, ignored_files
from agent.source.inputs import matcher
from agent.source.mirror import Mirror
from agent.source.tree import differences
from agent.store.cache import Cache
from agent.tasks import uninterrupted

_COMPILED = (".o", ".a", ".so")


@asynccontextmanager
async def prepared(
    space: Workspace,
    mirror: Mirror,
    cache: Cache,
    setup: Setup,
    output: BuildLog,
    sandbox: Sandbox | None,
) -> AsyncIterator[None]:
    """Whatever a clean build would not have made in the same way is gone before the build."""
    request, seal = space.request, Seal(space.root / "seal")
    setup = setup | {"the place of its folders": files.digest(space.source, space.build_dir)}
    setup |= {"`sandbox`": "on"} if sandbox else {}
    update = partial(check_out, mirror, request.pinned, space.source, sandbox=sandbox)
    reason, built = await uninterrupted(asyncio.to_thread(_choose_folder, space, setup, seal))
    if not reason and seal.is_open and await _has_unsealed_products(space, seal):
        reason = "the last build was killed, so its files cannot be checked"
    seal.open()
    try:
        if not (reason or request.in_place):
            await update(pristine=False)
            reason = await _remove_stale(space, mirror, seal, built, sandbox)
        if reason:
            if branch := await uninterrupted(asyncio.to_thread(shelf.make_way, space)):
                output.note(f"aar-agent: putting {branch}'s build folder aside, because {reason}")
                log.info("putting the build folder aside", branch=branch, because=reason)
                seal.open()
            elif space.build_dir.exists():
                output.note(f"aar-agent: emptying the build folder, because {reason}")
                log.info("emptying the build folder", because=reason)
            files.remove(space.root / stamp.NAME)
            if not request.in_place:
                await update(pristine=True)
            if sandbox and request.clean:
                await uninterrupted(asyncio.to_thread(files.remove, sandbox.home))
        await uninterrupted(asyncio.to_thread(_reset, space, cache, bool(reason)))
        Stamp(setup, request.pinned, request.branch).write(space.root)
        yield
    finally:
        await uninterrupted(_close(seal, space))


def _choose_folder(
    space: Workspace, setup: Setup, seal: Seal
) -> tuple[str | None, PinnedSource | None]:
    """Returns the reason to wipe it, and what it last built.

    CMake remembers old values, so a new `setup` starts afresh.
    """
    space.root.mkdir(parents=True, exist_ok=True)
    shelf.bring_back(space, setup)
    if space.request.clean:
        return "this is a clean build", None
    if not (space.root / stamp.NAME).exists():
        # In place, a folder that upstream's script left is as good as one of ours.
        return None if space.request.in_place else "there is no record of how it was set up", None
    if not (last := Stamp.of(space.root)):
        return "another version of aar-agent set it up", None
    if changed := [name for name in setup | last.setup if setup.get(name) != last.setup.get(name)]:
        return f"{' and '.join(changed)} changed", None
    return seal.why_broken(), last.built


async def _remove_stale(
    space: Workspace,
    mirror: Mirror,
    seal: Seal,
    built: PinnedSource | None,
    sandbox: Sandbox | None,
) -> str | None:
    """Returns the reason, if all of the build folder has to go."""
    request = space.request
    graphs = await asyncio.to_thread(_graphs_of, space, seal) if built != request.pinned else []
    if not (built and graphs):
        return None
    if built.modules.keys() != request.pinned.modules.keys():
        return "a submodule was added or removed"
    try:
        changes = await differences(mirror, built, request.pinned)
    except SourceError:
        return "the commit that it was built from is gone"

    def act() -> str | None:
        is_no_input = matcher(request.no_inputs)
        inputs = [change for change in changes if not is_no_input(change.path)]
        for graph in graphs:
            last = LastBuild(graph, space.source, request.recipe, seal.paths)
            verdict = (replace(last, is_visible=sandbox.shows) if sandbox else last).judge(inputs)
            if verdict.wipe_because:
                return verdict.wipe_because
            for path in filter(space.may_remove, verdict.remove):
                files.remove(path)
        return None

    return await uninterrupted(asyncio.to_thread(act))


def _graphs_of(space: Workspace, seal: Seal) -> list[BuildGraph]:
    """A script may have chosen a subfolder, or an ignored folder in the checkout."""
    folders = {space.build_dir, *space.build_dir.glob("*/")}
    folders |= {Path(p).parent for p in seal.paths if p.endswith(("/build.ninja", "/Makefile"))}
    found: list[BuildGraph] = []
    for folder in sorted(folders):  # one inside another belongs to a dependency
        if not any(folder.is_relative_to(graph.folder) for graph in found):
            found += filter(None, [graph_in(folder)])
    if not found and any(path.endswith(_COMPILED) for path in seal.paths):  # by make, for one
        return [graph_from((Path(p) for p in seal.paths if p.endswith(".d")), space.source)]
    return found


async def _has_unsealed_products(space: Workspace, seal: Seal) -> bool:
    try:
        unsealed = await asyncio.to_thread(seal.unsealed, await _kept(space))
    except SourceError:
        return True
    return any(path.endswith((*_COMPILED, "/CMakeCache.txt", ".cmake")) for path in unsealed)


async def _close(seal: Seal, space: Workspace) -> None:
    with suppress(AgentError, OSError):  # an open seal is no worse than after a kill
        await asyncio.to_thread(seal.close, await _kept(space))


async def _kept(space: Workspace) -> list[Path]:
    """What builds leave. The folders of `package` are the user's, whose tools may work in them."""
    request = space.request
    ignored = []
    if not request.in_place:
        confined = bool(request.isolation)
        ignored = await ignored_files(request.pinned, space.source, confined=confined)
    return ignored if request.build_dir else [space.build_dir, *ignored]


def _reset(space: Workspace, cache: Cache, wipe: bool) -> None:
    if wipe:
        files.remove(space.build_dir)
    space.build_dir.mkdir(parents=True, exist_ok=True)
    files.empty_folder(space.out)
    if space.jni_headers:
        _mirror_blobs(space.request.jni_headers or {}, cache, space.jni_headers)


def _mirror_blobs(wanted: dict[str, Blob], cache: Cache, folder: Path) -> None:
    """Unchanged files keep their times, or everything that includes them would recompile."""
    folder.mkdir(exist_ok=True)
    for name in os.listdir(folder):
        if name not in wanted or files.file_digest(folder / name) != wanted[name].sha256:
            files.remove(folder / name)
    for name, blob in wanted.items():
        if not (folder / name).exists():
            shutil.copyfile(cache.blob_path(blob), folder / name)
