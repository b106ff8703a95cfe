"""What is unhealthy about the daemon, each with its cause and the next step."""

import shlex
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime

from agent import redact
from agent.runs.engine import Engine
from agent.store import outbox
from agent.store.outbox import Backlog, Selection
from agent.units import format_size
from agent.web.control import Control


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    project: str | None = None
    variant: str | None = None
    _: KW_ONLY  # the rest is for notifications that wait (`outbox`) or have failed (`deliveries`)
    notifier: str | None = None
    count: int | None = None
    cause: str | None = None
    next_try: str | None = None


async def problems_of(control: Control) -> list[Problem]:
    engine = control.engine
    found = [Problem(key[0], redact.mask(text), *key[1:3]) for key, text in engine.problems.items()]
    found += [Problem("service", f"The {name} died; see the log.") for name in control.dead()]
    if engine.journal.failure:
        found.append(Problem("database", engine.journal.failure))
    free, needed = engine.state.free_bytes(), engine.config.limits.min_free_disk
    if free < 2 * needed:
        message = (
            f"The state folder's disk has {format_size(free)} free, and runs fail below "
            f"{format_size(needed)}. Free some space, or lower the limits in [retention]."
        )
        found.append(Problem("disk", message))
    failed = await engine.database.call(outbox.backlogs, Selection(state="failed"))
    return [*found, *map(_failed, failed), *await waiting_deliveries(engine)]


async def waiting_deliveries(engine: Engine) -> list[Problem]:
    """One problem for each notifier whose last attempt failed."""
    found = []
    for backlog, outage in await engine.outbox.held_up():
        due = datetime.fromtimestamp(outage.next_try, UTC)
        message = (
            f"{_events(backlog)} waiting for {backlog.label}: {outage.cause}\n"
            f"The next try is at {due:%Y-%m-%d %H:%M:%S} UTC.\n"
            f"Send now: {_command('--send-now', backlog)}\n"
            f"Discard: {_command('--discard --waiting', backlog)}"
        )
        next_try = due.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        found.append(_problem("outbox", message, backlog, outage.cause, next_try))
    return found


def _failed(backlog: Backlog) -> Problem:
    message = (
        f"{_events(backlog)} not delivered to {backlog.label}: {backlog.error}\n"
        f"Send again, once that is fixed: {_command('--replay', backlog)}\n"
        f"Discard: {_command('--discard --failed', backlog)}"
    )
    return _problem("deliveries", message, backlog, backlog.error, None)


def _problem(
    kind: str, message: str, backlog: Backlog, cause: str | None, next_try: str | None
) -> Problem:
    project, notifier, count = backlog.project, backlog.label, backlog.count
    return Problem(
        kind, message, project, notifier=notifier, count=count, cause=cause, next_try=next_try
    )


def _events(backlog: Backlog) -> str:
    return "1 event" if backlog.count == 1 else f"{backlog.count} events"


def _command(flags: str, backlog: Backlog) -> str:
    narrowed = shlex.join(("--project", backlog.project, "--notifier", backlog.label))
    return f"`aar-agent deliveries {flags} {narrowed}`"
