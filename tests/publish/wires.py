"""What can stand between us and a server on loopback: a cable that breaks, and a proxy."""

import asyncio
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace


async def _copy(reader, writer, budget=None):
    """Until the end, or until `budget` bytes have passed; True in the latter case."""
    with suppress(OSError):
        while chunk := await reader.read(65536):
            writer.write(chunk)
            await writer.drain()
            if budget is not None and (budget := budget - len(chunk)) <= 0:
                return True
    return False


@asynccontextmanager
async def relay(port, *, cut_after=None, cuts=0, proxy=False):
    """Forwards to one loopback port, whatever is asked for.

    It breaks the first `cuts` connections that send `cut_after` bytes. As a `proxy`, it answers
    CONNECT, and notes the head of each connection's first request.
    """
    state = SimpleNamespace(cuts=0, heads=[], url=None)
    writers = []

    async def serve(reader, writer):
        up_reader, up_writer = await asyncio.open_connection("127.0.0.1", port)
        writers.extend((writer, up_writer))
        if proxy:
            head = await reader.readuntil(b"\r\n\r\n")
            state.heads.append(head.decode())
            if head.startswith(b"CONNECT"):
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                up_writer.write(head)
        back = asyncio.create_task(_copy(up_reader, writer))
        back.add_done_callback(lambda _: writer.close())
        if await _copy(reader, up_writer, cut_after if state.cuts < cuts else None):
            state.cuts += 1
        back.cancel()
        writer.transport.abort()
        up_writer.transport.abort()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        state.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield state
        finally:
            for writer in writers:
                writer.transport.abort()
