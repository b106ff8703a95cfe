"""The daemon's endless tasks. One that dies is reported, and started again."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable

from agent.logs import log
from agent.tasks import cancel_and_wait

_PAUSE = 5


class Services:
    def __init__(self) -> None:
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._dead: set[str] = set()

    def dead(self) -> list[str]:
        return sorted(self._dead | {name for name, task in self._tasks.items() if task.done()})

    def start(self, name: str, service: Callable[[], Awaitable[None]]) -> None:
        keeper = self._keep(name, service)
        self._tasks[name] = asyncio.create_task(keeper, context=contextvars.Context())

    async def stop(self, *names: str) -> None:
        """Those, or all."""
        names = names or tuple(self._tasks)
        await cancel_and_wait([self._tasks.pop(name) for name in names])
        self._dead.difference_update(names)

    async def _keep(self, name: str, service: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await service()
            except Exception:
                log.exception("a service died and restarts", service=name)
            self._dead.add(name)
            await asyncio.sleep(_PAUSE)
            self._dead.discard(name)
