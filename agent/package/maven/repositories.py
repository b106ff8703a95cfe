"""Gets single files from Maven repositories, checks them, and keeps them for working offline."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from yarl import URL

from agent import files, net
from agent.backoff import NO_RETRY, Backoff
from agent.config.repository import Repository
from agent.errors import PackageError
from agent.store.cache import Cache
from agent.threads import in_thread

# A checksum from the same server shows damage and not forgery, so the commonest is asked first.
_ALGORITHMS = ("sha1", "sha256", "sha512", "md5")
_REDIRECTS = (301, 302, 303, 307, 308)
_SILENCE = aiohttp.ClientTimeout(sock_connect=30, sock_read=120)
_LARGEST = 2 << 30


class Unavailable(PackageError):
    """The network or the server has failed, and may work later."""


@dataclass
class Repositories:
    """For one resolution. The first repository that has a file supplies it."""

    listed: Sequence[Repository]
    cache: Cache
    backoff: Backoff
    note: Callable[[str], None]
    fresh: bool = False
    warnings: list[str] = field(default_factory=list)
    _unreachable: dict[str, Unavailable] = field(default_factory=dict)
    _sessions: dict[str, aiohttp.ClientSession] = field(default_factory=dict)

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def first(self, path: str, *, changes: bool = False) -> Path | None:
        """A file that never `changes` is downloaded once, so the copies are looked at first."""
        if not (changes or self.fresh):
            for repository in self.listed:
                if found := await in_thread(self._at_hand, repository, path):
                    return found
        failure = None
        for repository in self.listed:
            try:
                if found := await self._current(repository, path):
                    return found
            except Unavailable as error:
                failure = failure or error
        if failure:
            raise PackageError(f"{failure} Check `repositories` and the network.")
        return None

    async def every(self, path: str) -> list[Path]:
        """Each repository's own copy of a list of versions."""
        found, failure = [], None
        for repository in self.listed:
            try:
                found.append(await self._current(repository, path))
            except Unavailable as error:
                failure = failure or error
        if failure and not any(found):
            raise PackageError(f"{failure} Check `repositories` and the network.")
        return [each for each in found if each]

    def _at_hand(self, repository: Repository, path: str) -> Path | None:
        if not (folder := repository.folder):
            return self.cache.get("maven", files.digest(repository.label, path))
        if not folder.is_dir():
            raise PackageError(f"`repositories` names {folder}, which is no folder. Correct it.")
        if not (file := folder / path).is_file():
            return None
        for algorithm in _ALGORITHMS:
            if (stated := folder / f"{path}.{algorithm}").is_file():
                if not _matches(file, algorithm, stated):
                    raise PackageError(f"{file} does not match {stated.name}. Replace both.")
                break
        return file

    async def _current(self, repository: Repository, path: str) -> Path | None:
        """What the repository has now, or else what it had when it could last be reached."""
        kept = await in_thread(self._at_hand, repository, path)
        if repository.folder:
            return kept
        if repository.label not in self._unreachable:
            backoff = NO_RETRY if kept else self.backoff
            try:
                return await backoff.retry(
                    lambda: self._download(repository, path),
                    Unavailable,
                    lambda error, _: self.note(f"{error} Trying again."),
                )
            except Unavailable as error:
                self._unreachable[repository.label] = error
        if not kept:
            raise self._unreachable[repository.label]
        self.warnings.append(f"{repository.label} failed, so earlier downloads from it are used.")
        return kept

    async def _download(self, repository: Repository, path: str) -> Path | None:
        async with self.cache.async_scratch() as scratch:
            file, stated = scratch / "file", scratch / "checksum"
            if not await self._get(repository, path, file):
                return None
            for algorithm in _ALGORITHMS:
                if await self._get(repository, f"{path}.{algorithm}", stated):
                    if not await in_thread(_matches, file, algorithm, stated):
                        raise PackageError(
                            f"{repository.label}/{path} does not match its {algorithm} checksum. "
                            "Build again; if it stays so, tell the repository's owner."
                        )
                    break
            self.note(f"downloaded {repository.label}/{path}")
            key = files.digest(repository.label, path)
            return await in_thread(self.cache.put, "maven", key, file)

    async def _get(self, repository: Repository, path: str, to: Path) -> bool:
        """False where the repository has no such file."""
        if not (session := self._sessions.get(repository.label)):
            session = net.session(ca_file=repository.ca_file, timeout=0)
            self._sessions[repository.label] = session
        url = start = URL(repository.label) / path
        try:
            for _ in range(10):
                # aiohttp would take a token in a header of another name along to any host.
                headers = repository.credentials() if url.origin() == start.origin() else {}
                async with session.get(
                    url, headers=headers, allow_redirects=False, timeout=_SILENCE
                ) as response:
                    if response.status not in _REDIRECTS:
                        return await _save(response, start, to)
                    url = url.join(URL(response.headers.get("Location", "")))
        except (aiohttp.ClientError, TimeoutError, ConnectionError, ValueError) as error:
            raise Unavailable(f"{start}: {net.describe(error)}.") from None
        raise PackageError(f"{start} redirects without end. Check `repositories`.")


async def _save(response: aiohttp.ClientResponse, url: URL, to: Path) -> bool:
    if response.status in (404, 410):
        return False
    if response.status in (401, 403):
        raise PackageError(
            f"{url} answered {response.status}. Check that repository's `username` and "
            "`password`, or its `token`."
        )
    if response.status != 200:
        raise Unavailable(f"{url} answered {response.status}.")
    with to.open("wb") as file:
        async for chunk in response.content.iter_chunked(1 << 20):
            await asyncio.to_thread(file.write, chunk)
            if file.tell() > _LARGEST:
                raise PackageError(f"{url} is larger than 2 GiB. Check `repositories`.")
    return True


def _matches(file: Path, algorithm: str, stated: Path) -> bool:
    """A checksum file may hold a file name too, before or after the digits."""
    words = re.findall(r"\w+", stated.read_text("ascii", errors="replace").lower())
    return files.file_digest(file, algorithm) in words
