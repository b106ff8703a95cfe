"""Starts a real sandbox, to see whether this machine allows one."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import closing
from pathlib import Path

from agent.config.project import Project
from agent.config.root import Limits
from agent.model import Isolation
from agent.process.output import BuildLog
from agent.process.runner import Runner
from agent.process.sandbox import Sandbox
from agent.setup.results import Note, Status


async def check(project: Project, limits: Limits) -> AsyncIterator[Note]:
    if not project.uses_sandbox:
        return
    for path in project.sandbox_paths:
        if not await asyncio.to_thread(os.path.exists, path):
            yield Status.WARNING, f"`sandbox_paths` names {path}, which does not exist here."
    with (
        tempfile.TemporaryDirectory(prefix="aar-agent-") as scratch,
        closing(BuildLog(Path(scratch, "log"), limits.log_size)) as log,
    ):
        sandbox = Sandbox(Isolation(project.network, project.sandbox_paths), Path(scratch))
        env = {"PATH": os.environ.get("PATH", os.defpath)}
        await Runner(sandbox.home, env, log, limits, "The sandbox", sandbox=sandbox)(["true"])
    yield Status.OK, f"bubblewrap starts, {'with' if project.network else 'without'} the network"
    if project.network and project.pull_requests:
        yield (
            Status.WARNING,
            "With `network`, a pull request's code reaches all that this machine does, the "
            "daemon's own address included. See docs/sandbox.md.",
        )
