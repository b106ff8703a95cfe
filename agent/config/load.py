"""Reads agent.toml, and reports all of its mistakes at once."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent.config.problems import explain, key_name, read_text
from agent.config.root import Config
from agent.config.settings import load_settings, settings_files
from agent.errors import ConfigError

_REFERENCE = re.compile(r"\$\$|\$\{([^}]*)(\}?)")
Location = tuple[str | int, ...]


def load_config(path: Path) -> Config:
    if not path.exists():
        raise ConfigError([f"{path}: no such file; name one with -c, or run `aar-agent init`"])
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError([f"{path}: {error}; fix the TOML"]) from None
    folder = path.absolute().parent
    unresolved: list[tuple[Location, str]] = []
    document = _interpolate(document, folder, (), unresolved)
    problems = [f"{path}: {key_name(location)}: {why}" for location, why in unresolved]
    try:
        config = Config.model_validate(document, context={"folder": folder})
        if not problems:
            return config
    except ValidationError as error:
        told = tuple(f"{path}: {key_name(location)}: " for location, _ in unresolved)
        problems += [line for line in explain(error, Config, path) if not line.startswith(told)]
    raise ConfigError([*problems, *_settings_problems(document, folder)])


def _interpolate(
    value: Any, folder: Path, location: Location, unresolved: list[tuple[Location, str]]
) -> Any:
    if isinstance(value, dict):
        return {k: _interpolate(v, folder, (*location, k), unresolved) for k, v in value.items()}
    if isinstance(value, list):
        return [_interpolate(v, folder, (*location, i), unresolved) for i, v in enumerate(value)]
    if not isinstance(value, str):
        return value

    def substitute(match: re.Match[str]) -> str:
        try:
            return _look_up(match, folder)
        except ConfigError as error:
            unresolved.append((location, str(error)))
            return "unresolved"

    if "\0" in value:
        unresolved.append((location, "holds a NUL character; remove it"))
    return _REFERENCE.sub(substitute, value)


def _look_up(match: re.Match[str], folder: Path) -> str:
    name, closed = match.groups()
    if name is None:
        return "$"
    if not closed:
        raise ConfigError(["a '${' is never closed; add the '}', or write $$ for a dollar"])
    if name.startswith("file:"):
        # Variables in the path serve systemd: ${file:$CREDENTIALS_DIRECTORY/token}.
        file = Path(os.path.expandvars(name.removeprefix("file:"))).expanduser()
        return read_text(folder / file).rstrip("\n")
    if name not in os.environ:
        raise ConfigError([f"the variable {name} is not set; export it, or write $$ for a dollar"])
    return os.environ[name]


def _settings_problems(document: dict[str, Any], folder: Path) -> Iterator[str]:
    """What is wrong in the settings files too, so that one round of fixes is enough."""
    projects = document.get("project")
    for project in projects if isinstance(projects, list) else []:
        with suppress(OSError, TypeError, AttributeError, ValueError):
            for file in settings_files(folder / project.get("settings", "settings")):
                try:
                    load_settings(file)
                except ConfigError as error:
                    yield from error.problems
