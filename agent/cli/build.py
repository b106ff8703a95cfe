"""`aar-agent build`: runs without a daemon."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from agent.cli.choice import choose
from agent.cli.foreground import Foreground
from agent.cli.options import config_option, json_option
from agent.cli.report import print_runs
from agent.config.root import Config
from agent.errors import AgentError, ConfigError, SourceError, UsageError
from agent.model import Run, State
from agent.plan.catalog import WHOLE_FOLDER, Order, Variants
from agent.plan.configuration import load_config
from agent.plan.variants import Variant
from agent.runs.engine import Engine
from agent.source.project import Commit


@click.command()
@config_option
@json_option
@click.option(
    "--ref", help="A branch, tag or commit. Default: the main branch, or a detached HEAD."
)
@click.option("--clean", is_flag=True, help="Build from nothing, and from no cache.")
@click.argument("variants", nargs=-1, metavar="[[PROJECT/]VARIANT]...")
def build(
    config_path: Path, as_json: bool, ref: str | None, clean: bool, variants: tuple[str, ...]
) -> None:
    """Build, verify and publish each variant once, with no daemon."""
    runs = asyncio.run(build_once(load_config(config_path), variants, ref, clean))
    print_runs(runs, as_json=as_json)
    sys.exit(0 if all(run.state is State.SUCCEEDED for run in runs) else 1)


async def build_once(
    config: Config, names: Sequence[str] = (), ref: str | None = None, clean: bool = False
) -> list[Run]:
    foreground = Foreground()
    async with Engine.open(config, "build") as engine:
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
        runs = [
            engine.dispatcher.submit(each, commits[each.project], clean=clean) for each in orders
        ]
        await foreground.see_through(engine, runs)
        return runs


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
