"""The Java half of a run, and putting both halves together."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agent import files, package
from agent.config.pom import Dependency
from agent.config.problems import read_text
from agent.errors import PackageError
from agent.model import AbiResult, Coordinates
from agent.package import Blueprint, Classes
from agent.pipeline import version
from agent.pipeline.context import Context
from agent.publish import File, problems_for, render_pom
from agent.recipes import recipe_named
from agent.recipes.base import Packager, Packaging
from agent.recipes.toolchain import find_sdk
from agent.source.tree import Tree
from agent.tasks import all_of


@dataclass(frozen=True)
class Java:
    blueprint: Blueprint
    classes: Classes
    jni_headers: Path
    packager: Packager | None
    desktop: Classes | None = None
    javadoc: Path | None = None


@dataclass(frozen=True)
class Parcel:
    """The files of one publication: the main one first."""

    coordinates: Coordinates
    files: tuple[File, ...]


@dataclass(frozen=True)
class Bundle:
    aar: Parcel
    desktop: Parcel | None


async def compile_classes(ctx: Context, tree: Tree) -> Java:
    with ctx.step("java"):
        blueprint = await _blueprint(ctx, tree)
        _check_targets(ctx, blueprint.coordinates)
        packager = recipe_named(ctx.project.recipe).packager(ctx.variant, tree.holds)
        async with ctx.javac_slots:
            classes = await package.compile_java(blueprint, ctx.cache, fresh=ctx.run.clean)
            headers = await _headers_only(ctx, blueprint) or classes.jni_headers
        ctx.warn(classes.warnings)
        return Java(blueprint, classes, headers, packager)


async def _headers_only(ctx: Context, blueprint: Blueprint) -> Path | None:
    """Java that the project's own tools compile may be beyond our javac. That is no error."""
    if roots := ctx.variant.layout.jni_header_roots:
        with suppress(PackageError):
            sources = replace(blueprint, java=roots)
            return (await package.compile_java(sources, ctx.cache, fresh=ctx.run.clean)).jni_headers
    return None


async def finish_java(ctx: Context, compiling: Awaitable[Java]) -> Java:
    """The rest that needs no native library, and that no native build waits for."""
    java, desktop, javadoc = await compiling, None, None
    async with ctx.javac_slots:
        if ctx.project.desktop:
            desktop = await package.compile_java(
                java.blueprint, ctx.cache, desktop=True, fresh=ctx.run.clean
            )
        if not (java.blueprint.coordinates.is_snapshot or java.packager):
            javadoc = await package.javadoc_jar(java.blueprint, ctx.cache)
    return replace(java, desktop=desktop, javadoc=javadoc)


async def _blueprint(ctx: Context, tree: Tree) -> Blueprint:
    project, layout, settings = ctx.project, ctx.variant.layout, ctx.variant.settings
    wanted = [*layout.java, *(layout.desktop_java or ()), *layout.jni_header_roots]
    wanted += [*project.proguard, *project.jars]
    single = (project.headers, project.assets, project.manifest, layout.version_file)
    folder = await tree.export([*wanted, *filter(None, single)], ctx.cache)
    return Blueprint(
        tree=folder,
        coordinates=Coordinates(layout.group, layout.artifact, _version(ctx, folder)),
        namespace=layout.namespace,
        java=layout.java,
        desktop_java=layout.desktop_java,
        java_release=project.java_release,
        headers=project.headers,
        assets=project.assets,
        manifest=project.manifest,
        proguard=project.proguard,
        jars=project.jars,
        android_sdk=find_sdk(project.sdk),
        android_jar=project.android_jar,
        min_sdk=settings.android_min_sdk_version,
        target_sdk=settings.android_target_sdk_version,
        loader=project.loader,
        prefab=project.prefab,
        smoke_class=project.smoke_class,
    )


def _version(ctx: Context, folder: Path) -> str:
    name, standalone, main = (
        ctx.variant.layout.version_file,
        ctx.variant.standalone,
        ctx.record.checkpoint.main,
    )
    upcoming = ctx.project.version or ""
    if name and (main or standalone):
        if not (folder / name).is_file():
            raise PackageError(
                f"The source has no {name}. Commit it with a version such as 1.0.0 in it, "
                "or set `version` or `version_file`."
            )
        upcoming = version.checked(read_text(folder / name).strip(), name)
    if standalone:
        return version.checked(upcoming + standalone.version_suffix, "RELEASE_VERSION_SUFFIX")
    return version.version_of(ctx.run.ref, main, upcoming)


def _check_targets(ctx: Context, coordinates: Coordinates) -> None:
    layout = ctx.variant.layout
    for target in ctx.project.publish:
        if target.accepts(coordinates) and (
            problems := problems_for(target, layout.pom, layout.dependencies)
        ):
            raise PackageError(f"{target.label} would refuse this: {' '.join(problems)}")


async def assemble(ctx: Context, tree: Tree, java: Java, results: dict[str, AbiResult]) -> Bundle:
    await asyncio.to_thread(files.empty_folder, ctx.out)
    android = [results[abi] for abi in ctx.variant.settings.build_abis]
    desktop = [results[target] for target in ctx.project.desktop]
    return Bundle(*await all_of(_aar(ctx, tree, java, android), _desktop(ctx, java, desktop)))


async def _aar(ctx: Context, tree: Tree, java: Java, results: list[AbiResult]) -> Parcel:
    coordinates = java.blueprint.coordinates
    made: dict[str | None, Path | None] = {None: ctx.out / "library.aar"}
    made |= {"sources": java.classes.sources, "javadoc": java.javadoc}
    if java.packager:
        async with ctx.checkout("package", tree) as commands:
            made |= await java.packager(
                Packaging(
                    variant=ctx.variant,
                    coordinates=coordinates,
                    results=results,
                    cache=ctx.cache,
                    source=commands.cwd,
                    out=ctx.out,
                    run=commands.run,
                )
            )
    else:
        await package.write_aar(
            java.blueprint, java.classes, results, ctx.cache, ctx.out / "library.aar"
        )
    parts = [File(path, "jar" if kind else "aar", kind) for kind, path in made.items() if path]
    if await package.write_debug_symbols(results, ctx.cache, symbols := ctx.out / "symbols.zip"):
        parts.append(File(symbols, "zip", "debug-symbols"))
    return _with_pom(ctx, coordinates, parts, ctx.variant.layout.dependencies)


async def _desktop(ctx: Context, java: Java, results: list[AbiResult]) -> Parcel | None:
    if java.desktop is None:
        return None
    jar, base = ctx.out / "desktop.jar", java.blueprint.coordinates
    await package.write_desktop_jar(java.blueprint, java.desktop, results, ctx.cache, jar)
    parts = [File(jar, "jar"), File(java.desktop.sources, "jar", "sources")]
    if not base.is_snapshot:
        javadoc = await package.javadoc_jar(java.blueprint, ctx.cache, desktop=True)
        parts.append(File(javadoc, "jar", "javadoc"))
    usable = tuple(d for d in ctx.project.dependencies if d.type != "aar")
    return _with_pom(ctx, replace(base, artifact=f"{base.artifact}-desktop"), parts, usable)


def _with_pom(
    ctx: Context, coordinates: Coordinates, parts: list[File], needs: tuple[Dependency, ...]
) -> Parcel:
    pom = ctx.out / f"{coordinates.artifact}.pom"
    pom.write_bytes(render_pom(coordinates, parts[0].extension, ctx.variant.layout.pom, needs))
    return Parcel(coordinates, (*parts, File(pom, "pom")))
