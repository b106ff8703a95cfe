"""The one way in which a tool that reads a project's files is run."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from agent.config.root import Limits
from agent.errors import BuildError
from agent.process.environment import Reason
from agent.process.failures import Signature, diagnose
from agent.process.output import BuildLog
from agent.process.supervise import supervise
from agent.process.tool import Argv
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

    async def __call__(
        self, argv: Argv, *, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        """Raises a `BuildError` that quotes the cause, and whose type says what to do about it."""
        code, output = await self.attempt(argv, env=env, cwd=cwd)
        if code != 0:
            raise await asyncio.to_thread(diagnose, code, output, self.failures, self.subject)

    async def attempt(
        self, argv: Argv, *, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> tuple[int, str]:
        """The exit code, and after a failure what the command printed."""
        env = {**self.env, **(env or {})}
        self._tell_withheld(env)
        start = self.log.size
        code = await supervise(
            argv,
            cwd=cwd or self.cwd,
            env=env,
            log=self.log,
            silence=self.limits.silence,
            grace=self.limits.grace,
        )
        if self.log.failure:
            raise self.log.failure
        output = await asyncio.to_thread(self.log.excerpt, start) if code else ""
        return code, output.partition("\n")[2]  # the first line is our echo of the command

    def _tell_withheld(self, env: Mapping[str, str]) -> None:
        """A recipe may have added some of them again, so only a command's own `env` can say."""
        for name in sorted(self.untold.keys() - env.keys()):
            self.log.note(f"aar-agent: {name} is withheld, because {self.untold.pop(name)}")


@dataclass(frozen=True)
class Runners:
    """Gives each tool of a run, outside the ABIs' builds, a log of its own and a time limit."""

    log_for: Callable[[str], BuildLog]
    checkout: Callable[[str], AbstractAsyncContextManager[Path]]
    env: Mapping[str, str]
    limits: Limits
    withheld: Mapping[str, Reason] = field(default_factory=dict)

    @asynccontextmanager
    async def open(
        self, name: str, cwd: Path | None = None, timeout: float | None = None
    ) -> AsyncIterator[Runner]:
        """Without `cwd`, the commands run in a private checkout of the commit."""
        seconds = timeout or self.limits.timeout
        async with nullcontext(cwd) if cwd else self.checkout(name) as folder:
            try:
                async with asyncio.timeout(seconds):
                    with closing(self.log_for(name)) as log:
                        yield Runner(folder, self.env, log, self.limits, untold=dict(self.withheld))
            except TimeoutError:
                advice = "" if timeout else " If it needs longer, raise limits.timeout."
                raise BuildError(
                    f"The {name} step timed out after {format_duration(seconds)}.{advice}"
                ) from None
