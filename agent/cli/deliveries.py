"""`aar-agent deliveries`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from agent.cli.client import Client
from agent.cli.options import config_option, json_option
from agent.cli.report import plain
from agent.errors import UsageError
from agent.model import now, seconds_between
from agent.units import format_duration


@click.command()
@config_option
@json_option
@click.option("--failed", is_flag=True, help="Only those that were refused or given up.")
@click.option("--waiting", is_flag=True, help="Only those that are still to be sent.")
@click.option("--project", metavar="NAME", help="Only those of this project.")
@click.option("--notifier", metavar="NAME", help="Only those to this notifier.")
@click.option("--run", "run_id", type=click.IntRange(1), help="List only those of this run.")
@click.option("--replay", is_flag=True, help="Send failed ones again: that with the ID, or all.")
@click.option("--send-now", is_flag=True, help="Retry waiting ones at once, and show the result.")
@click.option("--discard", is_flag=True, help="Give up waiting and failed ones.")
@click.argument("delivery_id", type=click.IntRange(1), required=False, metavar="[ID]")
def deliveries(
    config_path: Path,
    as_json: bool,
    failed: bool,
    waiting: bool,
    project: str | None,
    notifier: str | None,
    run_id: int | None,
    replay: bool,
    send_now: bool,
    discard: bool,
    delivery_id: int | None,
) -> None:
    """List the newest notifications, or send or discard those that have not arrived."""
    actions = replay + send_now + discard
    if actions > 1:
        raise click.UsageError("Choose one of --replay, --send-now and --discard.")
    if run_id if actions else delivery_id:
        raise click.UsageError(
            "An ID goes only with --replay, --send-now or --discard, and --run only without them."
        )
    if (failed or replay) and (waiting or send_now):
        raise click.UsageError("--failed and --replay do not go with --waiting or --send-now.")
    client, state = Client(config_path), "failed" if failed else "pending" if waiting else None
    given = {"id": delivery_id, "project": project, "notifier": notifier}
    chosen = {name: value for name, value in given.items() if value is not None}
    if replay:
        answer = client.post("/api/deliveries/replay", **chosen)
        _require(answer["replayed"], delivery_id, "has not failed, or its notifier is gone")
        text = f"queued again: {answer['replayed']}"
    elif send_now:
        answer = client.post("/api/deliveries/send-now", **chosen)
        _require(answer["waiting"], delivery_id, "does not wait for a retry")
        sending = f"the receiver is back; sending: {answer['waiting']}"
        text = answer["error"] or (sending if answer["waiting"] else "nothing waits for a retry")
    elif discard:
        answer = client.post("/api/deliveries/discard", state=state, **chosen)
        _require(answer["discarded"], delivery_id, "is not waiting or failed")
        text = f"discarded: {answer['discarded']}"
    else:
        answer = client.get("/api/deliveries", run=run_id, state=state, **chosen)
        text = "\n".join(map(_line, answer)) or "There are no such deliveries."
    if as_json:
        text = json.dumps(answer, indent=None if actions else 2)
    click.echo("\n".join(map(plain, text.splitlines())))
    sys.exit(1 if send_now and answer["error"] else 0)


def _require(count: int, delivery_id: int | None, complaint: str) -> None:
    if delivery_id and not count:
        raise UsageError(f"Delivery {delivery_id} {complaint}; see `aar-agent deliveries`.")


def _line(row: dict[str, Any]) -> str:
    subject = f"run {row['run_id']}" if row["run_id"] else row["project"]
    line = f"{row['id']:>5}  {row['state']:<10}  {row['type']} of {subject} to {row['label']}"
    if row["run_id"]:
        line += f" ({row['project']})"
    if row["error"]:
        line += f": {row['error']}"
    if row["error"] and row["due"]:
        left = seconds_between(now(), row["due"])
        line += f"; next try in {format_duration(left)}" if left > 0 else "; being tried now"
    return line
