"""A worker's main loop: takes builds from Temporal while it has free slots, until a signal."""

import asyncio
import signal
from contextlib import suppress
from datetime import timedelta

import aiohttp
from temporalio import activity
from temporalio import worker as sdk
from temporalio.client import Client

from agent import __version__, net
from agent.cluster.connection import Connection
from agent.cluster.job_runner import JobRunner
from agent.cluster.link import Access, JobWithdrawn, Link, LinkError, Unreachable
from agent.cluster.messages import Answer, Call
from agent.cluster.routing import own_queue
from agent.cluster.workflow import ACTIVITY
from agent.errors import explain
from agent.logs import log
from agent.tasks import cancel_and_wait

_REST = 10  # seconds without work after a fault, or a broken worker would use up every attempt


class SharedSlots(sdk.CustomSlotSupplier):
    """One count of free slots for all of a worker's queues.

    The SDK reserves a slot for each poll, so a slot that was given to one queue would be denied
    to the others. Here every queue is polled while any slot is free. A poll that was under way
    when the last one went may still bring a job, which is then declined.
    """

    def __init__(self, count: int) -> None:
        self._slots = asyncio.Semaphore(count)

    async def take(self, patience: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                return await self._slots.acquire()
        return False

    def give_back(self) -> None:
        self._slots.release()

    async def reserve_slot(self, ctx: sdk.SlotReserveContext) -> sdk.SlotPermit:
        async with self._slots:
            return sdk.SlotPermit()

    def try_reserve_slot(self, ctx: sdk.SlotReserveContext) -> None:
        """Only eager tasks ask, and we run no workflow that could start one."""

    def mark_slot_used(self, ctx: sdk.SlotMarkUsedContext) -> None:
        """`take` does the counting."""

    def release_slot(self, ctx: sdk.SlotReleaseContext) -> None:
        """`give_back` does."""


class Worker:
    def __init__(self, connection: Connection, job_runner: JobRunner, access: Access) -> None:
        self.offers = job_runner.equipment.offers(connection.config.queue)
        self._connection = connection
        self._job_runner = job_runner
        self._access = access
        self._slots = SharedSlots(job_runner.builds)
        self._builds: set[asyncio.Task[Answer]] = set()
        self._stop = asyncio.Event()
        self._session: aiohttp.ClientSession = net.session(ca_file=access.ca_file, timeout=60)

    @property
    def status(self) -> str:
        problem = self._connection.problem
        return f"waiting for {problem}" if problem else f"{len(self._builds)} building"

    def stop_on_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)

    async def run(self) -> None:
        connection = self._connection
        work = (connection.watch(30), connection.poll(self._pollers), self._stop.wait())
        tasks = [asyncio.create_task(one) for one in work]
        async with self._session:
            try:
                ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                ended.pop().result()
                log.info("stopping; unfinished builds go to other workers")
            finally:
                # Stop the builds before the pollers, so that Temporal need not wait for a timeout.
                self._stop.set()
                await cancel_and_wait(self._builds)
                await cancel_and_wait(tasks)

    def _pollers(self, client: Client) -> list[sdk.Worker]:
        own = own_queue(self._connection.config.queue, self._job_runner.name)
        plenty = sdk.FixedSizeSlotSupplier(1000)
        # The worker's own queue is always polled: its jobs may wait a little for a slot.
        suppliers: dict[str, sdk.FixedSizeSlotSupplier | SharedSlots] = {own: plenty}
        suppliers |= dict.fromkeys(self.offers, self._slots)
        return [
            sdk.Worker(
                client,
                task_queue=queue,
                activities=[self.build_abi],
                tuner=sdk.WorkerTuner.create_composite(
                    activity_supplier=supplier,
                    workflow_supplier=plenty,
                    local_activity_supplier=plenty,
                    nexus_supplier=plenty,
                ),
                max_concurrent_activity_task_polls=1,
                max_heartbeat_throttle_interval=timedelta(milliseconds=1),  # we pace them
                graceful_shutdown_timeout=timedelta(seconds=1),
                build_id=__version__,
            )
            for queue, supplier in suppliers.items()
        ]

    @activity.defn(name=ACTIVITY)
    async def build_abi(self, call: Call) -> Answer:
        if self._stop.is_set() or call.queue not in self.offers:
            return Answer(declined=True)
        self._builds.add(build := asyncio.create_task(self._take(call)))
        pace = min(3, (activity.info().heartbeat_timeout or timedelta.max).total_seconds() / 5)
        try:
            while not (await asyncio.wait([build], timeout=pace))[0]:
                activity.heartbeat()
        except asyncio.CancelledError:
            # Where Temporal has given the activity up, the SDK would log this with a traceback.
            why = activity.cancellation_details()
            if not (why and (why.not_found or why.timed_out)):
                raise
        finally:
            await cancel_and_wait([build])
            self._builds.discard(build)
        stopped = Answer(problem="was stopped.", worker=self._job_runner.name)
        return stopped if build.cancelled() else build.result()

    async def _take(self, call: Call) -> Answer:
        if not await self._slots.take(call.patience):
            return Answer(declined=True)
        access, name, at_fault = self._access, self._job_runner.name, False
        link = Link(self._session, access.url or call.daemon, call.job, access)
        log.info("job taken", job=call.job)
        try:
            report = await self._job_runner.run(link, self.offers[call.queue])
            at_fault = report.worker_at_fault
            log.info("job done", job=call.job, **({"error": report.error} if report.error else {}))
            return Answer()
        except JobWithdrawn:
            log.info("job withdrawn", job=call.job)
            return Answer()
        except (LinkError, OSError) as error:
            at_fault = True
            problem = str(error) if isinstance(error, LinkError) else f"failed: {explain(error)}"
            log.error(f"the worker {problem}", job=call.job)
            return Answer(problem=problem, unreachable=isinstance(error, Unreachable), worker=name)
        finally:
            asyncio.get_running_loop().call_later(_REST * at_fault, self._slots.give_back)
