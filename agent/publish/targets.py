"""Publishing to whatever a [[project.publish]] table names."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from agent import net
from agent.config.publish import Target
from agent.errors import PublishError, UsageError
from agent.files import file_digest
from agent.publish.central import Portal
from agent.publish.client import LONGEST_REQUEST, Client
from agent.publish.folder import FolderRepository
from agent.publish.http import HttpStore
from agent.publish.layout import METADATA, Publication, PublishResult
from agent.publish.remote import RemoteRepository
from agent.publish.s3 import S3Store
from agent.publish.signing import sign, signed
from agent.tasks import uninterrupted

_PROBE_SECONDS = 5


async def publish_to(target: Target, publications: Sequence[Publication]) -> str:
    """Copy publications from the embedded repository, and say how that went. Safe to repeat."""
    publications = [each for each in publications if target.accepts(each.coordinates)]
    if not publications:
        return "skipped: it does not take this kind of version"
    async with _scratch(target) as scratch:
        for file in (file for publication in publications for file in publication.files):
            file.require(await asyncio.to_thread(file_digest, file.path))
        if target.kind == "central":
            async with _connect(target) as client:
                return await Portal(client).publish(publications, scratch)
        publications = [await signed(target, each, scratch) for each in publications]
        if target.folder:
            return await _to_folder(target.folder, target.keep_snapshots, publications)
        async with _connect(target) as client:
            store = await asyncio.to_thread(_store, client)
            remote = RemoteRepository(store, scratch)
            return "; ".join([(await remote.publish(publications)).value, *remote.warnings])


async def _to_folder(root: Path, keep: int | None, publications: Sequence[Publication]) -> str:
    repository, outcomes = FolderRepository(root), set()
    for publication in publications:
        coordinates, stamp = publication.coordinates, publication.stamp
        stamps = [build.stamp for build in await repository.builds(coordinates)]
        if stamp and any(other and other > stamp for other in stamps):
            outcomes.add(PublishResult.OUTDATED)
            continue
        placed = await repository.publish(publication)
        ours, theirs = ({f.sha256 for f in p.files if f.is_main} for p in (publication, placed))
        if ours != theirs:
            outcomes.add(PublishResult.EQUIVALENT)
        outcomes.add(PublishResult.PRESENT if stamp in stamps else PublishResult.PUBLISHED)
        if stamp and keep:
            await repository.trim(coordinates, keep)
    return next(outcome.value for outcome in PublishResult if outcome in outcomes)


async def check_target(target: Target) -> str:
    """Probe a target and its signing key within a few seconds, without writing there."""
    async with _scratch(target) as scratch:
        if target.gpg_key:
            await sign(target, Path(__file__), scratch / "probe.asc")
        if target.folder:
            found = await asyncio.to_thread(_check_folder, target.folder)
        else:
            found = await _check_server(target)
    return found + ("; the key signs" if target.gpg_key else "")


def _check_folder(folder: Path) -> str:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise PublishError(f"{nearest} is no folder. Correct `url`.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PublishError(f"{nearest} is not writable. Change its rights, or correct `url`.")
    return "writable" if nearest == folder else "will be created"


async def _check_server(target: Target) -> str:
    hasty = {"attempts": 1, "timeout": min(target.timeout, _PROBE_SECONDS)}
    async with _connect(target.model_copy(update=hasty)) as client:
        if target.kind == "central":
            await Portal(client).probe()
            return "the token is accepted"
        store = await asyncio.to_thread(_store, client)
        await client.retry(lambda: store.get(f"aar-agent/probe/{METADATA}"))
        return "reachable and readable; writing was not tried"


@asynccontextmanager
async def _connect(target: Target) -> AsyncIterator[Client]:
    async with net.session(ca_file=target.ca_file, timeout=LONGEST_REQUEST) as session:
        yield Client(target, session)


def _store(client: Client) -> HttpStore:
    """Blocks: a bucket's store imports botocore."""
    return S3Store(client) if client.target.kind == "s3" else HttpStore(client)


@asynccontextmanager
async def _scratch(target: Target) -> AsyncIterator[Path]:
    """A folder for signatures and bundles. Local failures become this target's failure."""
    try:
        folder = TemporaryDirectory(prefix="aar-agent-publish-")
        try:
            yield Path(folder.name)
        finally:
            await uninterrupted(asyncio.to_thread(folder.cleanup))
    except UsageError as error:
        raise PublishError(f"{target.label}: {error}") from None
    except OSError as error:
        gone = isinstance(error, FileNotFoundError)
        advice = "It may have been pruned; build again" if gone else "Check the disk and the rights"
        raise PublishError(
            f"Cannot publish to {target.label}: {error.filename or 'a file'}: {error.strerror}. "
            f"{advice}."
        ) from None
