"""Files of any size from HTTP bodies, with the disk and the hashing off the loop."""

import asyncio
import hashlib
from pathlib import Path

from aiohttp import StreamReader

from agent.model import Blob

_CHUNK = 1024 * 1024


async def receive(body: StreamReader, path: Path, expected: Blob) -> bool:
    """Write the body to `path`, and say whether it is the expected file."""
    digest, size = hashlib.sha256(), 0
    with path.open("wb") as file:

        def take(chunk: bytes) -> None:
            digest.update(chunk)
            file.write(chunk)

        async for chunk in body.iter_chunked(_CHUNK):
            if (size := size + len(chunk)) > expected.size:
                return False
            await asyncio.to_thread(take, chunk)
    return (digest.hexdigest(), size) == (expected.sha256, expected.size)
