"""`aar-agent build`: runs without a daemon."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from agent.cli.choice import choose
from agent.cli.foreground import HEARTBEAT, Foreground
from agent.cli.options import config_option, json_option, real_folder, state_dir_option
from agent.cli.report import print_failed_log, print_runs
from agent.config.load import load_places
from agent.config.root import Config
from agent.errors import AgentError, ConfigError, SourceError, UsageError
from agent.model import Run, State
from agent.plan.catalog import WHOLE_FOLDER, Order, Variants
from agent.plan.configuration import load_config
from agent.plan.variants import Variant
from agent.publish.out_folder import OutFolder
from agent.runs import unpublished
from agent.runs.engine import Engine
from agent.source.project import Commit
from agent.store.folder import StateFolder


@click.command()
@config_option
@json_option
@click.option(
    "--ref", help="A branch, tag or commit. Default: the main branch, or a detached HEAD."
)
@click.option("--clean", is_flag=True, help="Build from nothing, and from no cache.")
@click.option(
    "--out", metavar="DIR", callback=real_folder, help="Leave the files there, and publish nowhere."
)
@state_dir_option
@click.argument("variants", nargs=-1, metavar="[[PROJECT/]VARIANT]...")
def build(
    config_path: Path,
    as_json: bool,
    ref: str | None,
    clean: bool,
    out: Path | None,
    state_dir: Path | None,
    variants: tuple[str, ...],
) -> None:
    """Build, verify and publish each variant once, with no daemon."""
    given = {"state_dir": str(state_dir).replace("$", "$$")} if state_dir else {}
    targets = load_places(config_path)
    if out:
        config = unpublished.load(config_path, given)
        folder = OutFolder(out, embedded=StateFolder(config.state_dir).maven)
        runs = asyncio.run(_build_into(folder, targets, config, variants, ref, clean))
        for run in () if as_json else runs:
            print_failed_log(unpublished.ScratchState(config.state_dir), run)
        print_runs(runs, as_json=as_json, files=folder.files)
    else:
        config = load_config(config_path, lambda tables: tables | given)
        runs = asyncio.run(build_once(config, variants, ref, clean))
        print_runs(runs, as_json=as_json)
    sys.exit(0 if all(run.state is State.SUCCEEDED for run in runs) else 1)


async def build_once(
    config: Config, names: Sequence[str] = (), ref: str | None = None, clean: bool = False
) -> list[Run]:
    foreground = Foreground()
    async with Engine.open(config, "build") as engine:
        await foreground.see_through(engine, runs := await _submit(engine, names, ref, clean))
        return runs


async def _build_into(
    folder: OutFolder,
    targets: Sequence[Path],
    config: Config,
    names: Sequence[str],
    ref: str | None,
    clean: bool,
) -> list[Run]:
    foreground = Foreground(HEARTBEAT)
    async with unpublished.engine_for(config, folder, targets) as engine:
        await foreground.see_through(engine, runs := await _submit(engine, names, ref, clean))
        return runs


async def _submit(engine: Engine, names: Sequence[str], ref: str | None, clean: bool) -> list[Run]:
    commits, variants = {}, dict(engine.catalog.projects)
    # Where a commit may have its own settings, only it can say which variants there are.
    for name in (name for name in variants if engine.settings[name].are_possible):
        if not names or any(each.rpartition("/")[0] in ("", name) for each in names):
            with suppress(AgentError):  # it is asked again below, if that project is chosen
                commits[name] = await _resolve(engine, name, ref)
        if commit := commits.get(name):
            variants[name] = await engine.settings[name].variants_for(commit, variants[name])
    orders = [
        Order.of(variant, own_settings=variants[variant.project.name].are_committed)
        for variant in _choose(variants, names)
    ]
    for name in dict.fromkeys(order.project for order in orders):
        commits[name] = commits.get(name) or await _resolve(engine, name, ref)
    return [engine.dispatcher.submit(each, commits[each.project], clean=clean) for each in orders]


async def _resolve(engine: Engine, project: str, ref: str | None) -> Commit:
    try:
        return await engine.sources[project].resolve(ref, prefer_head=True)
    except SourceError as error:
        if (folder := engine.project(project).folder) and not folder.is_dir():
            raise UsageError(str(error)) from error
        raise


def _choose(projects: dict[str, Variants], names: Sequence[str]) -> list[Variant]:
    try:
        wanted = choose(names, {project: found.names for project, found in projects.items()})
    except UsageError:
        # The variant may be in a settings folder that cannot be read.
        if unread := [
            f.broken[WHOLE_FOLDER] for f in projects.values() if WHOLE_FOLDER in f.broken
        ]:
            raise ConfigError(unread) from None
        raise
    chosen, problems = [], []
    for project, variants in wanted.items():
        try:
            chosen += projects[project].select(tuple(variants))
        except ConfigError as error:
            problems += error.problems
    if problems:
        raise ConfigError(problems)
    return chosen
