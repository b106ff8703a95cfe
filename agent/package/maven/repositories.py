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

KIND = "maven"  # in the cache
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
        """No later repository stands in for one that has failed: their files may differ."""
        try:
            # What a repository answered about a file that never `changes` still holds. But if all
            # lacked it, it may have been published since.
            for ask_again in (True,) if changes or self.fresh else (False, True):
                for repository in self.listed:
                    if found := await self._find(repository, path, ask_again):
                        return found
        except Unavailable as error:
            raise PackageError(f"{error} Check `repositories` and the network.") from None
        return None

    async def every(self, path: str) -> list[Path]:
        """Each repository's own copy of a list of versions."""
        try:
            found = [await self._find(repository, path, True) for repository in self.listed]
        except Unavailable as error:
            raise PackageError(f"{error} Check `repositories` and the network.") from None
        return [each for each in found if each]

    async def _find(self, repository: Repository, path: str, ask_again: bool) -> Path | None:
        """Where the repository cannot be reached, its last answer serves."""
        if repository.folder:
            return await in_thread(_in_folder, repository.folder, path)
        key = files.digest(repository.label, path)
        if not (kept := await in_thread(self.cache.get, KIND, key)) or ask_again:
            try:
                kept = await self._renew(repository, path, NO_RETRY if kept else self.backoff)
            except Unavailable:
                if not kept:
                    raise
                label = repository.label
                self.warnings.append(f"{label} failed, so earlier downloads from it are used.")
        return kept if kept.stat().st_size else None

    async def _renew(self, repository: Repository, path: str, backoff: Backoff) -> Path:
        if repository.label not in self._unreachable:
            try:
                return await backoff.retry(
                    lambda: self._download(repository, path),
                    Unavailable,
                    lambda error, _: self.note(f"{error} Trying again."),
                )
            except Unavailable as error:
                self._unreachable[repository.label] = error
        raise self._unreachable[repository.label]

    async def _download(self, repository: Repository, path: str) -> Path:
        """An empty file records that the repository has none."""
        async with self.cache.async_scratch() as scratch:
            file = scratch / "file"
            file.touch()
            if await self._get(repository, path, file):
                await self._verify(repository, path, file)
                self.note(f"downloaded {repository.label}/{path}")
            return await in_thread(self.cache.put, KIND, files.digest(repository.label, path), file)

    async def _verify(self, repository: Repository, path: str, file: Path) -> None:
        for algorithm in _ALGORITHMS:
            if await self._get(repository, f"{path}.{algorithm}", stated := file.with_name("sum")):
                if await in_thread(_matches, file, algorithm, stated):
                    return
                raise PackageError(
                    f"{repository.label}/{path} does not match its {algorithm} checksum. "
                    "Build again; if it stays so, tell the repository's owner."
                )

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


def _in_folder(folder: Path, path: str) -> Path | None:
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
