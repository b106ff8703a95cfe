"""`aar-agent notify-test`."""

import asyncio
import sys
from pathlib import Path

import click

from agent.cli.options import config_option
from agent.errors import UsageError
from agent.model import Event
from agent.notify.exchange import Notice, Verdict
from agent.notify.message import TEST_EVENT
from agent.notify.outbox import new_id
from agent.notify.routes import Route, routes
from agent.notify.sender import Sender
from agent.plan.configuration import load_config


@click.command("notify-test")
@config_option
@click.argument("projects", nargs=-1, metavar="[PROJECT]...")
def notify_test(config_path: Path, projects: tuple[str, ...]) -> None:
    """Send a test message to each notifier, and show its reply."""
    config = load_config(config_path)
    known = [project.name for project in config.projects]
    if unknown := [name for name in projects if name not in known]:
        raise UsageError(f"{config_path} has no project {unknown[0]!r}; it has {', '.join(known)}.")
    chosen = [
        (project.name, route)
        for project in config.projects
        if project.name in (projects or known)
        for route in routes(project.notify)
    ]
    if not chosen:
        raise UsageError(f"There is no notifier to test; add [[project.notify]] to {config_path}.")
    if not asyncio.run(_send(chosen, config.server.public_url)):
        sys.exit(1)


async def _send(chosen: list[tuple[str, Route]], base_url: str | None) -> bool:
    sender = Sender()

    async def test(project: str, route: Route) -> bool:
        notice = Notice(route.notifier, Event(TEST_EVENT, project), new_id(), base_url)
        result = await sender.send_test(notice)
        fine = result.verdict is Verdict.DELIVERED
        mark = click.style("ok    ", fg="green") if fine else click.style("FAILED", fg="red")
        click.echo(f"{mark} {project}, {route.label}: {result.detail}")
        return fine

    try:
        return all(await asyncio.gather(*(test(*each) for each in chosen)))
    finally:
        await sender.close()
