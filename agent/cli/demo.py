"""`aar-agent demo`."""

import asyncio
import sys
from pathlib import Path

import click

from agent import logs
from agent.cli.build import build_once
from agent.cli.report import print_runs
from agent.daemon.daemon import Daemon, serve
from agent.demo.jvm import call_library
from agent.demo.project import write_sample
from agent.demo.receiver import receiving
from agent.model import Event, Run, State
from agent.plan.configuration import load_config


@click.command()
@click.option(
    "--dir",
    "folder",
    type=click.Path(path_type=Path, file_okay=False, resolve_path=True),
    default="aar-agent-demo",
    show_default=True,
    help="Where the sample goes. One that is already there is used as it is.",
)
@click.option("--once", is_flag=True, help="Build once and call the library, instead of watching.")
def demo(folder: Path, once: bool) -> None:
    """Write a small JNI project, then build it and keep watching it."""
    path = asyncio.run(write_sample(folder))
    click.echo(f"The sample is in {folder}. Its first build also warms the compiler's caches.")
    asyncio.run(_once(path) if once else _watch(path))


async def _once(path: Path) -> None:
    config = load_config(path)
    runs = await build_once(config)
    print_runs(runs)
    if any(run.state is not State.SUCCEEDED for run in runs):
        sys.exit(1)
    _print_usage(runs[0], (config.state_dir / "maven").as_uri())
    assert runs[0].artifact
    click.echo(f"\n{await call_library(Path(runs[0].artifact.path))}")


async def _watch(path: Path) -> None:
    async def on_ready(daemon: Daemon) -> None:
        source = daemon.engine.config.projects[0].source
        invitation = f"\nWatching {source}: commit a change there. The page is at {daemon.url}/"

        def show(run: Run) -> None:
            print_runs([run])
            if run.artifact:
                _print_usage(run, f"{daemon.url}/maven")
            click.echo(invitation)

        def on_event(event: Event) -> None:
            if event.run and event.type in ("run.succeeded", "run.failed"):
                show(event.run)

        daemon.engine.journal.listeners.add(on_event)
        for run in await daemon.engine.journal.listing(limit=1):
            if run.state.final:
                show(run)

    logs.configure()
    async with receiving(click.echo) as subscribe:
        await serve(path, lambda path: subscribe(load_config(path)), on_ready)


def _print_usage(run: Run, repository: str) -> None:
    assert run.artifact
    insecure = "; isAllowInsecureProtocol = true" if repository.startswith("http:") else ""
    click.echo("\nUse it in build.gradle.kts:")
    click.echo(f'  repositories {{ maven {{ url = uri("{repository}"){insecure} }} }}')
    click.echo(f'  dependencies {{ implementation("{run.artifact.coordinates}") }}')
