"""The agent's own copy of a project's objects, those of its submodules included.

An object is known to be complete once it has a *pin*: a loose ref named after it. A pin's
modification time says when it was last needed, and retention drops the stalest.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

from agent import files
from agent.errors import DamagedState, SourceError
from agent.logs import log
from agent.model import PinnedSource
from agent.source import objects
from agent.source.git import common_dir_of, git, init
from agent.store.retention import set_aside
from agent.tasks import lock_for, uninterrupted

T = TypeVar("T")
_FETCH = (
    *("fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"),
    *("--no-auto-gc", "--update-shallow"),
)
_LOCAL_SERVER = "--upload-pack=git -c safe.directory='*' upload-pack"
_INCOMING = "refs/incoming"


class Mirror:
    def __init__(self, path: Path, *, history: bool = True) -> None:
        """Without `history`, only the wanted commits are copied, and no tags."""
        self.path = path
        self.lock = lock_for(path)  # held by whoever writes
        self._history = history
        self._pins = path / "refs" / "pins"
        self.tag_list = path / "tag-list"  # in the form of packed-refs, for the checkouts
        self.content = (path / "objects", path / "lfs/objects")  # what checkouts borrow

    async def prepare(self, object_id: str = "") -> None:
        """Create the mirror, or clear what a killed git left in it. Needs `lock`."""
        if not await uninterrupted(asyncio.to_thread(self._tidy, object_id)):
            await init(self.path, object_id, self.path / "lfs")
            self._pins.mkdir()

    def _tidy(self, object_id: str) -> bool:
        """Says whether the mirror can be used; if not, its folder is now empty. Blocks."""
        exists = self._pins.is_dir() and (self.path / "HEAD").is_file()
        other_hash = exists and object_id and any(len(p) != len(object_id) for p in self.pins())
        if other_hash or not exists:
            files.empty_folder(self.path)
            return False
        tag_locks = self.path.glob("refs/tags/**/*.lock")
        for leftover in (*self.path.glob("*.lock"), *tag_locks, self.path / _INCOMING):
            files.remove(leftover)
        return True

    def has(self, object_id: str) -> bool:
        try:
            os.utime(self._pins / object_id)
        except FileNotFoundError:
            return False
        return True

    def pin(self, object_id: str) -> None:
        files.write_atomically(self._pins / object_id, f"{object_id}\n".encode())

    def pins(self) -> list[str]:
        return [name for name in os.listdir(self._pins) if not name.startswith(".")]

    async def copy(self, git_dir: Path, object_id: str) -> None:
        """Take an object, and all that it needs, from a repository on this machine."""
        async with self.lock:
            await self.prepare(object_id)
            if self.has(object_id):
                return
            common = common_dir_of(git_dir)
            if any(common.glob("objects/pack/*.promisor")):  # a partial clone lacks old files
                self._history = False
            if self._history and not (common / "shallow").exists():
                with suppress(SourceError):  # `fetch` can cope, or explain
                    await self._pack(common, object_id)
                    return
            await self._fetch(str(git_dir), object_id, None)

    async def _pack(self, common: Path, object_id: str) -> None:
        """Copy with one process. `git fetch` starts six, which would dominate a run's start."""
        await git(
            self.path,
            *("-c", "core.fsync=none"),  # `with_repair` copes with what a power cut tears
            *("pack-objects", "-q", "--revs", "--non-empty", "--delta-base-offset", "--window=0"),
            self.path / "objects" / "pack" / "pack",
            env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(common / "objects")},
            stdin="\n".join([object_id, "--not", *self.pins(), ""]).encode(),
        )
        self.pin(object_id)

    async def fetch(self, url: str, wanted: str, object_id: str, env: Mapping[str, str]) -> str:
        """Fetch a ref or an id that should be `object_id`. Returns what came: it may be newer."""
        async with self.lock:
            await self.prepare(object_id)
            return object_id if self.has(object_id) else await self._fetch(url, wanted, env)

    async def _fetch(self, url: str, wanted: str, env: Mapping[str, str] | None) -> str:
        depth = () if self._history else ("--depth=1",)
        await self._run_fetch(url, f"+{wanted}:{_INCOMING}/wanted", env, *depth)
        if not (fetched := self.path / _INCOMING / "wanted").exists():
            raise SourceError(f"git fetched nothing for {wanted}.")
        self.pin(object_id := fetched.read_text().strip())
        return object_id

    async def fetch_commit(self, url: str, commit: str, env: Mapping[str, str]) -> None:
        """Fetch by id; or all refs, from a server that gives out only whole branches and tags.

        The host may be anyone's, and may hang, so this leaves the lock free. Only a shallow fetch
        has to hold it, since that rewrites a file which all fetches share.
        """
        async with self.lock:
            await self.prepare(commit)
        place = f"refs/searching/{files.digest(url)[:16]}"
        async with lock_for(self.path, url), nullcontext() if self._history else self.lock:
            if self.has(commit):
                return
            await asyncio.to_thread(files.remove, self.path / place)  # a killed git's locks
            depth = () if self._history else ("--depth=1",)
            try:
                await self._run_fetch(url, f"+{commit}:{place}/wanted", env, *depth)
            except SourceError:
                await self._run_fetch(url, f"+refs/*:{place}/*", env)
                await git(self.path, "rev-list", "--quiet", "--objects", commit, "--not", "--all")
            self.pin(commit)
            await asyncio.to_thread(files.remove, self.path / place)

    async def sync_tags(self, url: str, tags: dict[str, str], env: Mapping[str, str]) -> None:
        """Hold the origin's tags, so that `git describe` works in a build."""
        wanted = "".join(f"{id_} {ref}\n" for ref, id_ in sorted(tags.items())).encode()
        async with self.lock:
            held = self.tag_list.read_bytes() if self.tag_list.exists() else b""
            if self._history and held != wanted:
                await self.prepare()
                await self._run_fetch(url, "+refs/tags/*:refs/tags/*", env, "--prune")
                form = "--format=%(objectname) %(refname)"
                listing = await git(self.path, "for-each-ref", form, "refs/tags")
                files.write_atomically(self.tag_list, listing.stdout)

    async def _run_fetch(
        self, url: str, refspec: str, env: Mapping[str, str] | None, *options: str
    ) -> None:
        server = (_LOCAL_SERVER,) if url.startswith("/") else ()
        await git(self.path, *_FETCH, *server, *options, "--", url, refspec, env=env)

    async def describe(self, object_id: str) -> tuple[str, str]:
        """The commit that an id stands for, and its subject."""
        shown = await git(self.path, "rev-list", "-1", "--format=%s", f"{object_id}^{{commit}}")
        header, _, subject = shown.text.partition("\n")
        return header.removeprefix("commit "), subject

    async def with_repair(self, action: Callable[[], Awaitable[T]]) -> T:
        """If `action` fails and the mirror turns out damaged, repeat it on an empty one."""
        made = files.version_of(self.path / "config")
        try:
            return await action()
        except (SourceError, FileNotFoundError):
            is_the_same = not await self._discard_if_damaged()
            if is_the_same and made in (None, files.version_of(self.path / "config")):
                raise
        return await action()

    @asynccontextmanager
    async def reading(self, pinned: PinnedSource) -> AsyncIterator[None]:
        """Where what reads a commit fails because of the mirror, its run has to fetch it again."""
        commits, config = [pinned.commit, *pinned.modules.values()], self.path / "config"
        # Another run may discard the mirror meanwhile, and even fill it again.
        made = files.version_of(config) if all(map(self.has, commits)) else "incomplete"
        try:
            yield
        except (SourceError, OSError) as error:
            if not await self._discard_if_damaged() and made == files.version_of(config):
                raise
            raise DamagedState(f"The mirror {self.path} was damaged: {error}") from error

    async def _discard_if_damaged(self) -> bool:
        async with self.lock:
            if not self.path.exists() or await self.is_intact():
                return False
            log.warning("the mirror is damaged; fetching it anew", folder=self.path)
            await uninterrupted(asyncio.to_thread(files.remove, set_aside(self.path)))
            return True

    async def is_intact(self) -> bool:
        walk = ("rev-list", "--quiet", "--objects", "--no-walk", "--all")
        complete = (await git(self.path, *walk, check=False)).code == 0
        return complete and await asyncio.to_thread(objects.are_intact, self.path)

    async def collect(self, keep: int, max_age: float, needed_since: float) -> None:
        """Drop old pins and the objects that only they need. Recently needed pins stay."""
        async with self.lock:
            if not self._pins.is_dir():
                return
            await self.prepare()
            used = sorted((pin.stat().st_mtime, pin) for pin in self._pins.iterdir())[::-1]
            spared = min(needed_since, used[0][0] - 1) if used else 0
            for rank, (when, pin) in enumerate(used):
                if when < spared and (rank >= keep or when < time.time() - max_age):
                    pin.unlink()
            # The checkouts read these objects; the hour covers those that are doing so now.
            eager = ("-c", "gc.auto=1000", "-c", "gc.autoPackLimit=20", "-c", "gc.autoDetach=false")
            await git(self.path, *eager, "gc", "-q", "--auto", "--prune=1.hour.ago")
            await asyncio.to_thread(self._drop_lfs_content, min(spared, time.time() - max_age))

    def _drop_lfs_content(self, before: float) -> None:
        for path in files.files_under(self.path / "lfs" / "objects").values():
            if max(path.stat().st_atime, path.stat().st_mtime) < before:
                path.unlink()
