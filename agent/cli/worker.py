"""`aar-agent worker`."""

import asyncio
import os
import socket
from pathlib import Path
from typing import Any

import click

from agent import cluster, files, logs, redact
from agent.cluster.job_runner import JobRunner, RetentionLimits
from agent.cluster.link import Access
from agent.cluster.routing import Equipment
from agent.config.cluster import Cluster
from agent.config.fields import NAME_ADVICE, http_url, is_name
from agent.config.load import private_paths
from agent.config.problems import from_flags
from agent.config.root import state_folder
from agent.daemon import systemd
from agent.daemon.services import Services
from agent.errors import UsageError
from agent.runs.engine import occupy
from agent.schedule.slots import Slots
from agent.setup import tools
from agent.store.folder import StateFolder

_FOLDER = click.Path(path_type=Path, file_okay=False, resolve_path=True)
_FILE = click.Path(path_type=Path, exists=True, dir_okay=False, resolve_path=True)
_COUNT = click.IntRange(min=1)


@click.command()
@click.option("--temporal", required=True, metavar="HOST:PORT", help="The Temporal server.")
@click.option("--state-dir", required=True, type=_FOLDER, help="For checkouts and caches.")
@click.option("--name", help="Unique in the fleet. Default: from the host and the state folder.")
@click.option("--builds", type=_COUNT, default=1, show_default=True, help="ABI builds at once.")
@click.option("--jobs", type=_COUNT, help="Compiler jobs. Default: from the CPUs and the memory.")
@click.option("--ndk", multiple=True, type=_FOLDER, help="An NDK to offer. Default: all found.")
@click.option("--qnn", type=_FOLDER, help="The QNN SDK to offer. Default: QNN_HOME.")
@click.option("--daemon", metavar="URL", help="Where the daemon is, whatever a job says.")
@click.option("--daemon-ca-file", type=_FILE, help="The CA of the daemon's certificate.")
@click.option("--keep", metavar="DURATION", help="How long unused files stay. Default: 30d.")
@click.option("--cache-size", metavar="SIZE", help="The cap on cached results. Default: 20GB.")
@click.option("--work-size", metavar="SIZE", help="The cap on build folders. Default: 200GB.")
@click.option("--namespace", help="The Temporal namespace. Default: default.")
@click.option("--queue", help="The daemon's cluster.queue. Default: aar-agent.")
@click.option("--tls/--no-tls", default=None, help="Default: on with an API key or a certificate.")
@click.option("--ca-file", type=_FILE, help="The CA of Temporal's certificate.")
@click.option("--cert-file", type=_FILE, help="A client certificate, for mutual TLS.")
@click.option("--key-file", type=_FILE, help="The private key of that certificate.")
@click.option("--server-name", help="The name in Temporal's certificate.")
def worker(state_dir: Path, name: str | None, builds: int, jobs: int | None, **flags: Any) -> None:
    """Build ABIs for a daemon elsewhere.

    Reads the daemon's token from AAR_AGENT_TOKEN, and Temporal's API key from TEMPORAL_API_KEY.
    """
    cluster.require_sdk()
    config = from_flags(Cluster, flags | {"api_key": os.environ.get("TEMPORAL_API_KEY") or None})
    limits = from_flags(RetentionLimits, flags)
    name = name or f"{socket.gethostname()[:80]}-{files.digest(state_dir)[:4]}"
    if not is_name(name):
        raise UsageError(f"--name: {name!r} will not do; {NAME_ADVICE}.")
    access = _access(flags["daemon"], flags["daemon_ca_file"])
    try:
        state = StateFolder(state_folder(state_dir))
    except ValueError as error:
        raise UsageError(f"--state-dir: {error}.") from None
    private_paths.update(path.absolute() for path in (state.root, config.key_file) if path)
    equipment = Equipment.find(flags["ndk"], flags["qnn"])
    runner = JobRunner(name, state, Slots(builds, jobs), equipment)
    logs.configure()
    asyncio.run(_serve(config, state, runner, limits, access))


def _access(url: str | None, ca_file: Path | None) -> Access:
    if not (token := os.environ.get("AAR_AGENT_TOKEN", "").strip()):
        raise UsageError(
            "AAR_AGENT_TOKEN is not set. Set it to the daemon's server.worker_token, "
            "or to its main token."
        )
    redact.register(token)
    try:
        address = redact.without_credentials(http_url(url)).rstrip("/") if url else None
    except ValueError as error:
        raise UsageError(f"--daemon: {error}.") from None
    return Access(token, address, ca_file)


async def _serve(
    config: Cluster, state: StateFolder, runner: JobRunner, limits: RetentionLimits, access: Access
) -> None:
    for warning in await tools.require_for_worker():
        logs.log.warning(warning)
    from agent.cluster.connection import Connection  # these two need Temporal's SDK
    from agent.cluster.worker import Worker

    async with occupy(state, "worker"):
        worker, services = Worker(Connection(config, runner.name), runner, access), Services()
        worker.stop_on_signals()
        services.start("housekeeper", lambda: runner.keep_within(limits))
        services.start("watchdog", lambda: systemd.feed_watchdog(lambda: worker.status))
        systemd.notify("READY=1")
        logs.log.info("ready", worker=runner.name, queues=", ".join(worker.offers))
        try:
            await worker.run()
        finally:
            systemd.notify("STOPPING=1")
            await services.stop()
