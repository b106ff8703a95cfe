"""`aar-agent package`: stands in for ONNX Runtime's build_aar_package.py."""

import asyncio
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import structlog
from pydantic import ValidationError

from agent.cli.foreground import Foreground
from agent.cli.options import json_option
from agent.cli.report import describe, plain, print_runs
from agent.cli.verify import parse_allowance
from agent.config.project import Allow, Project
from agent.config.root import Limits
from agent.config.settings import Settings, load_settings
from agent.errors import UsageError
from agent.model import Run, State
from agent.recipes.onnxruntime.params import Params
from agent.recipes.onnxruntime.upstream import BUILD_PY
from agent.runs.engine import Engine
from agent.runs.standalone import CONFIGS, DEFAULT_BUILD_DIR, Order, fulfil
from agent.store.folder import StateFolder
from agent.tasks import cancel_and_wait

log = structlog.get_logger()
F = TypeVar("F", bound=Callable[..., Any])
_HEARTBEAT = 60  # seconds; CI services end a job that stays silent
_TAIL_LINES, _TAIL_BYTES = 30, 16384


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
@_path_option("--build_dir", f"Where all output goes.  [default: SOURCE/{DEFAULT_BUILD_DIR}]")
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
    project = _project(flags, settings)
    order = Order(
        project=project,
        settings=settings,
        warnings=tuple(warnings),
        build_dir=flags["build_dir"] or Path(project.source, DEFAULT_BUILD_DIR),
        limits=_limits(flags),
        version_suffix=os.environ.get("RELEASE_VERSION_SUFFIX", ""),
        in_place=flags["in_place"],
        clean=flags["clean"],
    )
    run = asyncio.run(fulfil(order, _Watched().see_through))
    if not as_json:
        _print_failed_log(order.state, run)
    print_runs([run], as_json=as_json)
    if not as_json:
        click.echo(f"  logs: {order.state.run(run.id)}")
    sys.exit(0 if run.state is State.SUCCEEDED else 1)


def _settings(flags: dict[str, Any]) -> tuple[Settings, list[str]]:
    settings, warnings = load_settings(flags["settings_file"].absolute())
    given = {key: flags[key] for key in ("config", "include_ops_by_config") if flags[key]}
    return settings.model_copy(update=given), warnings


def _limits(flags: dict[str, Any]) -> Limits:
    given = {key: flags[key] for key in ("builds", "jobs", "timeout", "silence") if flags[key]}
    try:
        return Limits.model_validate(given)
    except ValidationError as error:
        flag = error.errors()[0]["loc"][0]
        raise UsageError(f"--{flag}: write a time above zero, such as 90m or 8h.") from None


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
    allowances = map(parse_allowance, flags["allow"])
    project = Project(
        name="onnxruntime",
        source=str(source),
        recipe="onnxruntime",
        trigger="save",
        packager=flags["packager"],
        upstream_build=flags["upstream_build"],
        compiler_cache=not (flags["no_compiler_cache"] or own_cache),
        allow=tuple(Allow(rule=a.rule, path=a.path, symbol=a.symbol) for a in allowances),
    )
    folders = {"sdk": "android_sdk_path", "ndk": "android_ndk_path", "qnn": "qnn_path"}
    return project.model_copy(update={key: flags[flag] for key, flag in folders.items()})


class _Watched(Foreground):
    """The builds' output goes to their logs, so without a terminal say now and then how far."""

    async def see_through(self, engine: Engine, runs: list[Run]) -> None:
        async def beat() -> None:
            while True:
                await asyncio.sleep(_HEARTBEAT)
                log.info("building", **{abi: describe(s) for abi, s in runs[0].abis.items()})

        heartbeat = asyncio.create_task(beat())
        try:
            await super().see_through(engine, runs)
        finally:
            await cancel_and_wait([heartbeat])


def _print_failed_log(state: StateFolder, run: Run) -> None:
    """A CI job's disk is gone by the time that someone reads its output."""
    failed = [(abi, s.attempts) for abi, s in run.abis.items() if s.state is State.FAILED]
    failed += [(step.name, 1) for step in run.steps if step.state is State.FAILED]
    path = next(filter(Path.is_file, (state.log(run.id, *each) for each in failed)), None)
    if path is None:
        return
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        lines = file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
    click.echo("\n".join([f"The end of {path}:", *(f"  {plain(line)[:500]}" for line in lines)]))
