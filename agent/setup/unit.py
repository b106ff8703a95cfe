"""Checks of the daemon's systemd unit, on a machine where it is installed."""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from agent.config.root import Config
from agent.setup import minimums
from agent.setup.results import Note, Status

UNIT = Path("/etc/systemd/system/aar-agent.service")
_EDIT = "`systemctl edit aar-agent`"
_STOP_THE_SANDBOX = (
    *("RestrictNamespaces", "RestrictSUIDSGID", "ProcSubset", "ProtectProc", "ProtectHostname"),
    *("ProtectKernelLogs", "ProtectKernelTunables"),
)
_ON = ("yes", "true", "on", "1", "pid", "invisible", "noaccess", "ptraceable")


async def check(config: Config, path: Path) -> AsyncIterator[Note]:
    """`path` is the configuration's file. A unit that runs another one is left alone."""
    settings = await asyncio.to_thread(_settings)
    if not any(os.path.abspath(path) in line for line in settings.get("ExecStart", ())):
        return
    sources = (line.partition(":")[2] for line in settings.get("LoadCredential", ()))
    needed = minimums.SYSTEMD_CREDENTIAL_FOLDER
    if (
        (folder := next(filter(os.path.isdir, sources), None))
        and shutil.which("systemctl")
        and (old := await minimums.older("systemctl", needed))
    ):
        cause = f"systemd {old} cannot load the folder {folder} as credentials; {needed} can"
        fix = f"With {_EDIT}, add an empty LoadCredential=, and then one for each file"
        yield Status.FAILED, f"{cause}. {fix}; see docs/service.md."
    is_needed = any(project.uses_sandbox for project in config.projects)
    if is_needed and (keys := ", ".join(_against_the_sandbox(settings))):
        fix = "Install this release's unit, or undo them with"
        yield Status.FAILED, f"The unit's {keys} would stop the sandbox. {fix} {_EDIT}."
    mask = settings["UMask"][-1] if settings.get("UMask") else "0022"
    folders = (each.folder for project in config.projects for each in project.publish)
    for published in filter(None, folders) if re.search("[^02]$", mask) else ():
        cause = f"UMask={mask} hides {published} from other users, such as a web server"
        yield Status.WARNING, f"{cause}. If they need it, set UMask=0022 with {_EDIT}."


def _against_the_sandbox(settings: dict[str, list[str]]) -> Iterator[str]:
    """`check` itself runs outside the unit, so starting a sandbox shows none of these."""
    for key in _STOP_THE_SANDBOX:
        if settings.get(key) and settings[key][-1] in _ON:
            yield f"{key}={settings[key][-1]}"
    allowed = [line for line in settings.get("SystemCallFilter", ()) if not line.startswith("~")]
    if allowed and "@mount" not in " ".join(allowed):
        yield "SystemCallFilter without @mount"


def _settings() -> dict[str, list[str]]:
    """The values of each key in the unit and its drop-ins. An empty one clears those before it."""
    settings: dict[str, list[str]] = {}
    for file in (UNIT, *sorted(Path(f"{UNIT}.d").glob("*.conf"))):
        text = file.read_text(errors="replace") if os.access(file, os.R_OK) else ""
        for key, value in re.findall(r"(?m)^ *(\w+) *= *(.*?) *$", text):
            settings[key] = [*settings.get(key, ()), value] if value else []
    return settings
