"""`aar-agent init`."""

import asyncio
import json
import shlex
from functools import partial
from pathlib import Path

import click

from agent.cli.report import plain
from agent.setup.scaffold import scaffold

_SHOWN = ("module", "cmake_dir", "android_mk", "cargo_dir", "gradle_variant", "java", "headers")
_SHOWN_LAST = ("group", "artifact", "version", "version_file", "namespace")


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print the keys that it is unsure of.")
def init(folder: Path, as_json: bool) -> None:
    """Write a configuration for the project in a folder."""
    made = asyncio.run(scaffold(folder))
    guess, say = made.guess, partial(click.secho, err=as_json)
    say(plain(f"Found {guess.kind}."))
    say(f"  {'recipe':<16}{guess.recipe}")
    for key in (*_SHOWN, *_SHOWN_LAST):
        if value := guess.keys.get(key):
            say(plain(f"  {key:<16}{', '.join(value) if isinstance(value, list) else value}"))
    for reason in guess.reasons:
        say(plain(f"Gradle builds it, since the module {reason}."))
    say(plain(f"Wrote {' and '.join(map(str, made.written))}."))
    for note in guess.notes:
        say(plain(f"note: {note}"), fg="yellow")
    for key, why in guess.unsure.items():
        say(plain(f"unsure of `{key}`: {why}"), fg="yellow")
    option = "" if folder == Path() else plain(f" -c {shlex.quote(str(made.config))}")
    look = "  look over what agent.toml marks as UNSURE\n" if guess.unsure else ""
    say(f"\nNext:\n{look}  aar-agent check{option}\n  aar-agent build{option}")
    if as_json:
        click.echo(json.dumps({"unsure": list(guess.unsure)}))
