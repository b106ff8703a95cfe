"""Adds to each publication the files that describe it: provenance, bill of materials, licences."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from agent import files
from agent.config.pom import Dependency
from agent.model import GRADLE, AbiResult
from agent.package.kotlinc import STDLIB
from agent.package.maven.library import Library
from agent.pipeline.drafts import Draft
from agent.pipeline.licences import read_licences
from agent.pipeline.recorder import Recorder
from agent.plan.variants import Variant
from agent.publish.cyclonedx import render_bom
from agent.publish.facts import Facts, SourceFacts, Tool, UsedDependency, public_url, purl
from agent.publish.layout import BOM, PROVENANCE, File, file_name
from agent.publish.provenance import render_provenance
from agent.recipes.gradle.part import REPORT
from agent.recipes.gradle.report import Report
from agent.source.tree import Tree
from agent.store.cache import Cache
from agent.threads import in_thread
from agent.verify.elf_notes import comments
from agent.verify.shipped import libraries_in

# Only the name and the number: the rest of such a line may be a path on the compiler's machine.
_COMPILER = re.compile(r"\b(clang|rustc|LLD|GCC|zig)(?: version|: \(.*\))? (\d[\w.+-]{0,40})")
_PROGRAMS = ("cargo", "zig")  # other toolchains without an NDK have only a description for a name


async def describe(
    recorder: Recorder, variant: Variant, tree: Tree, cache: Cache, drafts: Sequence[Draft]
) -> list[Draft]:
    run, scm = recorder.run, variant.project.pom and variant.project.pom.scm
    licences = await read_licences(tree, variant.project, cache, fresh=run.clean)
    recorder.warn(licences.warnings)
    source = SourceFacts(
        url=public_url((scm and scm.url) or variant.project.source),
        ref=run.ref,
        commit=run.commit,
        uncommitted=run.uncommitted,
        submodules=tree.pinned.modules,
    )
    return [await in_thread(_described, d, variant, source, licences.texts) for d in drafts]


def _described(
    draft: Draft, variant: Variant, source: SourceFacts, licences: Mapping[str, bytes]
) -> Draft:
    facts = _facts(draft, variant, source)
    contents = {(classifier, "txt"): text for classifier, text in licences.items()}
    contents |= {(PROVENANCE, "json"): render_provenance(facts), (BOM, "json"): render_bom(facts)}
    added = []
    for (classifier, extension), data in contents.items():
        (path := draft.assembly.out / f"{classifier}.{extension}").write_bytes(data)
        added.append(File(path, extension, classifier, files.file_digest(path)))
    return replace(draft, files=(*draft.files, *added))


def _facts(draft: Draft, variant: Variant, source: SourceFacts) -> Facts:
    plan, contents, main = draft.plan, draft.contents, draft.files[0]
    coordinates, settings = plan.identity.coordinates, variant.settings
    group, artifact, version = coordinates.group, coordinates.artifact, coordinates.version
    # Where Gradle has written the archive, it may have stripped the libraries once more.
    known = {path: blob.sha256 for path, blob in contents.native.items()}
    libraries = libraries_in(main.path, known if main.path.parent == draft.assembly.out else None)
    return Facts(
        coordinates=coordinates,
        source=source,
        parameters={
            "variant": variant.name,
            "recipe": variant.recipe.name,
            "config": settings.config,
            "abis": sorted({library.abi for library in libraries}),
            # A hash, since they often hold this machine's paths.
            "buildParamsSha256": files.digest(*settings.build_params),
        },
        files={file_name(artifact, version, file): file.sha256 or "" for file in draft.files},
        purl=purl(group, artifact, version, type=plan.extension),
        licenses={each.name: public_url(each.url or "") for each in plan.pom.licenses if each.name},
        libraries=libraries,
        dependencies=tuple({each.purl: each for each in _dependencies(draft)}.values()),
        tools=tuple(sorted(set(_tools(draft)))),
    )


def _dependencies(draft: Draft) -> Iterator[UsedDependency]:
    """Those of the POM, and then what else was compiled against."""
    declared = [each for each in draft.dependencies if not each.is_bom]
    resolved = list(draft.contents.libraries)
    for each in declared:
        name = each.group, each.artifact
        same = (r for r in resolved if (r.coordinates.group, r.coordinates.artifact) == name)
        if library := next(same, None):
            resolved.remove(library)
        yield _used(each, library, is_direct=True)
    for library in resolved:
        group, artifact = library.coordinates.group, library.coordinates.artifact
        yield _used(Dependency.model_construct(group=group, artifact=artifact), library, False)


def _used(named: Dependency, library: Library | None, is_direct: bool) -> UsedDependency:
    version, kind, sha256 = named.version, named.type, None
    if library:
        version, sha256 = library.coordinates.version, files.remembered_digest(library.file)
        kind = "aar" if library.entry("AndroidManifest.xml") else kind
    return UsedDependency(
        *(named.group, named.artifact, version),
        purl=purl(named.group, named.artifact, version, type=kind, classifier=named.classifier),
        is_direct=is_direct,
        scope=(named.scope or "compile") if is_direct else None,
        sha256=sha256,
    )


def _tools(draft: Draft) -> Iterator[Tool]:
    for result in draft.assembly.libraries:
        toolchain = result.toolchain
        if toolchain.ndk:
            yield Tool("NDK", toolchain.ndk)
        elif toolchain.name in _PROGRAMS:
            yield Tool(toolchain.name)
        if result.abi == GRADLE:
            yield from _gradle_tools(result, draft.assembly.cache)
        yield from _compilers(result, draft.assembly.cache)
    if not (java := draft.contents.java):
        return
    if java.jdk:
        with suppress(OSError):
            release = (java.jdk.home / "release").read_text(errors="replace")
            yield from (Tool("JDK", v) for v in re.findall(r'(?m)^JAVA_VERSION="(.+)"', release))
    for each in draft.contents.dependencies if java.kotlin_classes else ():
        if (each.group, each.artifact) == STDLIB:  # the compiler adds its own
            yield Tool("kotlinc", each.version or "")


def _gradle_tools(result: AbiResult, cache: Cache) -> Iterator[Tool]:
    report = Report.model_validate_json(cache.blob_path(result.products[REPORT]).read_bytes())
    yield Tool("Gradle", report.gradle)
    if report.java:
        yield Tool("JDK", report.java)


def _compilers(result: AbiResult, cache: Cache) -> Iterator[Tool]:
    """As the libraries name them, which also holds for a worker's and for a script's."""
    for path in cache.paths(result.libraries or result.debug).values():
        with path.open("rb") as file:
            matches = filter(None, map(_COMPILER.search, comments(file)))
            yield from (Tool(match[1], match[2]) for match in matches)
