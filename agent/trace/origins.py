"""The commit, version and toolchain behind a file, a SHA-256 or a build id. All of it blocks."""

import os
import sqlite3
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agent import files
from agent.errors import UsageError
from agent.publish.cyclonedx import Summary
from agent.store import database, runs
from agent.store.folder import StateFolder
from agent.trace.catalogue import BUILD_ID, Catalogue, Match, Published
from agent.verify.elf_notes import build_id


@dataclass(frozen=True, kw_only=True)
class Origin:
    """Its fields are public JSON."""

    coordinates: str
    version: str
    path: str  # of the AAR or the JAR, in the embedded repository
    commit: str | None  # None for one of aar-agent 0.1 whose run is gone
    ref: str | None
    repository: str | None
    uncommitted: bool
    toolchain: tuple[str, ...]
    library: str | None  # the entry that matched, unless the whole file did
    build_id: str | None


def look_up(catalogue: Catalogue, what: str) -> list[Match]:
    """A library that an app's build has stripped again is still known by its build id."""
    if os.path.isfile(what):
        with open(what, "rb") as file:
            own_id = build_id(file)
        exact = catalogue.with_sha256(files.file_digest(Path(what)))
        return exact or (catalogue.with_build_id(own_id) if own_id else [])
    text = what.strip().lower().removeprefix("sha256:").removeprefix("0x")
    if not BUILD_ID.fullmatch(text):
        kind = "a folder" if os.path.isdir(what) else "no file"
        raise UsageError(
            f"{what!r} is {kind}, and neither a SHA-256 nor a build id. "
            "Name an AAR or a library, or give the whole hash in hex."
        )
    return (catalogue.with_sha256(text) if len(text) == 64 else []) or catalogue.with_build_id(text)


def origin_of(state: StateFolder, match: Match) -> Origin:
    published, library = match.published, match.library
    summary = published.summary()
    if not summary.ref:
        summary = _from_run(state, published, summary)
    return Origin(
        coordinates=str(published.coordinates),
        version=published.coordinates.version,
        path=str(published.archive),
        commit=summary.commit,
        ref=summary.ref,
        repository=summary.repository,
        uncommitted=summary.uncommitted,
        toolchain=summary.toolchain,
        library=library.path if library else None,
        build_id=library.build_id if library else None,
    )


def _from_run(state: StateFolder, published: Published, summary: Summary) -> Summary:
    """For a publication without a bill of materials, while its run is on record."""
    name = f"/{published.archive.relative_to(state.maven)}"
    with suppress(sqlite3.Error), database.read_only(state.database) as db:
        if run := runs.publisher_of(db, name):
            names = {abi.toolchain or "" for abi in run.abis.values()}
            tools = tuple(sorted(name for name in names if name.startswith("NDK ")))
            return replace(
                summary,
                commit=run.commit,
                ref=run.ref,
                uncommitted=run.uncommitted,
                toolchain=tools,
            )
    return summary
