"""A Maven repository on a server.

A write to a file that exists gets 400, 403 or 409, or silently overwrites it, depending on the
server. So we read before each write, and after a refusal compare the server's file with ours.
Each step can be repeated, from any point at which it was cut off.
"""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from agent.errors import PublishError
from agent.logs import log
from agent.publish import checksums, layout, metadata, sameness
from agent.publish.checksums import Checksums
from agent.publish.client import Reply, TransientError
from agent.publish.http import HttpStore
from agent.publish.layout import METADATA, File, Publication, PublishResult
from agent.publish.sameness import Standing
from agent.tasks import lock_for

T = TypeVar("T")
_MAY_MEAN_EXISTS = (400, 403, 409, 412)
_LOST_A_RACE = (409, 412)
_OPTIONAL = ("sha256", "sha512")  # older servers refuse these


@dataclass(frozen=True)
class _Item:
    publication: Publication
    file: File
    sums: Checksums
    size: int

    @property
    def path(self) -> str:
        return f"{self.publication.folder}/{self.publication.name(self.file)}"


@dataclass(frozen=True)
class _Survey:
    publication: Publication
    items: dict[File, _Item]
    standings: dict[File, Standing]


class RemoteRepository:
    def __init__(self, store: HttpStore, scratch: Path) -> None:
        self._download = scratch / "download"
        self._store = store
        self._retry = store.client.retry
        self._label = store.target.label
        self.warnings: list[str] = []

    async def publish(self, publications: Sequence[Publication]) -> PublishResult:
        wanted = [each for each in publications if not await self._is_outdated(each)]
        if not wanted:
            return PublishResult.OUTDATED
        # A conflict in any file stops the publication before its first write.
        surveys = [await self._survey(publication) for publication in wanted]
        results = [await self._write(survey) for survey in surveys]
        for survey in surveys:
            if await self._update_metadata(sameness.as_held(survey.publication, survey.standings)):
                results.append(PublishResult.PUBLISHED)
        return next(result for result in PublishResult if result in results)

    async def _survey(self, publication: Publication) -> _Survey:
        items = await asyncio.to_thread(_items, publication)
        standings = {f: await self._retry(partial(self._standing, items[f])) for f in items}
        return _Survey(publication, items, standings)

    async def _write(self, survey: _Survey) -> PublishResult:
        items, standings = survey.items, survey.standings
        if not sameness.is_whole(standings):
            await self._take_over(survey)
        files = sameness.to_write(survey.publication, standings)
        for file in files:
            item, is_there = items[file], standings[file] is Standing.IDENTICAL
            if not is_there:
                await self._retry(partial(self._upload, item))
            if not file.is_signature:
                await self._write_checksums(item.path, item.sums, look_first=is_there)
        if any(standings[file] is Standing.ABSENT for file in files):
            return PublishResult.PUBLISHED
        differs = any(file.is_main and file not in files for file in standings)
        return PublishResult.EQUIVALENT if differs else PublishResult.PRESENT

    async def _take_over(self, survey: _Survey) -> None:
        """Replace what a cut-off upload left with other bytes, or else complete its checksums."""
        items, standings = survey.items, survey.standings
        for file in sameness.to_replace(standings):
            # Our signature is of no use beside a file that could not be replaced.
            fits = not file.is_signature or file in sameness.to_write(survey.publication, standings)
            if fits and await self._retry(partial(self._overwrite, items[file])):
                standings[file] = Standing.IDENTICAL
        absent = {items[file].path for file in items if standings[file] is Standing.ABSENT}
        for item in (items[file] for file in items if standings[file] is Standing.EQUIVALENT):
            await self._retry(partial(self._fetch, item))
            sums = await asyncio.to_thread(checksums.of_file, self._download)
            await self._write_checksums(item.path, sums, look_first=True)
            name = survey.publication.name(item.file)
            warning = f"{name} stays as an earlier, cut-off upload left it"
            if f"{item.path}.asc" in absent:
                warning += ", without a signature"
            log.warning(warning, target=self._label)
            self.warnings.append(warning)

    async def _overwrite(self, item: _Item) -> bool:
        """Whether the server allows that."""
        headers = self._store.safeguards(item.sums, await self._fetch(item))
        reply = await self._store.put(item.path, item.file.path, headers)
        if not reply.ok and reply.status not in _MAY_MEAN_EXISTS:
            raise self._store.write_refusal(item.path, reply)
        return reply.ok

    async def _fetch(self, item: _Item) -> Reply | None:
        """Into `_download`. An equivalent file may be a little longer than ours."""
        copy = None if item.file.is_signature else self._download
        return await self._store.get(item.path, item.size * 2, copy)

    async def _is_outdated(self, publication: Publication) -> bool:
        if not publication.stamp:
            return False
        path = f"{publication.folder}/{METADATA}"
        reply = await self._retry(partial(self._store.get, path))
        current = await self._parse(path, metadata.stamp_in, reply.body) if reply else None
        return current is not None and current > publication.stamp

    async def _standing(self, item: _Item) -> Standing:
        """Different content under the file's name is an error."""
        file, theirs = item.file, self._download
        if (reply := await self._fetch(item)) is None:
            return Standing.ABSENT
        if file.is_signature:
            is_whole = b"-----END PGP SIGNATURE-----" in reply.body
            return Standing.IDENTICAL if is_whole else Standing.ABSENT
        if reply.sha256 == item.sums["sha256"]:
            return Standing.IDENTICAL
        if await self._is_truncated(item, reply):
            return Standing.ABSENT
        if await asyncio.to_thread(sameness.are_equivalent, file, theirs):
            return Standing.EQUIVALENT
        publication = item.publication
        pom = await self._store.get(f"{publication.folder}/{publication.name(publication.pom)}")
        their_pom = pom.body if pom else None
        raise await asyncio.to_thread(sameness.conflict, publication, file, self._label, their_pom)

    async def _is_there(self, item: _Item) -> bool:
        """Asked after the survey, so an equivalent file is a rival's, and our checksums not its."""
        if (standing := await self._standing(item)) is Standing.EQUIVALENT:
            raise PublishError(
                f"Someone else is publishing {item.publication.coordinates} to {self._label}. "
                "Publish again when they have finished."
            )
        return standing is Standing.IDENTICAL

    async def _is_truncated(self, item: _Item, reply: Reply) -> bool:
        """Whether the server kept part of a cut-off upload: our first bytes, and no checksum."""
        return (
            reply.size < item.size
            and reply.sha256 == await asyncio.to_thread(_head_digest, item.file.path, reply.size)
            and await self._store.get(f"{item.path}.sha1") is None
        )

    async def _upload(self, item: _Item) -> None:
        if await self._is_there(item):
            return
        reply = await self._store.put(
            item.path, item.file.path, self._store.safeguards(item.sums, None)
        )
        if reply.ok or (reply.status in _MAY_MEAN_EXISTS and await self._is_there(item)):
            return
        if b"ConditionalRequestConflict" in reply.body:
            raise TransientError(f"writing {item.path}: {reply}")
        raise self._store.write_refusal(item.path, reply)

    async def _write_checksums(self, path: str, sums: Checksums, *, look_first: bool) -> None:
        steps = (
            self._retry(partial(self._write_checksum, f"{path}.{kind}", value, look_first))
            for kind, value in sums.items()
        )
        for error in await asyncio.gather(*steps, return_exceptions=True):
            if error:
                raise error

    async def _write_checksum(self, path: str, value: str, look_first: bool) -> None:
        optional = path.endswith(_OPTIONAL)
        if look_first and await self._read_checksum(path) == value:
            return
        reply = await self._store.put(path, value.encode())
        if reply.ok or (optional and 400 <= reply.status < 500):
            return
        if reply.status in _MAY_MEAN_EXISTS:
            theirs = await self._read_checksum(path)
            # GitHub computes its own, and now and then answers 409 before it serves them.
            if theirs == value or (theirs is None and reply.status == 409):
                return
            if theirs:
                raise PublishError(
                    f"{self._label} has another checksum in {path}, and refuses ours. "
                    "Delete that version there, and publish again."
                )
        raise self._store.write_refusal(path, reply)

    async def _read_checksum(self, path: str) -> str | None:
        try:
            reply = await self._store.get(path)
        except PublishError as error:
            if isinstance(error, TransientError) or not path.endswith(_OPTIONAL):
                raise
            return None
        words = reply.body.decode(errors="replace").split() if reply else []
        return words[0].lower() if words else None

    async def _update_metadata(self, publication: Publication) -> bool:
        """Write the metadata, and say whether that changed it."""
        coordinates, changed = publication.coordinates, False
        folder = layout.artifact_folder(coordinates)
        # Metadata is read, merged and written, and HTTP has no lock. This orders our own runs.
        async with lock_for("maven metadata", self._label, folder):
            if publication.stamp:
                merge = partial(metadata.with_build, publication=publication)
                changed = await self._merge(f"{publication.folder}/{METADATA}", merge)
            merge = partial(metadata.with_version, coordinates=coordinates)
            return await self._merge(f"{folder}/{METADATA}", merge) or changed

    async def _merge(self, path: str, merge: Callable[[bytes | None], bytes]) -> bool:
        """Merge until reading back gives the same document, as others may write meanwhile."""
        summed, changed = None, False
        for _ in range(4):
            document, written = await self._retry(partial(self._merge_once, path, merge))
            changed |= written
            if document == summed:
                break
            await self._write_checksums(path, checksums.of_bytes(document), look_first=not written)
            summed = document
        return changed

    async def _merge_once(
        self, path: str, merge: Callable[[bytes | None], bytes]
    ) -> tuple[bytes, bool]:
        current = await self._store.get(path)
        document = await self._parse(path, merge, current.body if current else None)
        if current and document == current.body:
            return document, False
        headers = self._store.safeguards(checksums.of_bytes(document), current)
        reply = await self._store.put(path, document, {"Content-Type": "text/xml", **headers})
        if reply.status in _LOST_A_RACE:
            raise TransientError(f"writing {path}: {reply}")
        if not reply.ok:
            raise self._store.write_refusal(path, reply)
        return document, True

    async def _parse(self, path: str, parse: Callable[..., T], document: bytes | None) -> T:
        try:
            return await asyncio.to_thread(parse, document)
        except ValueError as error:
            raise PublishError(
                f"{self._label}/{path} is no Maven metadata: {error}. It was left as it is; "
                "repair or delete it, and publish again."
            ) from None


def _items(publication: Publication) -> dict[File, _Item]:
    return {
        file: _Item(publication, file, checksums.of_file(file.path), file.path.stat().st_size)
        for file in sameness.to_compare(publication)
    }


def _head_digest(path: Path, size: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(min(size - file.tell(), 1 << 20)):
            digest.update(chunk)
    return digest.hexdigest()
