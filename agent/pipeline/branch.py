"""What earlier runs have left for this one to go by."""

from dataclasses import dataclass
from typing import Any

from agent.model import Run, State
from agent.pipeline.record import Journal
from agent.store import notes, runs
from agent.store.database import Database


@dataclass(frozen=True)
class Branch:
    """One ref of one variant, as `run` finds it."""

    run: Run
    journal: Journal
    database: Database

    async def was_failing(self) -> bool:
        return await self.database.call(runs.last_outcome, self.run) is State.FAILED

    async def has_newer_artifact(self) -> bool:
        run = self.run
        recent = await self.journal.listing(
            project=run.project, variant=run.variant, ref=run.ref, limit=20
        )
        return any(other.id > run.id and other.artifact for other in recent)

    async def baseline(self, name: str) -> Any:
        """The inventory of the AAR that this one is compared with."""
        return await self.database.call(notes.get, "inventory", name)

    def set_baseline(self, name: str, inventory: Any) -> None:
        self.journal.note("inventory", name, inventory)

    async def build_times(self) -> dict[str, float]:
        """Seconds by ABI. The branches of a variant share them."""
        return await self.database.call(notes.get, "durations", self._variant) or {}

    def set_build_times(self, seconds: dict[str, float]) -> None:
        self.journal.note("durations", self._variant, seconds)

    @property
    def _variant(self) -> str:
        return f"{self.run.project}/{self.run.variant}"
