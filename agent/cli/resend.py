"""`aar-agent republish`: sending again what a target did not take."""

import asyncio
import sys
from pathlib import Path

import click

from agent.cli.client import Client, NoDaemon, as_run
from agent.cli.options import config_option, json_option
from agent.cli.report import plain, print_runs
from agent.model import Run, State

_DELIVERY_PATIENCE = 5


@click.command()
@config_option
@json_option
@click.argument("run_id", type=click.IntRange(1), metavar="RUN")
def republish(config_path: Path, as_json: bool, run_id: int) -> None:
    """Send a run's AAR to the targets that have not taken it. Needs no rebuild or daemon."""
    try:
        run = as_run(Client(config_path).post(f"/api/runs/{run_id}/republish"))
    except NoDaemon:
        run = asyncio.run(_republish_here(config_path, run_id))
    print_runs([run], as_json=as_json)
    if run.state is not State.SUCCEEDED and "".join(run.warnings[-1:]).startswith("`republish`"):
        click.echo(plain(run.warnings[-1]), err=True)
    sys.exit(0 if run.state is State.SUCCEEDED else 1)


async def _republish_here(config_path: Path, run_id: int) -> Run:
    from agent import logs
    from agent.plan.configuration import load_config
    from agent.runs import republishing
    from agent.runs.engine import Engine

    logs.configure()
    async with Engine.open(load_config(config_path), "republish") as engine:
        run = await republishing.republish(engine, run_id)
        await engine.journal.flush()
        await engine.outbox.flush(_DELIVERY_PATIENCE)
        return run
