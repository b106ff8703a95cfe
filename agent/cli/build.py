"""`aar-agent build`: runs without a daemon."""

import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from agent.cli.choice import choose
from agent.cli.foreground import Foreground
from agent.cli.options import config_option, json_option
from agent.cli.report import print_runs
from agent.config.root import Config
from agent.errors import ConfigError, SourceError, UsageError
from agent.model import Run, State
from agent.plan.catalog import WHOLE_FOLDER, Variants
from agent.plan.configuration import load_config
from agent.plan.variants import Variant
from agent.runs.engine import Engine


@click.command()
@config_option
@json_option
@click.option("--ref", help="A branch, tag or commit. Default: the main branch.")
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
        chosen = _choose(engine.catalog.projects, names)
        projects = dict.fromkeys(variant.project.name for variant in chosen)
        try:
            commits = {name: await engine.sources[name].resolve(ref) for name in projects}
        except SourceError as error:
            folders = (engine.project(name).folder for name in projects)
            if any(folder and not folder.is_dir() for folder in folders):
                raise UsageError(str(error)) from error
            raise
        runs = [engine.dispatcher.submit(v, commits[v.project.name], clean=clean) for v in chosen]
        await foreground.see_through(engine, runs)
        return runs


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
