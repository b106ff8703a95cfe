"""Tells systemd how the service is doing. Without systemd, it does nothing."""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress


def notify(*lines: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            abstract = address.startswith("@")
            channel.sendto("\n".join(lines).encode(), "\0" + address[1:] if abstract else address)


def reloading() -> None:
    notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")


async def feed_watchdog(status: Callable[[], str]) -> None:
    """From the event loop, so that a loop that hangs gets the service restarted."""
    interval = int(os.environ.get("WATCHDOG_USEC") or 0) / 2e6
    while True:
        notify(f"STATUS={status()}", *(["WATCHDOG=1"] if interval else []))
        await asyncio.sleep(interval or 30)
