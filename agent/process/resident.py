"""A program that stays between requests, and is ended when it is idle, broken or out of date."""

import asyncio
import os
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent.errors import ToolError
from agent.process.supervise import end, start
from agent.process.tool import Argv, anonymous_file
from agent.tasks import cancel_and_wait, uninterrupted


@dataclass(frozen=True)
class Program:
    """It gets two more arguments: a pipe with requests, each after its length in four bytes, and
    a pipe for its replies of one byte."""

    argv: Argv
    cwd: Path
    env: Mapping[str, str]
    version: str  # one that runs is replaced when this changes


class Resident:
    """One request at a time, which the caller has to see to."""

    def __init__(self) -> None:
        self._running: _Running | None = None
        self._retirement: list[asyncio.Task[None]] = []
        self._idle = 0.0
        self._is_asked = False
        self.last_words = ""  # the beginning of what the one that ended last has printed

    def keep_for(self, idle: float) -> None:
        """How long the program stays without a request. A new time counts from now."""
        if idle != self._idle:
            self._idle = idle
            if self._running and not self._is_asked:
                self._start_timer()

    async def ask(self, program: Program, request: bytes, *, grace: float) -> int | None:
        """The reply, or None if the program has failed.

        When cancelled, it has `grace` seconds to finish, since a new one would start cold.
        """
        if self._running and not self._running.serves(program):
            await self.stop()
        try:
            running = self._running = self._running or _Running(program)
        except (ToolError, OSError) as error:
            self.last_words = str(error)
            return None
        reply = running.send(request)
        self._stop_timer()
        self._is_asked = True
        try:
            return await asyncio.shield(reply)
        finally:
            await uninterrupted(self._settle(reply, grace))

    async def _settle(self, reply: "asyncio.Future[int | None]", grace: float) -> None:
        await asyncio.wait([reply], timeout=grace)
        self._is_asked = False
        if reply.done() and reply.result() is not None:
            self._start_timer()
        else:
            await self.stop()

    def _start_timer(self) -> None:
        self._stop_timer()
        self._retirement.append(asyncio.create_task(self._retire()))

    def _stop_timer(self) -> None:
        """It does not wait, since a cancellation meanwhile would leave the program for ever."""
        self._retirement = [task for task in self._retirement if task.cancel()]

    async def _retire(self) -> None:
        await asyncio.sleep(self._idle)
        await self._end()

    async def stop(self) -> None:
        try:
            await cancel_and_wait(self._retirement)
        finally:
            await self._end()

    async def _end(self) -> None:
        running, self._running = self._running, None
        if running:
            self.last_words = await uninterrupted(running.end())


class _Running:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._output = anonymous_file()
        theirs_in, self._requests = os.pipe()
        self._replies, theirs_out = os.pipe()
        argv = [*program.argv, f"/dev/fd/{theirs_in}", f"/dev/fd/{theirs_out}"]
        try:
            pipes = (theirs_in, theirs_out)
            self._child = start(argv, program.cwd, program.env, self._output.fileno(), 0, pipes)
        except BaseException:
            self._close()
            self._output.close()
            raise
        finally:
            os.close(theirs_in)
            os.close(theirs_out)

    def serves(self, program: Program) -> bool:
        return self._program == program and self._child.poll() is None

    def send(self, request: bytes) -> "asyncio.Future[int | None]":
        """A request is far smaller than a pipe's buffer, so writing it does not block."""
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[int | None] = loop.create_future()

        def receive() -> None:
            loop.remove_reader(self._replies)
            reply.set_result(next(iter(os.read(self._replies, 1)), None))

        with suppress(BrokenPipeError):  # then the replies end too
            os.write(self._requests, struct.pack(">I", len(request)) + request)
        loop.add_reader(self._replies, receive)
        return reply

    async def end(self) -> str:
        asyncio.get_running_loop().remove_reader(self._replies)
        self._close()
        with self._output:
            await end(self._child)
            return os.pread(self._output.fileno(), 1000, 0).decode(errors="replace")

    def _close(self) -> None:
        os.close(self._requests)
        os.close(self._replies)
