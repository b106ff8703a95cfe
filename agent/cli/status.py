"""`aar-agent status`."""

import json
import shutil
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from agent.cli.client import Client, as_run
from agent.cli.live import Block
from agent.cli.options import config_option, json_option
from agent.cli.report import headline, plain, progress_lines
from agent.model import State
from agent.units import format_size

_REFRESH = 0.5


@click.command()
@config_option
@json_option
@click.option("--watch", is_flag=True, help="Keep it up to date. With --json, one line a change.")
def status(config_path: Path, as_json: bool, watch: bool) -> None:
    """Show what the daemon is doing, and anything unhealthy."""
    client = Client(config_path)

    def render() -> str:
        document = client.get("/api/status")
        if as_json:
            return json.dumps(document, indent=None if watch else 2)
        return "\n".join(_lines(document, client.url))

    if not watch:
        click.echo(render())
        return
    block, shown = Block(sys.stdout), None
    with suppress(KeyboardInterrupt):
        while True:
            if (text := render()) != shown:
                if sys.stdout.isatty() and not as_json:
                    block.draw(text.splitlines())
                else:
                    click.echo(text if as_json else f"{text}\n")
            shown = text
            time.sleep(_REFRESH)


def _lines(document: dict[str, Any], url: str) -> list[str]:
    queue = [as_run(run) for run in document["queue"]]
    running = sum(run.state is State.RUNNING for run in queue)
    activity = f"{running} running, {len(queue) - running} queued" if queue else "idle"
    lines = [f"aar-agent {document['version']} at {url}/: {activity}"]
    if document["unwatched"]:
        lines.append(f"no commit to {', '.join(document['unwatched'])} would be built now")
    if document["paused"]:
        lines.append("paused: queued runs start after `aar-agent resume`")
    for problem in document["problems"]:
        where = "/".join(filter(None, (problem["project"], problem["variant"])))
        lines += ["", plain(f"problem with {problem['kind']} {where}").rstrip()]
        lines += _indented(problem["message"])
    for variant in document["variants"]:
        lines += ["", *_variant(variant)]
    for project in document["projects"]:
        if branches := [each for each in document["branches"] if each["project"] == project]:
            lines += ["", f"{project}:", *(line for each in branches for line in _branch(each))]
    for run in queue:
        if run.started_at:
            lines += ["", *progress_lines(run), *["  cancelling"] * run.cancelling]
        else:
            lines += ["", f"{headline(run)}  (queued)"]
            lines += _indented(document["waiting"].get(str(run.id), ""))
    return lines


def _variant(variant: dict[str, Any]) -> list[str]:
    name = plain(f"{variant['project']}/{variant['variant']}")
    if variant["latest"] is None:
        return [f"{name}: {'invalid settings' if variant['error'] else 'no run has ended yet'}"]
    run = as_run(variant["latest"])
    where = f"run {run.id}, {run.ref_name} {run.commit[:10]}"
    lines = [plain(f"{name}: {run.state} ({where})  {run.subject}"), *_indented(run.error or "")]
    if variant["published"] and (artifact := as_run(variant["published"]).artifact):
        lines.append(f"  {artifact.coordinates} ({format_size(artifact.size)})")
    return lines


def _branch(branch: dict[str, Any]) -> list[str]:
    by_state: dict[str, list[str]] = {}
    causes: dict[str, str] = {}
    for cell in branch["variants"]:
        state = (cell["verdict"] or cell["cancelled"] or {"state": "not built"})["state"]
        by_state.setdefault(state, []).append(cell["variant"])
        if (later := cell["cancelled"]) and cell["verdict"]:
            unbuilt = f"the newer {later['commit'][:10]} is not built"
            causes.setdefault(unbuilt, f"{unbuilt}: run {later['run']} was cancelled")
        if first := cell["broken_by"]:
            since = f"since {first['commit'][:10]} {first['subject']}"
            cause = f"{since}\n{cell['verdict']['cause'] or ''}"
            causes.setdefault(cause, f"run {cell['verdict']['run']}, failing {cause}")
    states = "; ".join(f"{state}: {', '.join(names)}" for state, names in by_state.items())
    name = branch["name"] + " (release)" * (branch["kind"] == "release")
    details = (f"  {line}" for cause in causes.values() for line in _indented(cause))
    return [plain(f"  {name:<24} {states}"), *details]


def _indented(text: str) -> list[str]:
    width = shutil.get_terminal_size().columns - 3 if sys.stdout.isatty() else sys.maxsize
    lines = (textwrap.wrap(plain(line), max(width, 20)) for line in text.splitlines())
    return [f"  {part}" for line in lines for part in line]
