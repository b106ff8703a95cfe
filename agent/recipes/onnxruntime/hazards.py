"""What builds still share although each has its own checkout, and how they take turns at it."""

import asyncio
import os
import re
from collections.abc import Mapping
from pathlib import Path

from agent import files
from agent.errors import LockTimeout
from agent.recipes.base import Job
from agent.recipes.onnxruntime import needs, upstream
from agent.recipes.onnxruntime.params import Params
from agent.tasks import lock_for

_SHARED_VCPKG = ("VCPKG_INSTALLATION_ROOT", "RUNNER_TEMP", "AGENT_TEMPDIRECTORY")
_GRADLE_SETTINGS = ("gradle.properties", "init.gradle", "init.gradle.kts", "init.d")


async def run_safely(job: Job, params: Params, argv: list[str], env: Mapping[str, str]) -> None:
    """Run build.py, alone for as long as it uses something that other builds use too."""
    gradle_home = job.root / "gradle-home"
    if job.run.sandbox:  # whose Gradle has a home of its own already
        return await _run_phases(job, params, argv, env)
    if gradle_home.is_dir():
        env = {**env, "GRADLE_USER_HOME": str(gradle_home)}
    try:
        await _run_phases(job, params, argv, env)
    except LockTimeout:
        # Gradles share their home folder through locks. Where those time out, stop sharing.
        await asyncio.to_thread(_make_gradle_home, gradle_home)
        job.run.log.note(f"aar-agent: from now on, this ABI's Gradle uses {gradle_home}")
        raise


async def _run_phases(job: Job, params: Params, argv: list[str], env: Mapping[str, str]) -> None:
    shared = _shared_by(job, params)
    if not shared:
        await job.run(argv, env=env)
        return
    # Only configuring is unsafe. But naming one phase drops the default of the others.
    split = not (needs.runs_tests(params) or any(phase in params for phase in needs.PHASES))
    job.run.log.note(f"aar-agent: taking turns with other builds, which share {shared}")
    async with lock_for("what builds of ONNX Runtime share"):
        await job.run([*argv, "--update"] if split else argv, env=env)
    if split:
        await job.run([*argv, "--build"], env=env)


def _shared_by(job: Job, params: Params) -> str | None:
    if job.request.in_place or job.run.sandbox:
        return None
    if needs.runs_tests(params) and job.request.abi == "x86_64":
        return "the emulator"
    if "--use_vcpkg" in params and any(map(os.environ.get, _SHARED_VCPKG)):
        return "vcpkg's folders"
    outside = "--use_extensions" in params and "--extensions_overridden_path" in params
    if outside and _reduces_operators(job, params):
        return "the tree of the extensions"
    return None


def _reduces_operators(job: Job, params: Params) -> bool:
    return job.request.ops_config is not None or "--include_ops_by_config" in params


def _make_gradle_home(folder: Path) -> None:
    """The user's proxies, mirrors and credentials still hold in it."""
    usual = Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle").absolute()
    folder.mkdir(exist_ok=True)
    for name in _GRADLE_SETTINGS:
        files.remove(folder / name)
        if (usual / name).exists():
            (folder / name).symlink_to(usual / name)


def clear_foreign_build(job: Job, folder: Path) -> None:
    """CMake refuses a folder that was configured from another source, or was moved. Blocks.

    All of it goes, because each dependency under _deps has such a cache of its own.
    """
    cache = upstream.read(folder, "CMakeCache.txt")
    for name, ours in (("CMAKE_HOME_DIRECTORY", job.source), ("CMAKE_CACHEFILE_DIR", folder)):
        theirs = re.search(rf"^{name}:INTERNAL=(.+)", cache, re.MULTILINE)
        if theirs and Path(theirs[1]).resolve() not in (ours.resolve(), ours.resolve() / "cmake"):
            job.run.log.note(f"aar-agent: {folder} was configured for {theirs[1]}; starting afresh")
            files.empty_folder(folder)
            return


def warn_of_edited_sources(job: Job, params: Params) -> None:
    edits = _reduces_operators(job, params) and (0,) < upstream.release(job.source) < (1, 11)
    if edits and job.request.in_place:
        job.warn(f"Before 1.11, reducing operators edits the sources in {job.source}.")
