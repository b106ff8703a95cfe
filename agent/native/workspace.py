"""Gets an ABI's workspace ready for a build, keeping what can be kept."""

import asyncio
import json
import os
import shutil
from pathlib import Path

from agent import files
from agent.logs import log
from agent.model import Blob
from agent.native.fingerprint import Setup
from agent.process.output import BuildLog
from agent.recipes.base import Workspace
from agent.source.checkout import check_out
from agent.source.mirror import Mirror
from agent.store.cache import Cache
from agent.tasks import uninterrupted


async def prepare(
    space: Workspace, mirror: Mirror, cache: Cache, setup: Setup, output: BuildLog
) -> None:
    """CMake remembers old values, so a new `setup` starts from nothing."""
    stamp = space.root / "setup"
    setup = setup | {"the place of its folders": files.digest(space.source, space.build_dir)}
    reason = _reason_to_wipe(space, stamp, setup)
    if reason:
        if space.build_dir.exists():
            output.note(f"aar-agent: emptying the build folder, because {reason}")
            log.info("emptying the build folder", because=reason)
        files.remove(stamp)
    if not space.request.in_place:
        await check_out(mirror, space.request.pinned, space.source, pristine=bool(reason))
    await uninterrupted(asyncio.to_thread(_reset, space, cache, bool(reason)))
    if not stamp.exists():  # one that is still there holds this same setup
        files.write_atomically(stamp, json.dumps(setup).encode())


def _reason_to_wipe(space: Workspace, stamp: Path, setup: Setup) -> str | None:
    if space.request.clean:
        return "this is a clean build"
    try:
        known = dict(json.loads(stamp.read_bytes()))
    except FileNotFoundError:
        # In place, a folder that upstream's script left is as good as one of ours.
        return None if space.request.in_place else "there is no record of how it was set up"
    except (TypeError, ValueError):
        return "another version of aar-agent set it up"
    changed = [name for name in setup | known if setup.get(name) != known.get(name)]
    return f"{' and '.join(changed)} changed" if changed else None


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
