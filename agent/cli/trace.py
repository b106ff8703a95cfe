"""`aar-agent trace`."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from agent.cli.options import config_option, json_option, state_dir_option
from agent.cli.report import plain
from agent.config.load import load_state_dir
from agent.errors import AgentError
from agent.store.folder import StateFolder
from agent.trace.catalogue import Catalogue
from agent.trace.origins import Origin, look_up, origin_of

_OTHERS_SHOWN = 5


@click.command()
@config_option
@json_option
@state_dir_option
@click.argument("what")
def trace(config_path: Path, as_json: bool, state_dir: Path | None, what: str) -> None:
    """Name the commit, version and toolchain behind an AAR, a library, a SHA-256 or a build id."""
    state = StateFolder(state_dir or load_state_dir(config_path))
    catalogue = Catalogue(state.maven)
    if not (matches := look_up(catalogue, what)):
        catalogue.require_whole()
        raise AgentError(
            f"Nothing in {state.maven} matches {plain(what)}. It was built elsewhere or changed "
            "since, or its snapshot has been pruned. A hash has to be whole, and for an APK, "
            "name a library out of it."
        )
    best, *others = (origin_of(state, match) for match in matches)
    if as_json:
        click.echo(json.dumps(asdict(best) | {"others": list(map(asdict, others))}, indent=2))
        return
    rows = [
        ("version", best.coordinates),
        ("commit", commit_of(best)),
        ("ref", best.ref),
        ("repository", best.repository),
        ("toolchain", ", ".join(best.toolchain)),
        ("library", best.library),
        ("build id", best.build_id),
        ("file", best.path),
        *(("also in", f"{Path(o.path).name}, {commit_of(o)}") for o in others[:_OTHERS_SHOWN]),
    ]
    if (more := len(others) - _OTHERS_SHOWN) > 0:
        rows.append(("", f"and {more} more; --json lists them"))
    for label, value in rows:
        if value:
            click.echo(plain(f"{label:<12}{value}"))


def commit_of(origin: Origin) -> str:
    if not origin.commit:
        return "not recorded: aar-agent 0.1 published it, and its run is gone"
    return origin.commit + (" (uncommitted edits)" if origin.uncommitted else "")
