"""Tells when configuring a build folder again would change nothing. All of it blocks.

CMake's cache is dropped when a commit changes a CMake file, or adds or removes any file. While it
lasts, the sources have only been edited, which plain CMake files have no way to notice.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from agent import files
from agent.recipes import cmake_reply
from agent.recipes.base import Job

_MARK = "aar-agent-settled"
_COMMAND = re.compile(r"(?m)^[ \t]*(\w+)[ \t]*\(")
_DEFINITION = re.compile(r"(?m)^[ \t]*(?:function|macro)[ \t]*\(\s*(\w+)")
# These run no program, write no file, and read none or keep what they found in the cache.
_PLAIN = re.compile(
    r"(add|target|set|get|find|check|enable|link|include)_\w+|end\w*|cmake_(minimum_required|path"
    r"|policy|parse_arguments|dependent_option)|if|else|elseif|and|or|not|foreach|while|function"
    r"|macro|return|break|continue|project|option|set|unset|list|math|string|file|message|include"
    r"|install|mark_as_advanced|source_group|aux_source_directory"
)
_NOT_PLAIN = re.compile(r"\bfile\s*\((?!\s*glob)|\b(timestamp|random|uuid|is_newer_than)\b|env\{")
# Most of CMake's own modules for `find_package` read a version from a header each time.
_READS_HEADERS = re.compile(r"Find(?!Threads$|Package)\w+")


def is_settled(job: Job, top: Path, command: Sequence[object]) -> bool:
    mark = job.build_dir / _MARK
    is_known = mark.is_file() and mark.read_text() == _key(job, command)
    return is_known and cmake_reply.is_configured(top, job.build_dir)


def note(job: Job, top: Path, command: Sequence[object]) -> None:
    """After `command` has configured the folder."""
    files.remove(mark := job.build_dir / _MARK)
    known = (Path(__file__).parent, *filter(None, [job.tools.ndk]))
    paths = cmake_reply.files_read(top, job.build_dir)
    paths = [path for path in paths if not any(map(path.is_relative_to, known))]
    is_followed = not job.request.in_place and cmake_reply.ninja_of(job.build_dir)
    if not is_followed or any(map(_READS_HEADERS.match, cmake_reply.modules_read(job.build_dir))):
        return
    if all(path.is_file() and job.run.sees(path) for path in paths):
        texts = (path.read_text("utf-8-sig", "replace") for path in paths)
        if is_plain("\n".join(texts)):
            files.write_atomically(mark, _key(job, command).encode())


def is_plain(text: str) -> bool:
    text = text.lower()
    commands = set(_COMMAND.findall(text)) - set(_DEFINITION.findall(text))
    return all(map(_PLAIN.fullmatch, commands)) and not _NOT_PLAIN.search(text)


def _key(job: Job, command: Sequence[object]) -> str:
    return files.digest(command, sorted(job.request.jni_headers or ()))
