"""Maven dependencies, which are compiled against and never shipped."""

import asyncio
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from agent.config.fields import Some
from agent.config.pom import Dependency
from agent.config.repository import RepositoryOrUrl
from agent.package.maven.library import Library, open_library
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.tasks import lock_for

if TYPE_CHECKING:
    from agent.package.maven.repositories import Repositories

T = TypeVar("T")


class Dependencies(Part):
    stage = Stage.DEPENDENCIES

    repositories: Some[RepositoryOrUrl] = ()
    """Where `dependencies` are downloaded from, to compile against: `google`, `central`, URLs,
    folders, or tables with credentials. Without this they are only named in the POM."""

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        if not (self.repositories and assembly.dependencies):
            return earlier
        libraries, warnings = await self._fetch(assembly, ("compile",), "compiling against")
        return replace(earlier, libraries=libraries).with_warnings(*warnings)

    async def at_run_time(self, assembly: Assembly) -> tuple[Library, ...]:
        """All that an app gets with the dependencies. May raise `PackageError`."""
        libraries, _ = await self._fetch(assembly, ("compile", "runtime"), "an app gets")
        return libraries

    async def _fetch(
        self, assembly: Assembly, scopes: tuple[str, ...], verb: str
    ) -> tuple[tuple[Library, ...], list[str]]:
        from agent.package.maven.repositories import Repositories  # brings in aiohttp

        # Variants share their dependencies, so the second one waits for the first one's downloads.
        lock = lock_for(assembly.cache.root, tuple(each.label for each in self.repositories))
        async with lock, assembly.runners.logging(f"dependencies{assembly.suffix}") as log:
            repositories = Repositories(
                self.repositories, assembly.cache, assembly.retry, log.note, assembly.fresh
            )
            try:
                libraries = await _resolve(assembly.dependencies, repositories, scopes)
            finally:
                await repositories.close()
            for library in libraries:
                log.note(f"{verb} {library.coordinates}")
        return libraries, [*dict.fromkeys(repositories.warnings)]


async def _resolve(
    dependencies: Sequence[Dependency], repositories: "Repositories", scopes: tuple[str, ...]
) -> tuple[Library, ...]:
    """The resolver blocks, in a thread of its own, and has the event loop get its files."""
    loop, requests, is_over = asyncio.get_running_loop(), list[Future[Any]](), False

    async def unless_over(request: Coroutine[Any, Any, T]) -> T:
        if is_over:
            request.close()
            raise asyncio.CancelledError
        return await request

    def wait(request: Coroutine[Any, Any, T]) -> T:
        requests.append(future := asyncio.run_coroutine_threadsafe(unless_over(request), loop))
        return future.result()

    def resolve() -> tuple[Library, ...]:
        from agent.package.maven.resolver import Resolver  # jgo takes 0.3 s to import

        resolver = Resolver(
            first=lambda path, changes: wait(repositories.first(path, changes=changes)),
            every=lambda path: wait(repositories.every(path)),
            scopes=scopes,
        )
        found = resolver.class_path(dependencies)
        cache = repositories.cache
        return tuple(open_library(f.coordinates, f.extension, f.file, cache) for f in found)

    thread = ThreadPoolExecutor(1, thread_name_prefix="resolver")
    try:
        return await loop.run_in_executor(thread, resolve)
    finally:
        is_over = True
        for request in requests:
            request.cancel()
        thread.shutdown(wait=False)
