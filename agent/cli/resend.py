"""`aar-agent republish` and `deliveries`: sending again what did not arrive."""

import asyncio
import json
import sys
from pathlib import Path

import click

from agent.cli.client import Client, NoDaemon, as_run
from agent.cli.options import config_option, json_option
from agent.cli.report import plain, print_runs
from agent.errors import UsageError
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


@click.command()
@config_option
@json_option
@click.option("--failed", is_flag=True, help="List only those that were given up.")
@click.option("--run", "run_id", type=click.IntRange(1), help="List only those of this run.")
@click.option("--replay", is_flag=True, help="Send failed ones again: that with the ID, or all.")
@click.argument("delivery_id", type=click.IntRange(1), required=False, metavar="[ID]")
def deliveries(
    config_path: Path,
    as_json: bool,
    failed: bool,
    run_id: int | None,
    replay: bool,
    delivery_id: int | None,
) -> None:
    """List the newest notifications, or send failed ones again."""
    if (delivery_id and not replay) or (run_id and replay):
        raise click.UsageError("An ID goes only with --replay, and --run only without it.")
    client = Client(config_path)
    if replay:
        answer = client.post("/api/deliveries/replay", id=delivery_id)
        if delivery_id and not answer["replayed"]:
            raise UsageError(
                f"Delivery {delivery_id} has not failed, or its notifier is gone; "
                "see `aar-agent deliveries --failed`."
            )
        click.echo(json.dumps(answer) if as_json else f"queued again: {answer['replayed']}")
        return
    rows = client.get("/api/deliveries", run=run_id, state="failed" if failed else None)
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    for row in rows:
        subject = f"run {row['run_id']}" if row["run_id"] else row["project"]
        what = f"{row['type']} of {subject}"
        why = f": {row['error']}" if row["error"] else ""
        click.echo(plain(f"{row['id']:>5}  {row['state']:<10}  {what} to {row['label']}{why}"))
    if not rows:
        click.echo("There are no such deliveries.")
