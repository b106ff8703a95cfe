"""What recipes put around a build tool: small files of their own, and a place for its output."""

from pathlib import Path

from agent import files
from agent.process.tool import Argv


def write_if_changed(path: Path, text: str, *, executable: bool = False) -> Path:
    """A file that keeps its time gives a build tool no reason to redo anything. Blocks."""
    data = text.encode(errors="surrogateescape")
    if not (path.is_file() and path.read_bytes() == data):
        files.write_atomically(path, data)
    if executable:
        path.chmod(0o755)
    return path


def with_stdout_in(path: Path, argv: Argv) -> Argv:
    """For output that is meant for us. What the command says on stderr still goes to the log."""
    return ["sh", "-c", 'exec "$@" >"$0"', path, *argv]
