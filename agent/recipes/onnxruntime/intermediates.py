"""The `intermediates` folder of `package`, which pipelines around upstream's script read."""

import asyncio
import json
import os
import shutil
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from agent import files
from agent.model import AbiResult, Run, State
from agent.recipes.onnxruntime import upstream
from agent.recipes.request import AbiRequest, Executor, Observer
from agent.recipes.toolchain import signature

_RECORD = "aar-agent-result.json"


@dataclass(frozen=True)
class IntoFolders:
    """Builds in the script's folders, and takes a cached result only while they still hold it.

    Copying the result back would not do: Ninja would take those files for its own work. So
    each state of a folder gets a salt, and a new salt makes the build run again, incrementally.
    """

    intermediates: Path
    in_place: Path | None
    is_tagged: Callable[[str], Awaitable[bool]]  # of a commit
    inner: Executor

    async def build(self, request: AbiRequest, observer: Observer) -> AbiResult:
        folder = self.intermediates / request.abi / request.config
        release = request.release or await self.is_tagged(request.pinned.commit)
        request = replace(request, build_dir=folder, in_place=self.in_place, release=release)
        salt, held = await asyncio.to_thread(_recall, folder)
        result = await self.inner.build(replace(request, inputs=request.inputs + salt), observer)
        if result.cached and _content(result) != held:
            observer.log.note("aar-agent: the build folder has changed since; updating it")
            salt = uuid.uuid4().hex
            salted = replace(request, inputs=request.inputs + salt)
            result = await self.inner.build(salted, observer)
        await asyncio.to_thread(_remember, folder, salt, result)
        return result


def _content(result: AbiResult) -> str:
    return files.digest([blob.sha256 for blob in result.blobs()])


def _state(folder: Path) -> str:
    paths = [folder / name for name in (*upstream.LIBRARIES, *upstream.EXECUTABLES)]
    paths += files.files_under(folder / "android" / "headers").values()
    return files.digest([signature(path) for path in paths])


def _remember(folder: Path, salt: str, result: AbiResult) -> None:
    record = [_state(folder), salt, _content(result)]
    files.write_atomically(folder / _RECORD, json.dumps(record).encode())


def _recall(folder: Path) -> tuple[str, str | None]:
    try:
        state, salt, content = json.loads((folder / _RECORD).read_bytes())
        if state == _state(folder):
            return salt, content
    except (OSError, ValueError, TypeError):
        pass
    return uuid.uuid4().hex, None


def lay_out(intermediates: Path, config: str, run: Run) -> None:
    """Show what this run built, and nothing that an earlier one did. Blocks."""
    links, programs = (intermediates / kind / config for kind in ("jnilibs", "executables"))
    aar = intermediates / "aar" / config / "outputs" / "aar" / "onnxruntime-release.aar"
    for stale in (links, programs, aar):
        files.remove(stale)
    for abi in (abi for abi, status in run.abis.items() if status.state is State.SUCCEEDED):
        built = intermediates / abi / config
        (links / abi).mkdir(parents=True)
        (programs / abi).mkdir(parents=True)
        for name in upstream.LIBRARIES:
            os.symlink(built / name, links / abi / name)
        for name in (upstream.LIBRARIES[0], *upstream.EXECUTABLES):
            if (built / name).is_file():
                shutil.copy(built / name, programs / abi)
    if run.artifact:
        with files.replacing(aar) as partial:
            shutil.copyfile(run.artifact.path, partial)
