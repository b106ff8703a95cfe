"""What is unhealthy about the daemon, each with its cause and the next step."""

from dataclasses import dataclass
from sqlite3 import Connection

from agent import redact
from agent.store import outbox
from agent.units import format_size
from agent.web.control import Control


@dataclass(frozen=True)
class Problem:
    kind: str
    message: str
    project: str | None = None
    variant: str | None = None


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
    return found + await engine.database.call(_undelivered)


def _undelivered(db: Connection) -> list[Problem]:
    found, counts = [], outbox.counts(db)
    for last in outbox.listing(db, state="failed", limit=1):
        message = (
            f"{counts['failed']} could not be delivered, the last to {last.label}: {last.error}\n"
            "Once that is fixed, `aar-agent deliveries --replay` sends them again."
        )
        found.append(Problem("deliveries", message))
    for entry in outbox.next_in_line(db):
        if entry.attempts:
            message = f"{entry.label} is not taking its events. They wait, and are retried."
            found.append(Problem("outbox", message, entry.project))
    return found
