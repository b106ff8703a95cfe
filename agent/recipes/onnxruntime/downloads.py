"""Fetches the archives of cmake/deps.txt once, and offers them in the tree's `mirror` folder.

Upstream's CMake takes `mirror/<host>/<path>` in place of `https://<host>/<path>` if it exists.
Whatever is not there, the build downloads itself, so nothing here can fail a build. We fetch only
what a build is sure to use, and keep for later builds whatever else it turns out to download.
"""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agent.files import file_digest
from agent.logs import log
from agent.recipes.base import Job
from agent.recipes.onnxruntime import needs, upstream
from agent.recipes.onnxruntime.params import Params
from agent.store.cache import Cache
from agent.tasks import all_of, lock_for, uninterrupted

LIST = "cmake/deps.txt"
_KIND = "downloads"
_AT_ONCE = 8
_LARGEST = 2 * 1024**3
_LINE = re.compile(r"^([\w.-]+);https://([^;\s]+);([0-9a-fA-F]{40})[ \t]*$", re.MULTILINE)

_failed_in_run: dict[Path, int] = {}  # so that a run's other ABIs do not wait for the same


@dataclass(frozen=True)
class Archive:
    name: str
    path: str  # the URL without its scheme
    sha1: str


def listed(source: Path) -> list[Archive]:
    """Blocks."""
    lines = _LINE.findall(upstream.read(source, LIST))
    archives = (Archive(name, path, sha1.lower()) for name, path, sha1 in lines)
    return [a for a in archives if not {"", ".."} & set(a.path.split("/"))]


def adopt(source: Path, cache: Cache) -> None:
    """Take what a user's own mirror folder holds, since a commit may leave it out. Blocks."""
    for archive in listed(source):
        _keep(source / "mirror" / archive.path, archive, cache)


def _cached(archive: Archive, cache: Cache) -> Path | None:
    found = (cache.find(kind, archive.sha1, "sha1") for kind in {_KIND, _kind_for(cache)})
    return next(filter(None, found), None)


def _kind_for(cache: Cache) -> str:
    """Two archives can be made to share a SHA-1, so what a pull request brings is kept apart."""
    return f"{_KIND}-of-pull-requests" if cache.scope else _KIND


def _keep(file: Path, archive: Archive, cache: Cache) -> None:
    if file.is_file() and not _cached(archive, cache):
        with cache.scratch() as scratch:
            copy = Path(shutil.copyfile(file, scratch / "archive"))
            if file_digest(copy, "sha1") == archive.sha1:
                cache.keep(_kind_for(cache), archive.sha1, copy)


@asynccontextmanager
async def mirrored(job: Job, params: Params, build_folder: Path) -> AsyncIterator[Job]:
    """Links stand in the mirror folder meanwhile. The tree may be the user's, so none stays.

    Yields the job with a sandbox that can follow them.
    """
    mirror, used = job.source / "mirror", needs.archives(params, job.request.abi)
    lacking = await asyncio.to_thread(_lacking, job.source, params, build_folder)
    places, offered = asyncio.Semaphore(_AT_ONCE), []

    async def offer(archive: Archive) -> None:
        path = await asyncio.to_thread(_cached, archive, job.cache)
        hosts = job.request.download_hosts
        may_ask = hosts is None or archive.path.partition("/")[0] in hosts
        if not path and archive.name in used and may_ask:
            async with places:
                path = await _obtain(archive, job)
        if path:
            offered.append(path)
            with suppress(OSError):
                (mirror / archive.path).parent.mkdir(parents=True, exist_ok=True)
                (mirror / archive.path).symlink_to(path)

    def finish() -> None:
        _withdraw(mirror, lacking)
        with suppress(OSError):
            for archive, file in _downloaded_by_build(lacking, build_folder).items():
                _keep(file, archive, job.cache)

    try:
        await all_of(*map(offer, lacking))
        yield replace(job, run=job.run.granting(reads=offered))
    finally:
        await uninterrupted(asyncio.to_thread(finish))


def _lacking(source: Path, params: Params, build_folder: Path) -> list[Archive]:
    if "--cmake_deps_mirror_dir" in params or params.define("onnxruntime_CMAKE_DEPS_MIRROR_DIR"):
        return []
    archives = listed(source)
    _withdraw(source / "mirror", archives)  # what a killed build left
    # Given another URL for an archive that it has, CMake unpacks it anew, and all of it recompiles.
    present = _downloaded_by_build(archives, build_folder)
    return [
        archive
        for archive in archives
        if archive not in present and not os.path.exists(source / "mirror" / archive.path)
    ]


def _downloaded_by_build(archives: Iterable[Archive], build_folder: Path) -> dict[Archive, Path]:
    """Where FetchContent leaves its downloads depends on the version of CMake."""
    paths = (
        p for glob in ("*-subbuild/*/src/*", "*-tmp/*") for p in build_folder.glob(f"_deps/{glob}")
    )
    by_hash = {file_digest(path, "sha1"): path for path in paths if path.is_file()}
    return {archive: by_hash[archive.sha1] for archive in archives if archive.sha1 in by_hash}


def _withdraw(mirror: Path, archives: Iterable[Archive]) -> None:
    for link in (mirror / archive.path for archive in archives):
        with suppress(OSError):  # no link, or the first folder that holds something else
            if link.readlink().parent.name.startswith(_KIND):
                link.unlink()
                for folder in link.parents[: len(link.relative_to(mirror).parts)]:
                    folder.rmdir()


async def _obtain(archive: Archive, job: Job) -> Path | None:
    key = job.cache.root / _KIND / archive.sha1
    async with lock_for(key):
        if path := await asyncio.to_thread(_cached, archive, job.cache):
            return path
        if _failed_in_run.get(key) != job.request.run_id:
            async with job.cache.async_scratch() as scratch:
                if not (cause := await _download(archive, scratch / "archive")):
                    return job.cache.keep(_kind_for(job.cache), archive.sha1, scratch / "archive")
            _failed_in_run[key] = job.request.run_id
            log.warning("a download is left to the builds", dependency=archive.name, cause=cause)
        job.run.log.note(f"aar-agent: {archive.name} is not in the mirror; the build downloads it")
        return None


async def _download(archive: Archive, target: Path) -> str | None:
    """Returns what went wrong."""
    import aiohttp

    from agent import net

    patience = aiohttp.ClientTimeout(total=3600, connect=15, sock_read=60)
    try:
        async with (
            net.session(timeout=3600) as session,
            session.get(
                f"https://{archive.path}",
                timeout=patience,
                headers={"Accept-Encoding": "identity"},
                auto_decompress=False,  # some servers call a .tar.gz's own compression theirs
            ) as reply,
        ):
            if reply.status != 200:
                return f"the server answered {reply.status}"
            with target.open("wb") as file:
                async for chunk in reply.content.iter_chunked(1 << 20):
                    await asyncio.to_thread(file.write, chunk)
                    if file.tell() > _LARGEST:
                        return "it is too large"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return net.describe(error)
    actual = await asyncio.to_thread(file_digest, target, "sha1")
    return None if actual == archive.sha1 else f"its SHA-1 is {actual}, not {archive.sha1}"
