"""`aar-agent init`."""

import asyncio
import shlex
from pathlib import Path

import click

from agent.cli.report import plain
from agent.setup.scaffold import scaffold


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
def init(folder: Path) -> None:
    """Write a configuration for the project in a folder."""
    made = asyncio.run(scaffold(folder))
    guess = made.guess
    click.echo(f"Found {guess.kind}.")
    facts = {
        "build": guess.script,
        "Java": ", ".join(guess.java),
        "package": guess.package,
        "headers": guess.headers,
        "version": guess.version or guess.version_file,
    }
    for label, value in facts.items():
        if value:
            click.echo(plain(f"  {label:<9}{value}"))
    click.echo(plain(f"Wrote {' and '.join(map(str, made.written))}."))
    for note in guess.notes:
        click.secho(plain(f"note: {note}"), fg="yellow")
    option = "" if folder == Path() else plain(f" -c {shlex.quote(str(made.config))}")
    click.echo(f"\nNext:\n  aar-agent check{option}\n  aar-agent build{option}")
