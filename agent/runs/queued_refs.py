"""What was last queued for each ref and variant, by whomever. Anything else is still to build."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from sqlite3 import Connection

from agent.model import State
from agent.pipeline.recorder import Record
from agent.plan.catalog import Order
from agent.runs.journal import Journal
from agent.schedule.policy import Lane
from agent.source.origin import HEADS, TAGS
from agent.source.project import Revision
from agent.store import notes

_DROPPED = "dropped "  # before the key of a run that came to nothing through no fault of its own


def revision_key(variant_key: str, revision: Revision) -> str:
    """What a run builds. New settings rebuild a branch, but never a release, nor a pull request,
    which may have been closed for years."""
    if revision.ref.startswith(TAGS) or revision.pull_request:
        return revision.id
    return f"{revision.id} {variant_key} {revision.main}"


def lane_of(record: Record) -> Lane:
    return record.run.project, record.run.variant, record.run.ref


class QueuedRefs:
    """Each change is stored in the same transaction as the run that is queued with it."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._keys: dict[Lane, str] = {}
        self._clock = count()
        self._last_seen: defaultdict[str, dict[str, tuple[int, str]]] = defaultdict(dict)

    def load(self, db: Connection) -> None:
        for name, key in notes.every(db, "queued").items():
            project, variant, ref = name.split("/", 2)
            self._keys[project, variant, ref] = key

    def is_new(self, order: Order, revision: Revision) -> bool:
        lane = (order.project, order.variant, revision.ref)
        current = revision_key(order.key, revision)
        queued = self._keys.get(lane)
        if queued != current and queued in {revision_key(k, revision) for k in order.equal_keys}:
            self.store(lane, current)  # in today's form, which outlasts a new `ssh_key`
            return False
        return queued != current

    def was_dropped(self, lane: Lane, key: str) -> bool:
        return self._keys.get(lane) == _DROPPED + key

    def has_had(self, lane: Lane, key: str) -> bool:
        return self._keys.get(lane) in (key, _DROPPED + key)

    def lanes(self, project: str) -> Iterator[Lane]:
        return (lane for lane in self._keys if lane[0] == project)

    def store(self, lane: Lane, key: str) -> None:
        self._keys[lane] = key
        self._journal.note("queued", "/".join(lane), key)

    def drop(self, lane: Lane, key: str) -> None:
        """Have it queued again when it applies, unless something else has been queued since."""
        if self._keys.get(lane) == key:
            self.store(lane, _DROPPED + key)

    def note_outcome(self, record: Record) -> None:
        """Of a run without a daemon. The next daemon is spared what it has published in full."""
        run, key = record.run, record.checkpoint.key
        if run.state is State.SUCCEEDED and run.ref.startswith("refs/"):
            self.store(lane_of(record), key)
        elif run.artifact and run.ref.startswith(HEADS):
            self.store(lane_of(record), _DROPPED + key)

    def forget(self, lane: Lane) -> None:
        self._keys.pop(lane, None)
        self._last_seen[lane[0]].pop(lane[2], None)
        self._journal.drop_note("queued", "/".join(lane))

    def now(self) -> int:
        """Take this before asking the source for its refs."""
        return next(self._clock)

    def seen_since(self, project: str, moment: int) -> set[str]:
        return {ref for ref, (when, _) in self._last_seen[project].items() if when > moment}

    def accept(self, project: str, revision: Revision, asked_at: int) -> bool:
        """False if somebody queued another commit of that ref while we waited for our answer.
        Either answer may be the older one, so the caller has to ask again."""
        when, other = self._last_seen[project].get(revision.ref, (-1, revision.id))
        if when > asked_at and other != revision.id:
            return False
        self._last_seen[project][revision.ref] = (self.now(), revision.id)
        return True
