"""Checks of the daemon's own needs: its packages, its folder, its address and its cluster."""

import errno
import os
import socket
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from agent.config.root import Config
from agent.errors import AgentError
from agent.plan import state_path
from agent.plan.plan import Plan
from agent.setup import minimums
from agent.setup.results import Note, Status
from agent.store.folder import StateFolder
from agent.units import format_size


def packages(config: Config) -> Iterator[Note]:
    in_use = {
        "s3": any(each.kind == "s3" for project in config.projects for each in project.publish),
        "apprise": any(each.kind == "apprise" for p in config.projects for each in p.notify),
        "cluster": config.cluster is not None,
    }
    for problem in minimums.old_packages([extra for extra, used in in_use.items() if used]):
        yield Status.FAILED, problem


def state(config: Config) -> Iterator[Note]:
    folder = config.state_dir
    state_folder = StateFolder(folder)
    state_folder.refuse_if_foreign()
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not existing.is_dir():
        raise AgentError(f"{existing} is no folder. Change `state_dir`.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise AgentError(f"{existing} is not writable. Change its rights, or `state_dir`.")
    state_folder.require_space(config.limits.min_free_disk, "move `state_dir`")
    yield Status.OK, f"{folder}: {format_size(state_folder.free_bytes())} free"


def state_for(config: Config, plans: list[Plan]) -> Iterator[Note]:
    """Whether a project's programs can work under the state folder's path."""
    for plan in plans:
        state_path.require_for_run(config.state_dir, plan, elsewhere=bool(config.cluster))
        for doubt in state_path.doubts(config.state_dir, () if config.cluster else plan.native):
            yield Status.WARNING, doubt


def listen(config: Config) -> Iterator[Note]:
    server = config.server
    try:
        family, kind, _, _, address = socket.getaddrinfo(
            server.host, server.port, type=socket.SOCK_STREAM
        )[0]
        with socket.socket(family, kind) as probe:
            # Bound and never listening: it takes no connection, and keeps no daemon out.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except UnicodeError:
        raise AgentError(f"{server.host!r} is no host name. Change server.listen.") from None
    except OSError as error:
        if not (error.errno == errno.EADDRINUSE and (pid := _own_daemon(config))):
            raise AgentError(
                f"Cannot listen on {server.listen}: {error.strerror}. Change server.listen."
            ) from error
        yield Status.OK, f"{server.listen} is served by this configuration's daemon (pid {pid})"
    else:
        yield Status.OK, f"{server.listen} is free"


def _own_daemon(config: Config) -> int | None:
    holder = StateFolder(config.state_dir).holder()
    serves = str(holder.get("url")).endswith(f":{config.server.port}")
    return holder["pid"] if serves and Path(f"/proc/{holder.get('pid')}").exists() else None


def cluster(config: Config) -> Iterator[Note]:
    if not config.cluster:
        return
    if not find_spec("temporalio"):
        yield Status.FAILED, "temporalio is not installed. Run: pip install 'aar-agent[cluster]'"
    for key, value in config.cluster:
        if isinstance(value, Path) and not value.is_file():
            yield Status.FAILED, f"cluster.{key} names {value}, which is no file. Correct the path."
    address = config.cluster.temporal
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, ValueError) as error:
        raise AgentError(
            f"Cannot reach Temporal at {address}: {error}. Start it, or change cluster.temporal."
        ) from error
    yield Status.OK, f"{address} takes connections; signing in was not tried"
