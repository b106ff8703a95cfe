"""The one run of `package`: upstream's folders and coordinates, and no agent.toml."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from agent.config.problems import read_text
from agent.config.project import Project
from agent.config.root import Config, Limits
from agent.config.settings import Settings
from agent.errors import BuildError, ConfigError, PackageError
from agent.model import Run
from agent.pipeline import version
from agent.recipes.base import Standalone, Variant
from agent.recipes.catalog import Variants, make_variant
from agent.recipes.onnxruntime import downloads, invocation, preflight
from agent.recipes.onnxruntime.params import Params
from agent.runs.engine import Engine
from agent.runs.intermediates import IntoFolders, lay_out
from agent.source.mirror import Mirror
from agent.source.omissions import omissions
from agent.source.project import Source
from agent.store.folder import StateFolder

CONFIGS: tuple[str, ...] = get_args(Settings.model_fields["config"].annotation)
DEFAULT_BUILD_DIR = "build/android_aar"
# Upstream's .gitignore has matched some of these, which hides them where there is no git index.
_ESSENTIAL = ("tools/ci_build/*.py", "java/gradlew", "java/*.gradle", "java/gradle/wrapper/*")


@dataclass(frozen=True, kw_only=True)
class Order:
    project: Project
    settings: Settings
    warnings: tuple[str, ...]  # of the settings file
    build_dir: Path
    limits: Limits
    version_suffix: str
    in_place: bool
    clean: bool

    @property
    def source(self) -> Path:
        return Path(self.project.source)

    @property
    def intermediates(self) -> Path:
        return self.build_dir / "intermediates"

    @property
    def state(self) -> StateFolder:
        return StateFolder(self.build_dir.resolve() / ".aar-agent")


async def fulfil(order: Order, see_through: Callable[[Engine, list[Run]], Awaitable[None]]) -> Run:
    variant, name = await _checked_variant(order), order.project.name
    config = Config(state_dir=order.state.root, limits=order.limits, project=(order.project,))
    async with Engine.open(config, "package") as engine:
        engine.executor = IntoFolders(engine.executor)
        engine.sources[name] = source = _source(order)
        commit = await source.resolve(None)
        assert variant.standalone
        tagged = await source.origin.has_tag_at(commit.id)
        variant = replace(variant, standalone=replace(variant.standalone, tagged=tagged))
        if not order.in_place:
            needed = await asyncio.to_thread(_needed_files, order)
            tree = await source.tree(commit.id, variant.layout.unused_modules)
            lacking = await omissions(order.source, tree, needed, edits=True)
            lacking = [f"{each} Or build the folder as it is, with --in-place." for each in lacking]
            variant = replace(variant, warnings=(*variant.warnings, *lacking))
        await asyncio.to_thread(downloads.adopt, order.source, engine.cache)
        # Each config is a variant, so that building one neither wipes nor sweeps away another.
        engine.catalog.projects[name] = Variants(dict.fromkeys(CONFIGS, variant))
        run = engine.dispatcher.submit(variant, commit, clean=order.clean)
        await see_through(engine, [run])
        await asyncio.to_thread(lay_out, order.intermediates, order.settings.config, run)
        return run


async def _checked_variant(order: Order) -> Variant:
    """Raises `ConfigError` with all that would stop the build, before anything is written."""
    project, settings, problems = order.project, order.settings, []
    params = Params.expanded(settings.build_params, order.source)
    try:
        invocation.find_ndk(project.sdk, project.ndk, params)
    except BuildError as error:
        problems.append(str(error))
    try:
        warnings = await preflight.check_folder(project, settings, order.source)
        number = version.checked(_version_number(order.source), "VERSION_NUMBER")
        version.checked(number + order.version_suffix, "RELEASE_VERSION_SUFFIX")
    except (ConfigError, PackageError) as error:
        problems.append(str(error))
    try:
        variant = make_variant(project, "default", settings)
    except ConfigError as error:
        problems += error.problems
    if problems:
        raise ConfigError(problems)
    repository = order.build_dir / "aar_out" / settings.config
    return replace(
        variant,
        name=settings.config,
        warnings=(*order.warnings, *variant.warnings, *warnings),
        standalone=Standalone(
            order.intermediates, repository, order.version_suffix, order.in_place
        ),
    )


def _version_number(source: Path) -> str:
    return read_text(source / "VERSION_NUMBER").strip()


def _source(order: Order) -> Source:
    folders = (order.build_dir.resolve(), order.source / DEFAULT_BUILD_DIR)
    names = ("intermediates", "aar_out", order.state.root.name)
    outputs = [folder / name for folder in folders for name in names]
    mirror = Mirror(order.state.mirror(order.project.name), history=False)
    return Source(order.project, mirror, outputs)


def _needed_files(order: Order) -> list[str]:
    paths = (path for pattern in _ESSENTIAL for path in sorted(order.source.glob(pattern)))
    return [*order.settings.build_params, *(str(p.relative_to(order.source)) for p in paths)]
