"""The one way in which a tool that reads a project's files is run."""

import asyncio
import shlex
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from agent import files
from agent.config.root import Limits
from agent.errors import AgentError, BuildError
from agent.model import Isolation
from agent.process.environment import Reason
from agent.process.failures import Signature, diagnose
from agent.process.output import BuildLog
from agent.process.sandbox import Sandbox
from agent.process.supervise import supervise
from agent.process.sweep import missing_from, put_back, sweep
from agent.process.tool import Argv
from agent.tasks import uninterrupted
from agent.units import format_duration


@dataclass(frozen=True)
class Runner:
    """Runs commands into one log."""

    cwd: Path
    env: Mapping[str, str]
    log: BuildLog
    limits: Limits
    subject: str = "The build"  # what an error says has failed
    failures: tuple[Signature, ...] = ()  # beside the usual ones
    untold: dict[str, Reason] = field(default_factory=dict)  # withheld, and not yet in the log
    sandbox: Sandbox | None = None

    def granting(self, *, reads: Iterable[Path] = (), writes: Iterable[Path] = ()) -> Self:
        """The same, with more places in its sandbox."""
        if not (box := self.sandbox):
            return self
        wider = replace(box, readable=(*box.readable, *reads), writable=(*box.writable, *writes))
        return replace(self, sandbox=wider)

    def sees(self, path: Path) -> bool:
        """Whether its commands could read that. Ask before reading a path that one named."""
        return not self.sandbox or self.sandbox.shows(path)

    def require_seen(self, paths: Iterable[Path]) -> None:
        """Blocks."""
        if outside := next((path for path in paths if not self.sees(path)), None):
            raise BuildError(
                f"{self.subject} names {outside} as its own, which lies outside its sandbox. "
                "If builds may read it, add its folder to `sandbox_paths`."
            )

    def require_unswept(self, output: Path) -> None:
        """An output with a part taken out of it must not pass for whole. Blocks."""
        if self.sandbox and (lost := list(missing_from(output, self.sandbox))):
            raise BuildError(
                f"{self.subject} left {', '.join(lost[:5])} in its output as a special file, or "
                "as a link that leads out of the sandbox. Have it copy the file there."
            )

    async def __call__(
        self, argv: Argv, *, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        """Raises a `BuildError` that quotes the cause, and whose type says what to do about it."""
        code, output = await self.attempt(argv, env=env, cwd=cwd)
        if code != 0:
            own = (*(self.sandbox.failures if self.sandbox else ()), *self.failures)
            folder = str(self.cwd.absolute())
            error = await asyncio.to_thread(diagnose, code, output, own, self.subject, folder)
            raise self.sandbox.with_advice(error) if self.sandbox else error

    async def attempt(
        self, argv: Argv, *, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> tuple[int, str]:
        """The exit code, and after a failure what the command printed."""
        words, cwd = [str(word) for word in argv], cwd or self.cwd
        env = {**self.env, **(env or {})}
        self._tell_withheld(env)
        self.log.begin(shlex.join(words))
        if box := self.sandbox:
            words = await asyncio.to_thread(box.command, words, cwd.absolute())
            cwd, env = Path("/"), box.environment(env)
        try:
            if box and box.swept:
                await uninterrupted(asyncio.to_thread(put_back, box))
            silence, grace = self.limits.silence, self.limits.grace
            code = await supervise(
                words, cwd=cwd, env=env, log=self.log, silence=silence, grace=grace
            )
        finally:
            if box:
                await uninterrupted(asyncio.to_thread(sweep, box))
        if self.log.failure:
            raise self.log.failure
        output = await asyncio.to_thread(self.log.excerpt) if code else ""
        if box and (failure := box.failure_to_start(output)):
            raise failure
        return code, output

    def _tell_withheld(self, env: Mapping[str, str]) -> None:
        """A recipe may have added some of them again, so only a command's own `env` can say."""
        reasons = {name: self.untold.pop(name) for name in sorted(self.untold.keys() - env.keys())}
        if names := ", ".join(name for name in reasons if reasons[name] is Reason.SANDBOX):
            self.log.note(f"aar-agent: {Reason.SANDBOX}; it lacks {names}")
        for name in (name for name in reasons if reasons[name] is not Reason.SANDBOX):
            self.log.note(f"aar-agent: {name} is withheld, because {reasons[name]}")


@dataclass(frozen=True)
class Runners:
    """Gives each tool of a run, outside the ABIs' builds, a log of its own and a time limit."""

    log_for: Callable[[str], BuildLog]
    checkout: Callable[[str], AbstractAsyncContextManager[tuple[Path, Sandbox | None]]]
    env: Mapping[str, str]
    limits: Limits
    withheld: Mapping[str, Reason] = field(default_factory=dict)
    isolation: Isolation | None = None

    @asynccontextmanager
    async def logging(self, name: str) -> AsyncIterator[BuildLog]:
        """A log that ends with the error, should there be one."""
        with closing(self.log_for(name)) as log:
            try:
                yield log
            except AgentError as error:
                await asyncio.to_thread(log.conclude, error)
                raise

    @asynccontextmanager
    async def open(
        self,
        name: str,
        cwd: Path | None = None,
        timeout: float | None = None,
        *,
        reads: Iterable[Path] = (),
        writes: Iterable[Path] = (),
    ) -> AsyncIterator[Runner]:
        """Without `cwd`, the commands run in a private checkout of the commit. In a sandbox they
        can only read `cwd` and `reads`, and change only that checkout and the folders `writes`."""
        seconds = timeout or self.limits.timeout
        place = self._visit(cwd) if cwd else self.checkout(name)
        async with place as (folder, box), self.logging(name) as log:
            try:
                async with asyncio.timeout(seconds):
                    untold = dict(self.withheld)
                    run = Runner(folder, self.env, log, self.limits, untold=untold, sandbox=box)
                    yield run.granting(reads=reads, writes=writes)
            except TimeoutError:
                advice = "" if timeout else " If it needs longer, raise limits.timeout."
                raise BuildError(
                    f"The {name} step timed out after {format_duration(seconds)}.{advice}"
                ) from None

    @asynccontextmanager
    async def _visit(self, cwd: Path) -> AsyncIterator[tuple[Path, Sandbox | None]]:
        if not self.isolation:
            yield cwd, None
            return
        place = Path(tempfile.mkdtemp(prefix="aar-agent-"))
        try:
            yield cwd, Sandbox(self.isolation, place, readable=(cwd,))
        finally:
            await uninterrupted(asyncio.to_thread(files.remove, place))
