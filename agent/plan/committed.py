"""The variants as one commit has them, where the settings folder is committed in the source."""

import asyncio
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from agent import files
from agent.config.problems import read_text
from agent.config.settings import is_variant
from agent.plan.catalog import Catalog, Variants, read_variants
from agent.source.inputs import is_settings_file
from agent.source.project import Commit, Source
from agent.source.tree import Tree
from agent.store.cache import Cache

_Versions = dict[Path, str | None]  # of the files that were read from outside the commit


class CommittedSettings:
    def __init__(self, source: Source, catalog: Catalog, cache: Cache) -> None:
        self._source = source
        self._catalog = catalog
        self._cache = cache
        self._known: dict[str, tuple[Variants | None, _Versions]] = {}  # by commit

    @property
    def are_possible(self) -> bool:
        return self._source.settings_prefix is not None and bool(self._source.origin.git_dir)

    async def variants_for(self, commit: Commit, of_folder: Variants) -> Variants:
        """What is checked out follows the folder, and so does a commit without settings. A pull
        request's own settings never count: they could name any file of this machine."""
        follows_folder = commit.is_checked_out or commit.revision.pull_request
        return (not follows_folder and await self.of(commit.id)) or of_folder

    async def of(self, commit: str) -> Variants | None:
        if not self.are_possible:
            return None
        known = self._known.get(commit)
        if not known or any(files.version_of(path) != was for path, was in known[1].items()):
            self._known[commit] = known = await self._read(await self._source.own_files(commit))
        return known[0]

    def keep_only(self, commits: Collection[str]) -> None:
        self._known = {commit: known for commit, known in self._known.items() if commit in commits}

    async def _read(self, tree: Tree) -> tuple[Variants | None, _Versions]:
        project, prefix = self._source.project, self._source.settings_prefix
        top = Path(project.source)
        names = [n for n in tree.entries if is_settings_file(n, prefix) and is_variant(Path(n))]
        if not names:
            return None, {}
        wanted, outside = set(names), _Versions()

        def read(path: Path) -> str:
            if (name := os.path.relpath(path, top)) in tree.entries:
                wanted.add(name)
                return read_text(path, exported / name)
            outside[path] = files.version_of(path)
            return read_text(path)

        # The settings may name further files of the commit, which then take a second round.
        held: set[str] = set()
        while held != wanted:
            exported = await tree.export(held := set(wanted), self._cache)
            found = await asyncio.to_thread(read_variants, project, [top / n for n in names], read)
        self._catalog.settle_coordinates(project, found)
        where = f"In the commit {tree.pinned.commit[:10]}"
        broken = {name: f"{where}, {problem}" for name, problem in found.broken.items()}
        return replace(found, broken=broken, are_committed=True), outside
