"""Sources that a command of the project's makes, such as SWIG's or UniFFI's."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from agent import files
from agent.errors import PackageError
from agent.model import NamedPath, named
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.threads import in_thread


def _can_wait(value: bool, info: ValidationInfo) -> bool:
    if value and info.data.get("generate") == ():
        raise ValueError("needs a command in `generate`; add one")
    if value and info.data.get("jni_headers"):
        raise ValueError("with `jni_headers`, the native build waits for the Java; remove one")
    return value


class Generate(Part):
    stage = Stage.CLASSES

    generate: tuple[str, ...] = ()
    """A program and its arguments. It runs in a checkout of the commit, and leaves Java or Kotlin
    sources in `AAR_OUT`."""
    generate_after_build: Annotated[bool, AfterValidator(_can_wait)] = False
    """Whether `generate` waits for the native build, and finds the libraries with their symbols
    in `AAR_LIBRARIES/<abi>/`."""

    @property
    def due(self) -> Stage:
        return Stage.LIBRARIES if self.generate_after_build else self.stage

    @property
    def needs_symbols(self) -> bool:
        return self.generate_after_build

    def paths(self) -> Iterable[NamedPath]:
        own = (word for word in self.generate[:1] if "/" in word and not word.startswith("/"))
        return named("generate", "program", *own)

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        """The command may read anything, so it runs every time. Equal sources compile once."""
        if not self.generate:
            return earlier
        out = await in_thread(files.empty_folder, assembly.out.absolute() / "generated")
        env = {"AAR_OUT": str(out), "AAR_VERSION": assembly.identity.coordinates.version}
        reads = []
        if self.generate_after_build:
            reads = [await in_thread(_copy_libraries, assembly)]
            env["AAR_LIBRARIES"] = str(reads[0])
        name = f"generate{assembly.suffix}"
        async with assembly.runners.open(name, reads=reads, writes=[out]) as runner:
            await (run := replace(runner, subject="`generate`"))(self.generate, env=env)
            await in_thread(run.require_unswept, out)
        sources, others = await in_thread(_collect, out)
        if others:
            unused = f"`generate` left files that are not used: {', '.join(others[:5])}."
            earlier = earlier.with_warnings(unused)
        return earlier.with_generated(sources)


def _copy_libraries(assembly: Assembly) -> Path:
    folder = assembly.out.absolute() / "libraries"
    for result in assembly.libraries:
        (folder / result.abi).mkdir(parents=True, exist_ok=True)
        for name, path in assembly.cache.paths(result.products).items():
            shutil.copyfile(path, folder / result.abi / name)
    return folder


def _collect(out: Path) -> tuple[dict[str, bytes], list[str]]:
    left = files.files_under(out)
    sources = {n: path.read_bytes() for n, path in left.items() if n.endswith((".java", ".kt"))}
    if not sources:
        raise PackageError(
            "`generate` succeeded but left no Java or Kotlin file in AAR_OUT. "
            'Have it write its sources below "$AAR_OUT".'
        )
    return sources, sorted(left.keys() - sources.keys())
