"""Reads agent.toml, and reports all of its mistakes at once."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from agent.config.problems import explain, key_name, read_text, syntax_advice
from agent.config.publish import Target
from agent.config.root import Config
from agent.config.settings import load_settings, settings_files
from agent.errors import ConfigError

_REFERENCE = re.compile(r"\$\$|\$\{([^}]*)(\}?)")
Edit = Callable[[dict[str, Any]], dict[str, Any]]  # of the file's tables, as they are written
Location = tuple[str | int, ...]
referenced_variables: set[str] = set()  # by any configuration that this process has read
private_paths: set[Path] = set()  # likewise; hidden even where a sandbox sees the folder above


def load_as(model: type[Config], path: Path, edit: Edit = dict) -> Config:
    folder = path.absolute().parent
    unresolved: list[tuple[Location, str]] = []
    document = _interpolate(edit(_read(path)), folder, (), unresolved)
    problems = [f"{path}: {key_name(location)}: {why}" for location, why in unresolved]
    try:
        config = model.model_validate(document, context={"folder": folder})
        if not problems:
            private_paths.update(config.private_paths(), [folder, path.absolute()])
            return config
    except ValidationError as error:
        told = tuple(f"{path}: {key_name(location)}: " for location, _ in unresolved)
        problems += [line for line in explain(error, model, path) if not line.startswith(told)]
    raise ConfigError([*problems, *_settings_problems(document, folder)])


def load_contact(path: Path) -> tuple[Path, str | None]:
    """The state folder and the configured token: all that it takes to talk to the daemon.

    The rest may be broken, or name secrets that only the daemon's environment has.
    """
    document, folder = _read(path), path.absolute().parent
    server = document.get("server")
    token = server.get("token") if isinstance(server, dict) else None
    wanted = {"state_dir": document.get("state_dir", "state"), "server": {"token": token}}
    unresolved: list[tuple[Location, str]] = []
    found = _interpolate(wanted, folder, (), unresolved)
    if unresolved:
        raise ConfigError(f"{path}: {key_name(location)}: {why}" for location, why in unresolved)
    token = found["server"]["token"]
    return folder / os.path.expanduser(str(found["state_dir"])), token and str(token)


def load_state_dir(path: Path) -> Path:
    """For commands that only read the state folder, and so need none of the secrets."""
    folder, unresolved = path.absolute().parent, list[tuple[Location, str]]()
    found = _interpolate(_read(path).get("state_dir", "state"), folder, (), unresolved)
    if unresolved:
        raise ConfigError(f"{path}: state_dir: {why}" for _, why in unresolved)
    return folder / os.path.expanduser(str(found))


def load_places(path: Path) -> list[Path]:
    """The folders that the file publishes to, for a command that leaves parts of the file out.

    They become private, as do its state folder and its keys. The rest may be broken, or name
    secrets that only the daemon's environment has.
    """
    folder = path.absolute().parent
    document = _interpolate(_read(path), folder, (), [])
    targets = [t for project in _tables(document, "project") for t in _tables(project, "publish")]
    named = [document.get("state_dir", "state"), *(target.get("gpg_home") for target in targets)]
    named += (cluster.get("key_file") for cluster in _tables(document, "cluster"))
    private_paths.update(folder / os.path.expanduser(n) for n in named if n and isinstance(n, str))
    folders = []
    for target in targets:
        with suppress(ValidationError):
            bare = Target.model_validate({"url": target.get("url")}, context={"folder": folder})
            folders += [bare.folder] if bare.folder else []
    private_paths.update(folders)
    return folders


def _tables(table: dict[str, Any], key: str) -> list[dict[str, Any]]:
    found = value if isinstance(value := table.get(key), list) else [value]
    return [each for each in found if isinstance(each, dict)]


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise ConfigError([f"{path}: no such file; name one with -c, or run `aar-agent init`"])
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        advice = "fix the TOML"
        if place := re.search(r"line (\d+), column (\d+)", str(error)):
            advice = syntax_advice(text, int(place[1]), int(place[2]), advice)
        raise ConfigError([f"{path}: {error}; {advice}"]) from None
    except RecursionError:
        raise ConfigError([f"{path}: nested too deeply; fix the TOML"]) from None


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
            return "unresolved-reference"  # it may be masked as a secret, so it is no word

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
        file = re.sub(r"\$(\w+)", lambda found: _variable(found[1]), name.removeprefix("file:"))
        if "${" in file:
            raise ConfigError(["references do not nest; write ${file:$NAME/path}"])
        private_paths.add(secret := folder / os.path.expanduser(file))
        return read_text(secret).rstrip("\n")
    if not re.fullmatch(r"[\w.-]+", name):  # not repeated: it may hold a secret as a default
        raise ConfigError(["write ${NAME} or ${file:PATH}, with no default, or $$ for a dollar"])
    return _variable(name)


def _variable(name: str) -> str:
    if name not in os.environ:
        raise ConfigError([f"the variable {name} is not set; export it, or write $$ for a dollar"])
    referenced_variables.add(name)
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
