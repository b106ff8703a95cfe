"""The files that the page offers, as far as retention has left them. All of it blocks."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from agent.model import Run
from agent.publish.layout import CHECKSUMS
from agent.store.folder import StateFolder


@dataclass(frozen=True)
class Download:
    name: str
    path: str  # on this server
    size: int


def files_beside(state: StateFolder, main: Path) -> list[Download]:
    """Those of one publication, its AAR or JAR first."""
    found = []
    with suppress(OSError, ValueError):
        for path in sorted(main.parent.iterdir(), key=lambda path: (path != main, path)):
            ending = path.name.removeprefix(main.stem)
            if ending != path.name and ending[:1] in "-." and path.suffix[1:] not in CHECKSUMS:
                address = quote(f"/maven/{path.relative_to(state.maven)}")
                found.append(Download(path.name, address, path.stat().st_size))
    return found


def downloads_of(state: StateFolder, run: Run) -> list[Download]:
    found = [file for each in run.artifacts for file in files_beside(state, Path(each.path))]
    if run.refused:
        with suppress(OSError):
            size = Path(run.refused).stat().st_size
            found.append(Download("refused.aar", f"/api/runs/{run.id}/refused.aar", size))
    return found
