"""Loads the desktop JAR's libraries in a real JVM, before anything is published."""

import os
import platform
import signal
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from agent import redact
from agent.errors import PackageError, ToolError
from agent.model import AbiResult
from agent.package.blueprint import Blueprint
from agent.package.classes import compile_java, scratch_folder
from agent.package.desktop import load_names, native_folder
from agent.package.jdk import ENVIRONMENT, JVM_FLAGS, find_jdk
from agent.package.linkage import read_linkage
from agent.package.sources import TEMPLATES
from agent.process import tool
from agent.store.cache import Cache
from agent.threads import in_thread

TIMEOUT = 300
_SYSTEMS = {"Linux": "linux", "Darwin": "osx", "Windows": "win"}
_MACHINES = {"x86_64": "x64", "amd64": "x64", "aarch64": "aarch64", "arm64": "aarch64"}


def host_target() -> str | None:
    """This machine's name among `DESKTOP_TARGETS`, if it has one."""
    system, machine = _SYSTEMS.get(platform.system()), _MACHINES.get(platform.machine().lower())
    return f"{system}-{machine}" if system and machine else None


async def smoke_test(
    blueprint: Blueprint, jar: Path, results: Sequence[AbiResult], cache: Cache
) -> None:
    """Load every library of the host's target, if that was built, then run the smoke class."""
    host = next((result for result in results if result.abi == host_target()), None)
    if host is None:
        return
    jdk = await in_thread(find_jdk)
    launcher = await compile_java(_launcher(blueprint), cache)
    async with scratch_folder(cache) as scratch:
        folder, libraries = await in_thread(partial(_prepare, blueprint, jar, host, cache, scratch))
        progress, output = scratch / "progress", scratch / "output"
        argv: list[str | Path] = [
            *(jdk.program("java"), *JVM_FLAGS, "-ea", "-XX:-CreateCoredumpOnCrash"),
            *(f"-Djava.io.tmpdir={scratch}", f"-Djava.library.path={folder}"),
            *("-cp", f"{launcher.jar.absolute()}{os.pathsep}{jar.absolute()}"),
            *("aaragent.SmokeTest", progress),
            f"{blueprint.namespace}.NativeLoader" if blueprint.loader else "",
            *(blueprint.smoke_class or "", *libraries),
        ]
        # The JVM binds lazily, which would hide a missing symbol until something calls it.
        env = {**ENVIRONMENT, "LD_BIND_NOW": "1"}
        try:
            done = await tool.run(
                argv, cwd=scratch, env=env, stdout=output, timeout=TIMEOUT, check=False
            )
        except ToolError as error:
            raise PackageError(_failure(host, _head(progress), str(error))) from None
        step = _head(progress)
        if done.code != 0 or step.startswith("loading"):
            raise PackageError(_failure(host, step, _report(done, _head(output))))


def _launcher(blueprint: Blueprint) -> Blueprint:
    # Run as a source file it would get a class loader of its own, and the libraries with it.
    return Blueprint(
        tree=TEMPLATES,
        java=("smoke",),
        coordinates=blueprint.coordinates,
        namespace="aaragent",
        min_sdk=blueprint.min_sdk,
        target_sdk=blueprint.target_sdk,
    )


def _prepare(
    blueprint: Blueprint, jar: Path, host: AbiResult, cache: Cache, scratch: Path
) -> tuple[Path, list[str]]:
    """The JVM's library path, and what to load: names for the loader, or else files."""
    order = read_linkage(host, cache).load_order(*sorted(host.libraries))
    resources = native_folder(blueprint, host.abi)
    if blueprint.loader:
        names = load_names(order)
        return scratch / resources, [names[file] for file in order]
    with zipfile.ZipFile(jar) as archive:
        paths = [archive.extract(f"{resources}/{file}", scratch) for file in order]
    return scratch / resources, paths


def _head(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        return redact.mask(file.read(16384).decode(errors="replace").strip())


def _report(done: tool.Completed, output: str) -> str:
    ending = f"exit {done.code}" if done.code >= 0 else signal.strsignal(-done.code)
    lines = done.stderr.splitlines()
    # The JVM writes the summary of a crash to standard output, as comments.
    crash = [line for line in output.splitlines() if line.startswith("# ") and line[2:].strip()]
    if "A fatal error has been detected" in output:
        lines = [line[2:].strip() for line in crash if " VM" not in line and "JRE" not in line][:4]
    noise = ("WARNING: ", "Picked up ", "\tat java.base/", "\tat aaragent.")
    lines = [line for line in lines if not line.startswith(noise)] or output.splitlines()[-10:]
    return "\n".join([f"the JVM ended ({ending})", *(line[:400] for line in lines[:20])])


def _failure(host: AbiResult, step: str, report: str) -> str:
    return f"The smoke test on {host.abi} failed while {step or 'starting the JVM'}: {report}"
