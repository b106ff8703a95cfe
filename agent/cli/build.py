"""`aar-agent build`: runs without a daemon."""

import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from agent.cli.foreground import Foreground
from agent.cli.options import config_option, json_option
from agent.cli.report import print_runs
from agent.config.load import load_config
from agent.config.root import Config
from agent.errors import ConfigError, SourceError, UsageError
from agent.model import Run, State
from agent.recipes.base import Variant
from agent.recipes.catalog import WHOLE_FOLDER, Variants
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
    wanted: dict[str, tuple[str, ...]] = {} if names else dict.fromkeys(projects, ())
    known = [(p, name) for p, found in projects.items() for name in (*found.valid, *found.broken)]
    for name in names:
        matches = [(p, v) for p, v in known if name in (v, f"{p}/{v}")]
        matches = matches or [(p, v) for p, v in known if name == p or v == WHOLE_FOLDER]
        if not matches:
            choices = ", ".join(v if len(projects) == 1 else f"{p}/{v}" for p, v in known)
            raise UsageError(f"There is no variant {name!r}. Choose from: {choices}.")
        for project, variant in matches:
            wanted[project] = (*wanted.get(project, ()), variant)
    chosen, problems = [], []
    for project, variants in wanted.items():
        try:
            chosen += projects[project].select(variants)
        except ConfigError as error:
            problems += error.problems
    if problems:
        raise ConfigError(problems)
    return chosen
