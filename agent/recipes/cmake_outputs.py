"""Which of a CMake project's targets are built, and which files are shipped: those of Gradle."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from agent.errors import BuildError
from agent.recipes import ndk
from agent.recipes.base import Job, Outputs
from agent.recipes.cmake_reply import Target
from agent.recipes.prefab import folder as prefab
from agent.verify import system


def goals(job: Job, targets: Sequence[Target], wanted: Sequence[str]) -> list[str]:
    """The targets to ask the build tool for; none means its default."""
    by_name = {target.name: target for target in targets}
    if unknown := [name for name in wanted if name not in by_name]:
        libraries = ", ".join(target.name for target in targets if target.shipped) or "none"
        raise BuildError(
            f"The project has no target {', '.join(unknown)} for {job.request.abi}. "
            f"Correct cmake_targets; its libraries are: {libraries}."
        )
    for target in (by_name[name] for name in wanted):
        if target.file and not target.shipped:
            job.warn(f"cmake_targets: {target.name} is not shipped, since it makes no lib*.so.")
    if wanted or not job.request.is_android:
        return list(wanted)
    programs = [each.name for each in targets if each.type == "EXECUTABLE" and each.shipped]
    if programs and not job.tools.ndk:
        job.warn(f"The AAR lacks {', '.join(programs)}: only an NDK can link a program.")
        return []
    return ["all", *programs] if programs else []


def collect(job: Job, targets: Sequence[Target], wanted: Sequence[str]) -> Outputs:
    """Blocks."""
    built = {each.shipped: each for each in targets if each.shipped and each.shipped.is_file()}
    if not built:
        raise BuildError(
            "The project builds no shared library. Use add_library(NAME SHARED ...), "
            "or add -DBUILD_SHARED_LIBS=ON to build_params."
        )
    shared = (each for each in targets if each.shipped and each.type != "EXECUTABLE")
    if not wanted and (unbuilt := [each.name for each in shared if each.shipped not in built]):
        job.warn(
            f"The AAR lacks {', '.join(unbuilt)}, which CMake's default target does not build. "
            "Name all the libraries to ship in `cmake_targets`."
        )
    prebuilt = [path for target in built.values() for path in _prebuilt(job, target)]
    found = {path.name: path for path in (*prebuilt, *built) if path.is_file()}
    job.run.require_seen(found.values())
    libraries = prefab.without_dependencies(found, job)
    if job.tools.ndk:
        libraries = ndk.with_runtimes(libraries, job.tools.ndk, job.request.abi)
    return Outputs(libraries)


def _prebuilt(job: Job, target: Target) -> Iterator[Path]:
    """From outside the source, a desktop target links its system's libraries, so it ships none."""
    ours = (job.source.resolve(), job.build_dir.resolve())
    for path in (*target.linked, *target.searched):
        is_imported = job.request.is_android and path in target.linked and not _is_stub(path, job)
        if is_imported or any(map(path.resolve().is_relative_to, ours)):
            yield path


def _is_stub(path: Path, job: Job) -> bool:
    """Whether it only stands for a library that devices have."""
    sysroots = job.tools.ndk.glob("toolchains/llvm/prebuilt/*/sysroot") if job.tools.ndk else ()
    return (
        path.name in (*system.PUBLIC, *system.PRIVATE)
        or bool(system.VENDOR.fullmatch(path.name))
        or any(path.resolve().is_relative_to(sysroot.resolve()) for sysroot in sysroots)
    )
