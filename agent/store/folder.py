"""Where things are in the state folder, and who may use it. Methods that touch it block."""

import fcntl
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agent import files, redact
from agent.errors import AgentError, StateError
from agent.units import format_size

OF_PULL_REQUEST = "@pr-"  # between a variant and the number, in the name of its workspaces


class StateFolder:
    advice_when_held = "to have a running daemon build, use `aar-agent trigger`."

    def __init__(self, root: Path) -> None:
        self.root = root
        self.database = root / "agent.db"
        self.maven = root / "maven"
        self.cache = root / "cache"
        self.ccaches = self.root / "ccaches"
        self.mirrors = root / "mirrors"
        self.work = root / "work"
        self.runs = root / "runs"

    def mirror(self, project: str) -> Path:
        return self.mirrors / f"{project}.git"

    def workspace(self, project: str, variant: str, abi: str, pull_request: int | None) -> Path:
        variant += f"{OF_PULL_REQUEST}{pull_request}" if pull_request else ""
        return self.work / project / variant / abi

    def ccache(self, project: str | None) -> Path:
        """That of one project, or the one that the others share."""
        return self.ccaches / project if project else self.root / "ccache"

    def run(self, run_id: int) -> Path:
        return self.runs / str(run_id)

    def log(self, run_id: int, abi: str, attempt: int) -> Path:
        return self.run(run_id) / f"{abi}.{attempt}.log"

    def free_bytes(self) -> int:
        """Of a folder that is not there yet, on the disk where it will be."""
        return shutil.disk_usage(next(filter(os.path.exists, (self.root, *self.root.parents)))).free

    def require_space(self, needed: int, remedy: str) -> None:
        if (free := self.free_bytes()) < needed:
            raise AgentError(
                f"The disk of {self.root} has {format_size(free)} free, and limits.min_free_disk "
                f"asks for {format_size(needed)}. Free some space, or {remedy}."
            )

    def token(self) -> str:
        """The generated API token; the first call makes it."""
        path = self.root / "token"
        if not path.exists() or not path.read_text().strip():
            with files.replacing(path) as partial:
                partial.touch(0o600)
                partial.write_text(secrets.token_urlsafe(32) + "\n")
        token = path.read_text().strip()
        redact.register(token)
        return token

    def refuse_if_foreign(self) -> None:
        """Refuse a folder that is not ours if retention would delete from its subfolders."""
        is_ours = os.path.exists(self.database) or os.path.exists(self.root / "lock")
        for swept in () if is_ours else (self.cache, self.mirrors, self.work, self.runs):
            if os.path.exists(swept):
                raise StateError(
                    f"{self.root} is no state folder, and already has a {swept.name}/ of its own. "
                    "Choose a new or empty folder."
                )

    @contextmanager
    def held(self, command: str) -> Iterator[None]:
        """Be the one process that uses the folder. The kernel lets go when the process dies."""
        self.refuse_if_foreign()
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            lock = (self.root / "lock").open("a")
        except OSError as error:
            raise StateError(
                f"Cannot use {self.root} as the state folder: {error.strerror}. "
                "Choose a folder that this user may write to."
            ) from error
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                holder = self.holder()
                raise StateError(
                    f"{self.root} is in use by `aar-agent {holder.get('command', '')}` "
                    f"(pid {holder.get('pid', 'unknown')}). Wait for it or stop it; "
                    + self.advice_when_held
                ) from None
            lock.truncate(0)
            self.announce(pid=os.getpid(), command=command)
            with suppress(OSError), (self.root / ".gitignore").open("x") as ignore:
                ignore.write("*\n")
            try:
                yield
            finally:
                lock.truncate(0)

    def announce(self, **facts: Any) -> None:
        """Add to what `holder` tells other processes."""
        with suppress(OSError):
            (self.root / "lock").write_text(json.dumps(self.holder() | facts))

    def holder(self) -> dict[str, Any]:
        """`pid`, `command` and a daemon's `url`, as the last holder wrote them."""
        try:
            return dict(json.loads((self.root / "lock").read_text()))
        except (OSError, ValueError):
            return {}
