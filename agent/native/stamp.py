"""The record, beside a build folder, of how it was set up and what it last built. It blocks."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from agent.model import PinnedSource
from agent.native.fingerprint import Setup

NAME = "setup"
_BUILT, _BRANCH = "the commit", "the branch"


@dataclass(frozen=True)
class Stamp:
    setup: Setup
    built: PinnedSource
    branch: str | None

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        """None if there is none, or only one of another version of aar-agent."""
        try:
            known = dict(json.loads((folder / NAME).read_bytes()))
            built, branch = PinnedSource(**known.pop(_BUILT)), known.pop(_BRANCH, None)
        except (FileNotFoundError, NotADirectoryError, TypeError, ValueError, KeyError):
            return None
        return cls(known, built, branch)

    def write(self, folder: Path) -> None:
        known = self.setup | {_BUILT: asdict(self.built), _BRANCH: self.branch}
        (folder / NAME).write_text(json.dumps(known))
