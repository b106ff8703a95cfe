"""`aar-agent trigger`, `cancel`, `pause` and `resume`."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import click

from agent.cli.client import POLL, Client, as_run
from agent.cli.live import Block
from agent.cli.options import config_option, json_option
from agent.cli.report import headline, plain, print_runs, progress_lines
from agent.errors import AgentError
from agent.model import Run, State


def _complete_variant(ctx: click.Context, _: click.Parameter, begun: str) -> list[str]:
    with suppress(AgentError, OSError):
        status = Client(ctx.params.get("config_path") or Path("agent.toml")).get("/api/status")
        names = {f"{each['project']}/{each['variant']}" for each in status["variants"]}
        names |= {each["variant"] for each in status["variants"]}
        return sorted(name for name in names if name.startswith(begun))
    return []


@click.command()
@config_option
@json_option
@click.option("--ref", help="A branch, tag or commit. Default: the main branch.")
@click.option("--clean", is_flag=True, help="Build from nothing, and from no cache.")
@click.option("--wait", is_flag=True, help="Wait for the runs; exit with 1 unless all succeed.")
@click.argument(
    "names", nargs=-1, metavar="[[PROJECT/]VARIANT]...", shell_complete=_complete_variant
)
def trigger(
    config_path: Path,
    as_json: bool,
    ref: str | None,
    clean: bool,
    wait: bool,
    names: tuple[str, ...],
) -> None:
    """Have the daemon build those variants, or all, now."""
    client, runs = Client(config_path), list[Run]()
    for project, variants in client.choose(names, trusting=bool(ref)).items():
        path = f"/api/projects/{quote(project)}/trigger"
        for run in map(as_run, client.post(path, variants=variants, ref=ref, clean=clean)):
            runs.append(run)
            click.echo(f"queued {headline(run)}", err=as_json or wait)
    if client.get("/api/status")["paused"]:
        click.echo("The daemon is paused: nothing starts until `aar-agent resume`.", err=True)
    if wait:
        runs = _wait_for(client, runs)
    if wait or as_json:
        print_runs(runs, as_json=as_json)
    if wait and any(run.state is not State.SUCCEEDED for run in runs):
        sys.exit(1)


@click.command()
@config_option
@click.option("--all", "everything", is_flag=True, help="Every run that is queued or running.")
@click.argument("ids", nargs=-1, type=click.IntRange(1), metavar="RUN...")
def cancel(config_path: Path, everything: bool, ids: tuple[int, ...]) -> None:
    """Stop runs, and return once their processes are gone."""
    client = Client(config_path)
    active = [run["id"] for run in client.get("/api/status")["queue"]]
    if not (ids or everything):
        choices = ", ".join(map(str, active)) or "none"
        raise click.UsageError(f"Name a run, or use --all. Queued or running now: {choices}.")
    runs = [client.run(run_id) for run_id in (active if everything else ids)]
    # The newest first, so that a queued run does not start in the place of one that was stopped.
    for run in sorted(runs, key=lambda run: -run.id):
        if not client.run(run.id).state.final:
            client.post(f"/api/runs/{run.id}/cancel")
    for before, run in zip(runs, _wait_for(client, runs), strict=True):
        click.echo(f"run {run.id} {'had already ended: ' * before.state.final}{run.state}")
        if run.artifact and run.error and not before.state.final:
            click.echo(f"  {plain(run.error)}")
    if not runs:
        click.echo("Nothing is queued or running.")


@click.command()
@config_option
@click.argument("project")
@click.argument("ref")
def dismiss(config_path: Path, project: str, ref: str) -> None:
    """Take a failed release or a pull request out of the status, until it is built again."""
    answer = Client(config_path).post(f"/api/projects/{quote(project, '')}/dismiss", ref=ref)
    click.echo(plain(f"dismissed {answer['ref']}"))


@click.command()
@config_option
@click.option("--wait", is_flag=True, help="Return once the running runs have ended.")
def pause(config_path: Path, wait: bool) -> None:
    """Start no more runs. Running ones finish, and new commits are queued."""
    client = Client(config_path)
    client.post("/api/pause")
    click.echo("paused; `aar-agent resume` starts what is queued")
    if wait:
        queue = map(as_run, client.get("/api/status")["queue"])
        _wait_for(client, [run for run in queue if run.state is State.RUNNING])
        click.echo("nothing is running")


@click.command()
@config_option
def resume(config_path: Path) -> None:
    """Start runs again after a pause."""
    Client(config_path).post("/api/resume")
    click.echo("resumed")


def _wait_for(client: Client, runs: list[Run]) -> list[Run]:
    block = Block(sys.stderr)
    try:
        while True:
            runs = [run if run.state.final else client.run(run.id) for run in runs]
            if all(run.state.final for run in runs):
                return runs
            block.draw([line for run in runs for line in progress_lines(run)])
            time.sleep(POLL)
    finally:
        block.draw([])
