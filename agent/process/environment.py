"""What child processes inherit: everything but secrets and the daemon's own wiring."""

import os
import re
from collections.abc import Collection

from agent import redact

# Set to the state folder in every child, so that a restart can find what a crash left running.
OWNER = "AAR_AGENT_OWNER"

_OURS = re.compile(
    r"AAR_AGENT_TOKEN|CREDENTIALS_DIRECTORY|NOTIFY_SOCKET|WATCHDOG_\w+|MAKEFLAGS|MFLAGS|MAKELEVEL"
    r"|GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR|PREFIX|NAMESPACE)"
)
_LOOKS_SECRET = re.compile(
    r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SIGNING)_?KEY)"
    r"(_|$)",
    re.IGNORECASE,
)


def inherited(keep: Collection[str] = ()) -> dict[str, str]:
    """This process's environment for a child. `keep` names variables that only look secret."""
    return {
        name: value
        for name, value in os.environ.items()
        if not _OURS.fullmatch(name)
        and not redact.reveals_secret(value)
        and (name in keep or not _LOOKS_SECRET.search(name))
    }
