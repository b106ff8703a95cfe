"""The last questions before a run publishes: is it still what its ref means, and the newest?"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from agent.backoff import Backoff
from agent.errors import SourceError
from agent.model import Coordinates, Run, State
from agent.pipeline.recorder import Record, Stopped
from agent.plan.committed import CommittedSettings
from agent.runs.journal import Journal
from agent.runs.queued_refs import lane_of
from agent.schedule.policy import Lane
from agent.source.project import Source
from agent.tasks import lock_for

NEWEST = "newest"  # notes, by coordinates, on the last run that was let in


@dataclass(frozen=True)
class Admission:
    record: Record
    journal: Journal
    source: Source
    settings: CommittedSettings
    backoff: Backoff
    on_displaced: Callable[[Lane, str], None]  # another lane's build is no longer the newest

    @asynccontextmanager
    async def __call__(self, coordinates: Coordinates) -> AsyncIterator[None]:
        run = self.record.run
        if run.is_tag and (reason := await why_tag_is_off(self.source, run, self.backoff)):
            raise Stopped(State.CANCELLED, reason, dropped=True)
        if await self._has_settings_of_another_branch():
            reason = "Another branch was checked out, and with it other settings."
            raise Stopped(State.SUPERSEDED, reason, dropped=True)
        async with lock_for(self.journal, coordinates):
            if coordinates.is_snapshot:
                await self._take_over(coordinates)
            yield

    async def _has_settings_of_another_branch(self) -> bool:
        run, checkpoint = self.record.run, self.record.checkpoint
        if checkpoint.own_settings or run.pull_request or not self.settings.are_possible:
            return False
        if (await self.source.origin.refs()).shows(run.ref):
            return False
        if not (own := await self.settings.of(run.commit)):
            return False
        variant = own.valid.get(run.variant)
        return not variant or checkpoint.built_with not in variant.equal_keys

    async def _take_over(self, coordinates: Coordinates) -> None:
        """A change of configuration can give one lane's coordinates to another."""
        run, lane = self.record.run, lane_of(self.record)
        ours = {"run": run.id, "lane": lane, "key": self.record.checkpoint.key}
        if last := await self.journal.recall(NEWEST, str(coordinates)):
            is_another = tuple(last["lane"]) != lane
            if last["run"] > run.id:
                raise Stopped(State.SUPERSEDED, dropped=is_another)
            if last["lane"][0] != run.project and last.get("after") == [*lane, ours["key"]]:
                # Their commits' own settings collide. They would take turns for ever.
                other = f"The project {last['lane'][0]} publishes {coordinates} too."
                run.warnings.append(f"{other} Give one of them its own artifact_id.")
            elif is_another:
                self.on_displaced(tuple(last["lane"]), last["key"])
            ours["after"] = [*last["lane"], last["key"]]
        self.journal.note(NEWEST, str(coordinates), ours)


async def why_tag_is_off(source: Source, run: Run, backoff: Backoff) -> str | None:
    """Asks the user's repository, since a release cannot be taken back."""
    try:
        commit = await backoff.retry(partial(source.commit_of_tag, run.ref), SourceError)
    except SourceError as error:
        raise SourceError(
            f"The tag {run.ref_name} cannot be confirmed, so it is not released: {error}"
        ) from error
    if commit == run.commit:
        return None
    change = f"moved to {commit[:10]}" if commit else "deleted"
    return f"The tag {run.ref_name} was {change}, so {run.commit[:10]} is not released."
