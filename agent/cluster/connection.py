"""Staying connected to Temporal, for the daemon and for workers."""

import asyncio
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from temporalio import runtime
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, TLSConfig
from temporalio.service import RPCError
from temporalio.worker import Worker

from agent import redact
from agent.config.cluster import Cluster
from agent.errors import UsageError
from agent.logs import log
from agent.tasks import cancel_and_wait

_PAUSE = 2
_TIMEOUT = 10


class Connection:
    def __init__(self, config: Cluster, identity: str) -> None:
        self.config = config
        self.problem: str | None = None  # in words that follow "waiting for"
        self._identity = identity
        self._tls = _tls_of(config)
        self._client: Client | None = None
        self._connected = asyncio.Event()
        # The SDK's core would print to the console; our log is JSON lines, and masked.
        forwarding = runtime.LogForwardingConfig(logging.getLogger("temporalio.core"))
        quiet = runtime.TelemetryFilter(core_level="ERROR", other_level="ERROR")
        logs = runtime.LoggingConfig(quiet, forwarding)
        self._runtime = runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=logs))

    async def client(self) -> Client:
        await self._connected.wait()
        assert self._client
        return self._client

    async def watch(self, interval: float, on_look: Callable[[], None] = lambda: None) -> None:
        """Connect, and keep `problem` up to date. A connected client reconnects by itself."""
        while True:
            before, self.problem = self.problem, await self._look()
            if self.problem and self.problem != before:
                log.warning(f"waiting for {self.problem}")
            elif not self.problem and (before or not self._connected.is_set()):
                log.info("connected to Temporal", server=self.config.temporal)
                self._connected.set()
            on_look()
            await asyncio.sleep(_PAUSE if self.problem else interval)

    async def _look(self) -> str | None:
        config = self.config
        try:
            async with asyncio.timeout(_TIMEOUT):
                self._client = self._client or await Client.connect(
                    config.temporal,
                    namespace=config.namespace,
                    api_key=config.api_key.get_secret_value() if config.api_key else None,
                    tls=self._tls,
                    identity=self._identity,
                    runtime=self._runtime,
                )
                await self._client.workflow_service.describe_namespace(
                    DescribeNamespaceRequest(namespace=config.namespace),
                    timeout=timedelta(seconds=_TIMEOUT),
                )
        except (RPCError, RuntimeError, ValueError, TimeoutError) as error:
            return f"the Temporal server at {config.temporal} ({cause_of(error)})"
        return None

    async def poll(self, make: Callable[[Client], Sequence[Worker]]) -> None:
        """Run the SDK's workers until cancelled, and anew when Temporal turns them away."""
        while True:
            workers = make(await self.client())
            tasks = [asyncio.create_task(worker.run()) for worker in workers]
            try:
                ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                log.warning("polling Temporal starts again", cause=ended.pop().exception())
            finally:
                # An orderly end needs the server, which may be away.
                with suppress(TimeoutError):
                    async with asyncio.timeout(3):
                        await asyncio.gather(*(worker.shutdown() for worker in workers))
                while not all(task.done() for task in tasks):
                    for task in tasks:
                        task.cancel()  # the first only begins the SDK's own shutdown
                    await asyncio.wait(tasks, timeout=0.1)
                await cancel_and_wait(tasks)
            await asyncio.sleep(_PAUSE)


def cause_of(error: BaseException) -> str:
    """A few words, where the SDK gives the debug form of nested Rust errors."""
    text = f"{getattr(getattr(error, 'status', None), 'name', '')} {error}"
    known = {
        "UNAUTHENTICATED|Unauthenticated|PERMISSION_DENIED|PermissionDenied|status: 40[13]": (
            "it refuses the credentials; check the API key or the client certificate"
        ),
        "InvalidCertificate": "its certificate is not trusted; check the CA and the server name",
        "dns error": "the host name does not resolve",
        "ConnectionRefused|tcp connect error": "cannot connect",
        "NOT_FOUND": "it has no such namespace",
        "transport error|h2 protocol error": "the connection fails; check the address and TLS",
    }
    found = (words for pattern, words in known.items() if re.search(pattern, text))
    return next(found, redact.mask(str(error))[:200] or "no answer in time")


def _tls_of(config: Cluster) -> TLSConfig | bool:
    def read(path: Path | None) -> bytes | None:
        try:
            pem = path.read_bytes() if path else None
        except OSError as error:
            raise UsageError(f"{path}: {error.strerror}; check the path and its rights.") from None
        if pem is not None and b"-----BEGIN" not in pem:
            raise UsageError(f"{path} is no PEM file; Temporal's certificates and keys must be.")
        return pem

    return config.uses_tls and TLSConfig(
        server_root_ca_cert=read(config.ca_file),
        domain=config.server_name,
        client_cert=read(config.cert_file),
        client_private_key=read(config.key_file),
    )
