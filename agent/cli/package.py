"""`aar-agent package`: stands in for ONNX Runtime's build_aar_package.py."""

import asyncio
import os
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from agent.cli.foreground import HEARTBEAT, Foreground
from agent.cli.options import json_option
from agent.cli.report import print_failed_log, print_runs
from agent.cli.verify import parse_allowance
from agent.config.problems import from_flags, read_text
from agent.config.project import Project
from agent.config.root import Config, Limits, state_folder
from agent.config.settings import Settings, load_settings
from agent.errors import AgentError, ConfigError, UsageError
from agent.model import Run, State
from agent.plan import configuration
from agent.plan.catalog import Order, Variants
from agent.plan.policy import checked
from agent.plan.variants import Variant, make_variant
from agent.publish.folder import FolderRepository
from agent.recipes.onnxruntime import downloads, script
from agent.recipes.onnxruntime.intermediates import IntoFolders, lay_out
from agent.recipes.onnxruntime.params import Params
from agent.recipes.onnxruntime.script import ScriptRecipe
from agent.recipes.onnxruntime.upstream import BUILD_PY
from agent.runs.engine import Engine, Wiring, local_executor
from agent.source.origin import Origin
from agent.store.folder import StateFolder

F = TypeVar("F", bound=Callable[..., Any])
CONFIGS: tuple[str, ...] = get_args(Settings.model_fields["config"].annotation)


class _AsArgparse(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The script takes any unambiguous beginning of a flag, and pipelines may rely on it."""
        flags = [flag for param in self.params for flag in param.opts if flag.startswith("--")]

        def completed(arg: str) -> str:
            start, equals, value = arg.partition("=")
            if start == "--allow_running_as_root":
                raise UsageError(f"{start} is build.py's; put it in build_params in the settings.")
            matches = [flag for flag in flags if len(start) > 2 and flag.startswith(start)]
            matches = [flag for flag in matches if "_" in flag or flag == "--config"] or matches
            return matches[0] + equals + value if len(matches) == 1 else arg

        return super().parse_args(ctx, [arg if arg in flags else completed(arg) for arg in args])


def _path_option(flag: str, text: str, variable: str | None = None) -> Callable[[F], F]:
    """Made absolute as the script does it, with links left as they are."""
    return click.option(
        flag,
        envvar=variable,
        show_envvar=bool(variable),
        metavar="PATH",
        callback=lambda _ctx, _param, value: Path(os.path.abspath(value)) if value else None,
        help=text,
    )


@click.command(cls=_AsArgparse)
@_path_option("--android_sdk_path", "The Android SDK, which only Gradle needs.", "ANDROID_HOME")
@_path_option("--android_ndk_path", "The Android NDK.", "ANDROID_NDK_HOME")
@_path_option("--qnn_path", "The QNN SDK, for --use_qnn.", "QNN_HOME")
@_path_option(
    "--build_dir", f"Where all output goes.  [default: SOURCE/{script.DEFAULT_BUILD_DIR}]"
)
@_path_option("--include_ops_by_config", "Build only the operators that this file lists.")
@click.option("--config", type=click.Choice(CONFIGS), help="The build type.  [default: Release]")
@_path_option("--source", "The ONNX Runtime tree.  [default: the current folder]")
@click.option("--in-place", is_flag=True, help="Build in the tree itself, one ABI at a time.")
@click.option(
    "--packager",
    type=click.Choice(["auto", "builtin", "gradle"]),
    default="auto",
    help="gradle runs upstream's Gradle build, which auto does only for telemetry.",
)
@click.option(
    "--upstream-build",
    is_flag=True,
    help="Run build.py without the agent's CMake hook: with Gradle, and compiling the tests.",
)
@click.option("--no-compiler-cache", is_flag=True, help="Do not compile through ccache or sccache.")
@click.option(
    "--allow",
    multiple=True,
    metavar="RULE[:PATH[:SYMBOL]]",
    help="Publish in spite of these findings of the gate. Globs; repeatable.",
)
@click.option("--builds", type=click.IntRange(1), help="ABIs at once.  [default: 4]")
@click.option(
    "--jobs",
    type=click.IntRange(1),
    help="Compiler jobs over all ABIs.  [default: from the CPUs and the memory]",
)
@click.option("--timeout", metavar="TIME", help="For one attempt at one ABI.  [default: 6h]")
@click.option("--silence", metavar="TIME", help="For an attempt without output.  [default: 1h]")
@click.option("--clean", is_flag=True, help="Build from nothing, and from no cache.")
@json_option
@click.argument("settings_file", type=click.Path(path_type=Path), metavar="SETTINGS.json")
def package(as_json: bool, **flags: Any) -> None:
    """Build ONNX Runtime's AAR like its build_aar_package.py, with all ABIs at once.

    The Maven repository is BUILD_DIR/aar_out/CONFIG. RELEASE_VERSION_SUFFIX is added to the
    version.
    """
    settings, warnings = _settings(flags)
    project, limits = _project(flags, settings), from_flags(Limits, flags)
    build_dir = flags["build_dir"] or Path(project.source, script.DEFAULT_BUILD_DIR)
    try:
        folder = state_folder(build_dir.resolve() / ".aar-agent")
    except ValueError as error:
        raise UsageError(f"--build_dir: {error}.") from None
    config = Config(state_dir=folder, limits=limits, project=(project,))
    recipe = ScriptRecipe.of(project).model_copy(
        update={
            "ops_path": settings.include_ops_by_config,
            "in_place": project.folder if flags["in_place"] else None,
        }
    )
    variant = asyncio.run(_variant(project, settings, recipe))
    variant = replace(variant, warnings=(*warnings, *variant.warnings))
    run = asyncio.run(_build(config, variant, build_dir, recipe.in_place, flags["clean"]))
    state = StateFolder(config.state_dir)
    if not as_json:
        print_failed_log(state, run)
    print_runs([run], as_json=as_json)
    if not as_json:
        click.echo(f"  logs: {state.run(run.id)}")
    sys.exit(0 if run.state is State.SUCCEEDED else 1)


async def _variant(project: Project, settings: Settings, recipe: ScriptRecipe) -> Variant:
    """Raises `ConfigError` with all that would stop the build, before anything is written."""
    problems = await recipe.problems(project, settings)
    try:
        number = read_text(Path(project.source, "VERSION_NUMBER")).strip()
        suffix = os.environ.get("RELEASE_VERSION_SUFFIX", "")
        version = checked(checked(number, "VERSION_NUMBER") + suffix, "RELEASE_VERSION_SUFFIX")
    except AgentError as error:
        problems.append(str(error))
    try:
        variant = make_variant(project, "default", settings)
    except ConfigError as error:
        problems += error.problems
    if problems:
        raise ConfigError(problems)
    # Each config is a variant, so that building one neither wipes nor sweeps away another.
    settings = settings.model_copy(update={"artifact_id": variant.artifact})
    return replace(
        variant, name=settings.config, settings=settings, recipe=recipe, fixed_version=version
    )


async def _build(
    config: Config, variant: Variant, build_dir: Path, in_place: Path | None, clean: bool
) -> Run:
    project, intermediates = variant.project, build_dir / "intermediates"
    placing = partial(IntoFolders, intermediates, in_place, Origin(project).has_tag_at)
    # The other configs count as variants that are on hold, so that their checkouts stay.
    variants = Variants({variant.name: variant}, {c: "" for c in CONFIGS if c != variant.name})
    wiring = Wiring(
        executor=lambda engine: placing(local_executor(engine)),
        read_variants=lambda _: variants,
        repository=FolderRepository(build_dir / "aar_out" / variant.name, scratch=True),
        history=False,
        outputs=script.outputs(Path(project.source), build_dir),
    )
    foreground = Foreground(HEARTBEAT)
    async with Engine.open(config, "package", wiring) as engine:
        commit = await engine.sources[project.name].resolve(None)
        await asyncio.to_thread(downloads.adopt, Path(project.source), engine.cache)
        run = engine.dispatcher.submit(Order.of(variant), commit, clean=clean)
        await foreground.see_through(engine, [run])
        await asyncio.to_thread(lay_out, intermediates, variant.name, run)
        return run


def _settings(flags: dict[str, Any]) -> tuple[Settings, list[str]]:
    settings, warnings = load_settings(flags["settings_file"].absolute())
    given = {key: flags[key] for key in ("config", "include_ops_by_config") if flags[key]}
    return settings.model_copy(update=given), warnings


def _project(flags: dict[str, Any], settings: Settings) -> Project:
    source = flags["source"] or Path.cwd()
    if not (source / BUILD_PY).is_file():
        raise UsageError(
            f"{source} has no {BUILD_PY}. Run this at the top of an ONNX Runtime tree, "
            "or name one with --source."
        )
    # Whoever asks build.py for ccache has a cache folder of their own, which ours would replace.
    params = Params.expanded(settings.build_params, source)
    own_cache = "--use_cache" in params or os.getenv("ORT_BUILD_WITH_CACHE") == "1"
    keys = {key: flags[key] for key in ("packager", "upstream_build")}
    keys |= {
        "name": "onnxruntime",
        "recipe": "onnxruntime",
        "source": str(source),
        "trigger": "save",
    }
    keys["compiler_cache"] = not (flags["no_compiler_cache"] or own_cache)
    keys["allow"] = [asdict(parse_allowance(text)) for text in flags["allow"]]
    project: Project = configuration.AllKeys.model_validate(keys)
    folders = {"sdk": "android_sdk_path", "ndk": "android_ndk_path", "qnn": "qnn_path"}
    return project.model_copy(update={key: flags[flag] for key, flag in folders.items()})
