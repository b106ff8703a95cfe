"""An engine for `build --out`: it shares the caches of a state folder, and nothing else.

Its runs go through the same steps as any other, but with no targets, no notifiers, and a database
of their own. So nothing that reads the real database, now or in a later release, can take one of
them for a publication, and no daemon can resume one that was killed.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from agent import files
from agent.config.root import Config
from agent.errors import ConfigError, UsageError
from agent.plan.configuration import load_config
from agent.publish.out_folder import OutFolder
from agent.runs.engine import Engine, Wiring
from agent.store import database, notes
from agent.store.folder import StateFolder
from agent.store.schema import MIGRATIONS

_UNUSED = ("server", "cluster", "publish", "notify", "hook_secret")


class ScratchState(StateFolder):
    """Its records and logs last until the next `build --out`."""

    advice_when_held = "to build meanwhile, name another state folder with --state-dir."

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._scratch = root / "unpublished"
        if _is_of_another_format(self.database):  # its release would misread what this one leaves
            self.cache = self._scratch / "cache"
            self.mirrors = self._scratch / "mirrors"
            self.work = self._scratch / "work"
        self.database = self._scratch / "agent.db"
        self.runs = self._scratch / "runs"

    def refuse_if_foreign(self) -> None:
        StateFolder(self.root).refuse_if_foreign()

    @contextmanager
    def held(self, command: str) -> Iterator[None]:
        with super().held(command):
            files.empty_folder(self._scratch)
            yield


def _is_of_another_format(path: Path) -> bool:
    with suppress(sqlite3.Error), database.read_only(path) as db:
        return db.execute("PRAGMA user_version").fetchone()[0] not in (0, len(MIGRATIONS))
    return False


def load(path: Path, given: dict[str, str]) -> Config:
    """Without what publishes or serves, whose secrets a pull request's job does not have."""

    def used(table: Any) -> Any:
        if isinstance(table, list):
            return list(map(used, table))
        is_table = isinstance(table, dict)  # otherwise, validation explains the mistake
        return {k: v for k, v in table.items() if k not in _UNUSED} if is_table else table

    with suppress(ConfigError):
        load_config(path)  # registers the secrets that are there, so that no build gets them
    return load_config(path, lambda top: used(top) | given | {"project": used(top.get("project"))})


@asynccontextmanager
async def engine_for(
    config: Config, out: OutFolder, targets: Sequence[Path] = ()
) -> AsyncIterator[Engine]:
    """`config` comes from `load`. `targets` are the folders that others publish to."""
    if out.folder.is_relative_to(config.state_dir):
        raise UsageError(
            f"{out.folder} is inside the state folder, where files are served and pruned. "
            "Give --out a folder outside it."
        )
    await asyncio.to_thread(out.prepare)
    wiring = Wiring(repository=out, outputs=[out.folder, *targets], state=ScratchState)
    async with Engine.open(config, "build", wiring) as engine:
        baselines = await asyncio.to_thread(_baselines, StateFolder(config.state_dir))
        for name, inventory in baselines.items():
            engine.journal.note("inventory", name, inventory)
        await engine.journal.flush()
        yield engine


def _baselines(state: StateFolder) -> dict[str, Any]:
    """What was really published, for the runs to compare themselves with. Blocks.

    The database may be another release's, which must still be able to open it.
    """
    with suppress(sqlite3.Error, ValueError), database.read_only(state.database) as db:
        return notes.every(db, "inventory")
    return {}
