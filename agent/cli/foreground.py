"""Seeing runs through while somebody waits: live progress on a terminal, and Ctrl-C."""

import asyncio
import io
import logging
import signal
import sys
from typing import TextIO, cast

from agent import logs
from agent.cli.live import Block
from agent.cli.report import describe, progress_lines
from agent.logs import log
from agent.model import Run
from agent.runs.engine import Engine
from agent.runs.housekeeping import Housekeeper
from agent.tasks import cancel_and_wait

HEARTBEAT = 60  # seconds; CI services end a job that stays silent
_DELIVERY_PATIENCE = 5


class Foreground(io.TextIOBase):
    """Standard error, with the log scrolling above a block of progress lines."""

    def __init__(self, heartbeat: float | None = None) -> None:
        """Without a terminal, the log says every `heartbeat` seconds how far the ABIs are."""
        self._heartbeat = heartbeat
        self._block = Block(sys.stderr)
        logs.configure(cast(TextIO, self), logging.WARNING if self.isatty() else logging.INFO)

    def isatty(self) -> bool:
        return sys.stderr.isatty()

    def write(self, text: str) -> int:
        self._block.write_above(text)
        return len(text)

    async def _animate(self, runs: list[Run]) -> None:
        while self.isatty():
            self._block.draw([line for run in runs for line in progress_lines(run)])
            await asyncio.sleep(0.1)
        while self._heartbeat:
            await asyncio.sleep(self._heartbeat)
            for run in (run for run in runs if not run.state.final):
                abis = {abi: describe(status) for abi, status in run.abis.items()}
                log.info("building", run=run.id, **abis)

    async def see_through(self, engine: Engine, runs: list[Run]) -> None:
        def interrupt() -> None:
            for run in runs:
                engine.dispatcher.cancel(run.id, "Interrupted by a signal.")

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
        animation = asyncio.create_task(self._animate(runs))
        try:
            for run in runs:
                await engine.dispatcher.wait(run.id)
        finally:
            await cancel_and_wait([animation])
            self._block.draw([])
        if engine.journal.failure:
            return
        await engine.journal.flush()
        for run in runs:
            if record := await engine.journal.record(run.id):
                engine.queued.note_outcome(record)
        if pending := await engine.outbox.flush(_DELIVERY_PATIENCE):
            log.warning("notifications wait for the next `build` or `run`", count=pending)
        await Housekeeper(engine).sweep()
