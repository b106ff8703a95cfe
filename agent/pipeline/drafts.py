"""Makes the files of each publication out of its parts."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from agent import files
from agent.backoff import Backoff
from agent.config.pom import Dependency
from agent.errors import PackageError
from agent.model import AbiResult, Blob
from agent.package.archive import write_zip
from agent.package.compilers import Compilers
from agent.package.export import Export
from agent.package.parts.base import Assembly, Contents, Stage
from agent.package.verbatim import VerbatimFiles
from agent.pipeline.recorder import Recorder
from agent.plan.plan import Plan, PublicationPlan
from agent.process.runner import Runners
from agent.publish.layout import File
from agent.publish.pom import render_pom
from agent.source.tree import Tree
from agent.store.cache import Cache
from agent.threads import in_thread

FOLDER = "out"  # in the run's folder


@dataclass(frozen=True)
class Draft:
    """A publication, of which the first `done` parts are made."""

    plan: PublicationPlan
    assembly: Assembly
    contents: Contents
    done: int = 0
    files: tuple[File, ...] = ()  # once it is finished; the main one first
    commit: str | None = None  # for the POM
    verbatim: VerbatimFiles = field(default_factory=VerbatimFiles)

    @property
    def dependencies(self) -> list[Dependency]:
        """Those of the POM. The project's own win over those that a part has added."""
        own = self.plan.dependencies
        named = {(each.group, each.artifact) for each in own}
        added = self.contents.dependencies
        return [*own, *(each for each in added if (each.group, each.artifact) not in named)]

    async def advance(self, last: Stage) -> Self:
        contents, done = self.contents, self.done
        for part in self.plan.parts[done:]:
            if part.due > last:
                break
            contents, done = await part.make(self.assembly, contents), done + 1
        verbatim = self.verbatim
        if last >= Stage.SOURCES:  # no sooner, since the native build may wait for earlier stages
            verbatim = await verbatim.including(contents.entries, self.assembly)
        return replace(self, contents=contents, done=done, verbatim=verbatim)

    async def finish(self, results: Mapping[str, AbiResult]) -> Self:
        plan, out = self.plan, self.assembly.out
        assembly = replace(self.assembly, libraries=[results[build.abi] for build in plan.native])
        draft = await replace(self, assembly=assembly).advance(Stage.LIBRARIES)
        if not (archive := draft.contents.archive):
            archive = out / f"library.{plan.extension}"
            await in_thread(draft._write, archive)
        coordinates, dependencies = plan.identity.coordinates, draft.dependencies
        pom = render_pom(coordinates, plan.extension, plan.pom, dependencies, self.commit)
        (out / "pom").write_bytes(pom)
        attached = draft.contents.attachments.items()
        beside = (File(path, Path(name).suffix[1:], Path(name).stem) for name, path in attached)
        made = (File(archive, plan.extension), *beside, File(out / "pom", "pom"))
        hashed = await in_thread(draft._hash_and_check, made)
        return replace(draft, contents=replace(draft.contents, archive=archive), files=hashed)

    def _write(self, archive: Path) -> None:
        try:
            write_zip(archive, self.verbatim.compressed(self.contents.entries))
        except (OSError, PackageError):  # if damage is why, the run starts over
            self.verbatim.require(self.contents.paths(), self.assembly.cache)
            raise

    def _hash_and_check(self, made: Iterable[File]) -> tuple[File, ...]:
        hashed = tuple(replace(file, sha256=files.file_digest(file.path)) for file in made)
        self.verbatim.require(self.contents.paths(), self.assembly.cache)
        return hashed

    def listing(self) -> list[str]:
        """For the log of the packaging step."""
        made = (f"  {file.path.name}, SHA-256 {file.sha256}" for file in self.files)
        return [f"packaged {self.plan.identity.coordinates}", *made]

    def jni_headers(self) -> list[Path]:
        """Blocks."""
        folder = self.contents.jni_headers
        return list(files.files_under(folder).values()) if folder else []

    def prefab_packages(self) -> dict[str, Blob]:
        """The dependencies' AARs that hold one. Blocks."""
        holders = (each for each in self.contents.libraries if each.entry("prefab"))
        return {str(each.coordinates): self.assembly.cache.add_blob(each.file) for each in holders}


async def begin(
    recorder: Recorder,
    plan: Plan,
    tree: Tree,
    cache: Cache,
    runners: Runners,
    compilers: Compilers,
    retry: Backoff,
) -> list[Draft]:
    roots = (each.path for part in plan.parts for each in part.paths())
    exported = await tree.export(roots, cache, fresh=recorder.run.clean)
    drafts = []
    for publication in plan.publications:
        out = recorder.folder / FOLDER / publication.extension
        assembly = Assembly(
            identity=publication.identity,
            suffix=publication.suffix,
            source=Export(exported),
            out=await asyncio.to_thread(files.empty_folder, out),
            cache=cache,
            runners=runners,
            compilers=compilers,
            dependencies=publication.dependencies,
            retry=retry,
            fresh=recorder.run.clean,
        )
        drafts.append(Draft(publication, assembly, Contents(), commit=recorder.run.commit))
    return drafts
