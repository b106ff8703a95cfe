"""Says how far a slow copy of the source has come."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from agent import files, logs
from agent.units import format_duration, format_size

FIRST_AFTER, THEN_EVERY = 1.5, 5.0  # seconds


@asynccontextmanager
async def showing_progress(activity: str, folder: Path) -> AsyncIterator[None]:
    """Log the size of the folder that is being filled. Quick work logs nothing."""
    started = time.monotonic()

    async def report() -> None:
        await asyncio.sleep(FIRST_AFTER)
        while True:
            size = format_size(await asyncio.to_thread(files.size_of, folder))
            elapsed = format_duration(time.monotonic() - started)
            logs.progress.info(f"{activity}: {size} after {elapsed}")
            await asyncio.sleep(THEN_EVERY)

    reporting = asyncio.create_task(report())
    try:
        yield
    finally:
        reporting.cancel()
