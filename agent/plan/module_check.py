"""Names what a Gradle module has gained, and an AAR built without Gradle would lack.

The reader of Gradle builds is imported only here, and late, so that an idle daemon does without.
"""

from __future__ import annotations

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agent.config.pom import Dependency
from agent.package.parts.build_config import JavaField
from agent.plan.variants import Variant
from agent.source.tree import Listing, Tree, is_under
from agent.store.cache import Cache

if TYPE_CHECKING:
    from agent.gradle.files import Files
    from agent.gradle.module import Module

Fetch = Callable[[Collection[str]], Awaitable[Mapping[str, bytes]]]
Gap = tuple[str, str]  # its name for `not_from_module`, and what to say of it
_STANDARD_FIELDS = ("DEBUG", "LIBRARY_PACKAGE_NAME", "BUILD_TYPE")  # of every BuildConfig


@dataclass(frozen=True)
class Verdict:
    problem: str | None = None  # what the AAR would lack
    warnings: tuple[str, ...] = ()  # differences that a team may well intend


@dataclass(frozen=True)
class _Known:
    module: Module
    asked: Files
    entries: dict[str, str]  # of the files that were read


_known: dict[tuple[str, str], _Known] = {}  # the last reading of each project's module


async def compare_commit(variant: Variant, tree: Tree, cache: Cache, *, main: bool) -> Verdict:
    """For a run. The scripts are read again only when what they consult has changed."""

    async def fetch(paths: Collection[str]) -> dict[str, bytes]:
        folder = await tree.export(paths, cache)
        present = (path for path in paths if (folder / path).is_file())
        return await asyncio.to_thread(lambda: {p: (folder / p).read_bytes() for p in present})

    return await _compare(variant, tree, fetch, _known, main)


async def compare_files(
    variant: Variant, files: Listing, read: Callable[[str], Awaitable[bytes]]
) -> Verdict:
    """For `check`, whose listing may have no ids to remember a reading by."""

    async def fetch(paths: Collection[str]) -> dict[str, bytes]:
        return {path: await read(path) for path in paths if not files.hides(path)}

    return await _compare(variant, files, fetch, {}, True)


async def _compare(
    variant: Variant,
    listing: Listing,
    fetch: Fetch,
    known: dict[tuple[str, str], _Known],
    main: bool,
) -> Verdict:
    project = variant.project
    if project.module is None or project.recipe == "gradle":
        return Verdict()
    from agent.gradle.files import Files
    from agent.gradle.module import has_script

    files = await asyncio.to_thread(Files, listing.entries, lambda path: b"")
    if not has_script(files, project.module):
        return Verdict()
    last = known.get(key := (project.name, project.module))
    if not (
        last
        and all(listing.entries.get(path) == entry for path, entry in last.entries.items())
        and files.would_answer_as(last.asked)
    ):
        known[key] = last = await _read(project.module, listing, fetch)

    def described(found: Iterator[Gap], lead: str, way_out: str) -> list[str]:
        gaps = {name: text for name, text in found if name not in project.not_from_module}
        names = ", ".join(f'"{name}"' for name in gaps)
        text = f"{lead} {' '.join(gaps.values())} {way_out}, add {names} to `not_from_module`."
        return [text] if gaps else []

    lacking = f"The AAR would differ from Gradle's for the module {project.module}."
    differing = f"The configuration differs from the module {project.module}."
    problems = described(_gaps(variant, last.module, files), lacking, "To build it so anyway")
    warnings = described(_doubts(variant, last.module, main), differing, "If that is meant")
    return Verdict(next(iter(problems), None), tuple(warnings))


async def _read(folder: str, listing: Listing, fetch: Fetch) -> _Known:
    """Scripts name further files, which then take another round."""
    from agent.gradle.build import first_files
    from agent.gradle.files import Files
    from agent.gradle.module import read_module

    contents: dict[str, bytes] = {}
    wanted = listing.entries.keys() & first_files(folder)
    while True:
        contents.update(dict.fromkeys(wanted, b"") | dict(await fetch(wanted)))
        files = await asyncio.to_thread(Files, listing.entries, lambda p: contents.get(p, b""))
        module = await asyncio.to_thread(read_module, files, folder)
        if not (wanted := files.texts.keys() - contents.keys()):
            return _Known(module, files, {path: listing.entries[path] for path in files.texts})


def _gaps(variant: Variant, module: Module, files: Files) -> Iterator[Gap]:
    keys: dict[str, Any] = dict(variant.project)
    for name, what in module.needs_gradle.items():
        yield name, f'It {what}: set recipe = "gradle".'
    yield from _dependency_gaps(variant.dependencies, module)
    yield from _file_gaps(keys, module, files)
    is_stated = not (module.manifest_has_package or "namespace" in module.unsure)
    if is_stated and module.namespace != variant.namespace:
        yield "namespace", f"Its namespace is {module.namespace}: set `namespace` to that."
    fields = keys["build_config"]
    if module.build_config is not None and module.asks_for_build_config and fields is False:
        yield "BuildConfig", "It has a BuildConfig class: set `build_config`."
    for name in module.declared_fields:
        is_supplied = fields is not False and name in _STANDARD_FIELDS
        if not (is_supplied or (isinstance(fields, Mapping) and name in fields)):
            yield f"BuildConfig.{name}", f"It has the field {name}: add that to `build_config`."
        elif not is_supplied and _has_changed(name, fields[name], module):
            yield f"BuildConfig.{name}", f"It has another value of {name}: correct `build_config`."
    for name in module.prefab or ():
        if not keys["prefab"] or (keys["prefab_modules"] and name not in keys["prefab_modules"]):
            fix = "add that to `prefab_modules`" if keys["prefab"] else "set prefab = true"
            yield f"prefab.{name}", f"It has the prefab module {name}: {fix}."
    for name in module.native.keys.get("cmake_targets", ()) if module.native else ():
        if keys["cmake_targets"] and name not in keys["cmake_targets"]:
            yield name, f"It builds the target {name}: add that to `cmake_targets`."
    ours, theirs = variant.settings.android_min_sdk_version, module.min_sdk
    # Any further variant may ask more of a device than the module does.
    differs = theirs and (theirs > ours or (theirs < ours and variant.name == "default"))
    if differs and "android_min_sdk_version" not in module.unsure:
        fix = f"set `android_min_sdk_version` in {variant.name}.json, which has {ours}"
        yield "minSdk", f"Its minSdk is {theirs}: {fix}."


def _has_changed(name: str, ours: Any, module: Module) -> bool:
    theirs = (module.build_config or {})[name]
    ours = ours.model_dump() if isinstance(ours, JavaField) else ours
    is_comparable = "build_config" not in module.unsure and "{version}" not in f"{ours}{theirs}"
    return is_comparable and ours != theirs


def _doubts(variant: Variant, module: Module, main: bool) -> Iterator[Gap]:
    ours, theirs = variant.project.version, (module.version or "").removesuffix("-SNAPSHOT")
    is_stated = main and ours and theirs and "version" not in module.unsure
    if is_stated and theirs != (ours or "").removesuffix("-SNAPSHOT"):
        yield "version", f"Its version is {theirs}, and `version` is {ours}."
    named = {(each.group, each.artifact) for each in module.dependencies}
    for each in variant.dependencies if "dependencies" not in module.unsure else ():
        if (each.group, each.artifact) not in named and each.group != "org.jetbrains.kotlin":
            yield f"{each.group}:{each.artifact}", f"It does not depend on {each}."
    # Other variants exist to have other arguments.
    is_compared = variant.name == "default" and "build_params" not in module.unsure
    params = module.native.params if module.native and is_compared else ()
    if absent := [each for each in params if each not in variant.settings.build_params]:
        yield (
            "build_params",
            f"Its native build has {shlex.join(absent)}, which `build_params` lacks.",
        )


def _dependency_gaps(ours: tuple[Dependency, ...], module: Module) -> Iterator[Gap]:
    for each in module.dependencies:
        name = f"{each.group}:{each.artifact}"
        same = [d for d in ours if (d.group, d.artifact) == (each.group, each.artifact)]
        is_fixed = each.version and "dependencies" not in module.unsure  # a BOM's is not
        if not same:
            if each.scope != "provided":  # the compiler tells if the sources need one of those
                yield name, f"It depends on {each}: add that to `dependencies`."
        elif is_fixed and each.version not in [d.version for d in same]:
            yield name, f"It depends on {each}: correct {same[0]} in `dependencies`."
        elif each.scope != "provided" and all(d.scope == "provided" for d in same):
            yield name, f"Apps now need {name}: correct its scope in `dependencies`."
        elif each.scope is None and all(d.scope == "runtime" for d in same):
            yield name, f"Apps now compile against {name}: correct its scope in `dependencies`."


def _file_gaps(keys: dict[str, Any], module: Module, files: Files) -> Iterator[Gap]:
    from agent.gradle.module import supplied

    manifests = [module.manifest] if module.manifest else []
    wanted = {"proguard": module.proguard, "jars": module.jars, "manifest": manifests}
    for key, paths in (wanted | module.folders).items():
        ours = supplied(files, module.folder, key) if keys[key] is None else keys[key]
        roots = [ours] if isinstance(ours, str) else ours
        for path in (path for path in paths if not any(is_under(path, root) for root in roots)):
            yield path, f"It has {path}: name that in `{key}`."
