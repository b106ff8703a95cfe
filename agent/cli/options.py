"""Options that several commands share."""

import os
from pathlib import Path

import click


def real_folder(
    _context: click.Context, _option: click.Parameter, value: str | None
) -> Path | None:
    if value == "":  # an unset variable must not turn into the current folder
        raise click.BadParameter("it is empty. Name a folder.")
    return None if value is None else Path(os.path.realpath(value))


config_option = click.option(
    "-c",
    "--config",
    "config_path",
    type=click.Path(path_type=Path, dir_okay=False),
    default="agent.toml",
    show_default=True,
    help="The configuration file.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
state_dir_option = click.option(
    "--state-dir", metavar="DIR", callback=real_folder, help="In place of `state_dir`."
)
