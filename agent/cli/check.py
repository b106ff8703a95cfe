"""`aar-agent check`."""

import asyncio
import json
import sys
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import click

from agent.cli.options import config_option, json_option
from agent.cli.report import plain
from agent.setup.check import check_all
from agent.setup.results import Result, Status

_COLOURS = {Status.OK: "green", Status.WARNING: "yellow"}


@click.command()
@config_option
@json_option
def check(config_path: Path, as_json: bool) -> None:
    """Test the configuration, toolchain, source and targets."""
    results = asyncio.run(check_all(config_path))
    code = max(result.status.exit_code for result in results)
    if as_json:
        click.echo(json.dumps({"ok": not code, "checks": list(map(asdict, results))}, indent=2))
    else:
        _print(results)
    sys.exit(code)


def _print(results: list[Result]) -> None:
    for project, group in groupby(results, lambda result: result.project):
        if project:
            click.secho(f"\nproject {project}", bold=True)
        for result in group:
            mark = click.style(f"{result.status:<8}", fg=_COLOURS.get(result.status, "red"))
            click.echo(f"{mark} {result.check:<13} {plain(result.message)}")
    count = sum(bool(result.status.exit_code) for result in results)
    if count:
        click.secho(f"\n{count} problem{'s' * (count > 1)} to fix.", fg="red", bold=True)
    elif any(result.status is Status.WARNING for result in results):
        click.secho("\nReady to build; mind the warnings.", fg="yellow", bold=True)
    else:
        click.secho("\nReady to build.", fg="green", bold=True)
