"""Loads a JAR's libraries in a real JVM, before anything is published."""

import os
import re
import signal
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agent.errors import BuildError, PackageError
from agent.model import AbiResult
from agent.package.javac import compile_java
from agent.package.jdk import ENVIRONMENT, JVM_FLAGS, find_jdk
from agent.package.linkage import load_names, read_linkage
from agent.package.parts.base import Assembly
from agent.package.sources import TEMPLATES, Sources
from agent.process.diagnostics import clean, message
from agent.threads import in_thread

TIMEOUT = 300
# Run as a source file it would get a class loader of its own, and the libraries with it.
_LAUNCHER = {"aaragent/SmokeTest.java": TEMPLATES / "smoke/aaragent/SmokeTest.java"}


async def smoke_test(
    assembly: Assembly,
    jars: Sequence[Path],
    host: AbiResult,
    resources: str,
    loader: str | None,
    main: str | None,
) -> None:
    """Load every library below `resources` in the first of the jars, through the `loader` class
    if there is one. Then run `main`."""
    jdk = await in_thread(find_jdk)
    launcher = await compile_java(Sources(TEMPLATES, 8, _LAUNCHER), replace(assembly, fresh=False))
    linkage = await in_thread(read_linkage, host, assembly.cache)
    order = linkage.load_order(*sorted(host.libraries))
    async with assembly.cache.async_scratch() as scratch:
        if loader:
            libraries = [load_names(order)[file] for file in order]
        else:
            names = [f"{resources}/{file}" for file in order]
            libraries = await in_thread(_extract, jars[0], names, scratch)
        class_path = (str(jar.absolute()) for jar in (launcher / "classes.jar", *jars))
        progress = scratch / "progress"
        progress.touch()
        argv: list[str | Path] = [
            *(jdk.program("java"), *JVM_FLAGS, "-ea", "-XX:-CreateCoredumpOnCrash"),
            *(f"-Djava.io.tmpdir={scratch}", f"-Djava.library.path={scratch / resources}"),
            *("-cp", os.pathsep.join(class_path)),
            *("aaragent.SmokeTest", str(progress), loader or "", main or "", *libraries),
        ]
        reads = [jdk.home, launcher, *jars]

        def failure(report: str) -> PackageError:
            doing = _said(progress) or "starting the JVM"
            return PackageError(f"The smoke test on {host.abi} failed while {doing}: {report}")

        step = assembly.runners.open("smoke", scratch, TIMEOUT, reads=reads, writes=[scratch])
        try:
            async with step as run:
                # The JVM binds lazily, which would hide a missing symbol until something calls it.
                code, output = await run.attempt(argv, env={**ENVIRONMENT, "LD_BIND_NOW": "1"})
                if code != 0 or _said(progress).startswith("loading"):
                    raise failure(_report(code, output))
        except BuildError as error:
            raise failure(str(error)) from error


def _said(progress: Path) -> str:
    return progress.read_text(errors="replace").strip() if progress.is_file() else ""


def _extract(jar: Path, names: list[str], folder: Path) -> list[str]:
    with zipfile.ZipFile(jar) as archive:
        return [archive.extract(name, folder) for name in names]


def _report(code: int, output: str) -> str:
    signalled = code - 128 in signal.valid_signals()
    ending = signal.strsignal(code - 128) if signalled else f"exit {code}"
    lines = output.splitlines()
    if "A fatal error has been detected" in output:  # the JVM sums a crash up in comments
        crash = (line[2:].strip() for line in lines if line.startswith("# "))
        lines = [line for line in crash if line and " VM" not in line and "JRE" not in line][:4]
    noise = ("WARNING: ", "Picked up ", "\tat java.base/", "\tat aaragent.")
    lines = [line for line in lines if not line.startswith(noise)]
    thrown = (i for i, line in enumerate(lines) if re.search(r"\w(Exception|Error)\b", line))
    quoted = lines[next(thrown, -20) :][:20]
    return message(f"the JVM ended ({ending})", list(map(clean, quoted)))
