"""Which of a commit's files a native build may read, and hashes of them. All of it blocks."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass

from agent.model import NoInputs
from agent.source.tree import GITLINK, SYMLINK, Entries, is_under

# Compilers report each of these that they read.
_REPORTED = (".c", ".cc", ".cpp", ".cxx", ".m", ".mm", ".h", ".hh", ".hpp", ".hxx")


@dataclass(frozen=True)
class Hashes:
    content: str  # of all inputs
    # Of all their names, and of the content of those that no compiler reports reading. These can
    # change an object unseen: by hiding a header, as a link, or as an `.incbin` or `@flags` file.
    surroundings: str


def matcher(no_inputs: NoInputs) -> Callable[[str], bool]:
    ignored: Callable[[str], bool] | None = None
    if no_inputs.ignore:
        from pathspec import GitIgnoreSpec

        ignored = GitIgnoreSpec.from_lines(no_inputs.ignore).match_file

    def matches(path: str) -> bool:
        roots = no_inputs.java_roots if path.endswith((".java", ".kt")) else ()
        java = any(is_under(path, root) for root in roots)
        return java or is_settings_file(path, no_inputs.settings) or bool(ignored and ignored(path))

    return matches


def is_settings_file(path: str, prefix: str | None) -> bool:
    """Such a file concerns only its own variant, so it counts as no part of the source."""
    return path.endswith(".json") and path[: path.rfind("/") + 1] == prefix


def hashes_of(entries: Entries, no_inputs: NoInputs) -> Hashes:
    content, surroundings, skipped = hashlib.sha256(), hashlib.sha256(), matcher(no_inputs)
    for path, entry in entries.items():
        if not (skipped(path) or entry.startswith(GITLINK)):
            content.update(record := os.fsencode(f"{entry}{path}\0"))
            is_reported = path.endswith(_REPORTED) and not entry.startswith(SYMLINK)
            surroundings.update(record[len(entry) :] if is_reported else record)
    return Hashes(content.hexdigest(), surroundings.hexdigest())
