"""Tells when configuring a build folder again would change nothing. All of it blocks.

CMake's cache is dropped when a commit changes a CMake file, or adds or removes any file. While it
lasts, the sources have only been edited, which plain CMake files have no way to notice.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from agent import __version__, files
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
_NOT_PLAIN = re.compile(
    r"(?m)^[ \t]*(file\s*\((?!\s*glob)\s*\S*|string\s*\(\s*(timestamp|random|uuid|[^\w\s]))"
    r"|is_newer_than|env\{\w*"
)
# Most of CMake's own modules for `find_package` read a version from a header each time.
_READS_HEADERS = re.compile(r"Find(?!Threads$|Package)\w+")


def is_settled(job: Job, top: Path, command: Sequence[object]) -> bool:
    mark = job.build_dir / _MARK
    is_known = mark.is_file() and mark.read_text() == _key(job, command)
    return is_known and cmake_reply.is_configured(top, job.build_dir)


def note(job: Job, top: Path, command: Sequence[object]) -> None:
    """After `command` has configured the folder."""
    files.remove(mark := job.build_dir / _MARK)
    if job.request.in_place or not cmake_reply.ninja_of(job.build_dir):
        return
    known = (Path(__file__).parent, *filter(None, [job.tools.ndk]))
    paths = cmake_reply.files_read(top, job.build_dir)
    paths = [path for path in paths if not any(map(path.is_relative_to, known))]
    if not all(path.is_file() and job.run.sees(path) for path in paths):
        return
    text = "\n".join(files.decode(path.read_bytes(), "replace") for path in paths)
    finders = filter(_READS_HEADERS.match, cmake_reply.modules_read(job.build_dir))
    if obstacle := min([*finders, *not_plain_in(text)], default=None):
        job.run.log.note(
            f"aar-agent: every build configures, since the CMake files use `{obstacle}`"
        )
    else:
        files.write_atomically(mark, _key(job, command).encode())


def not_plain_in(text: str) -> list[str]:
    text = text.lower()
    commands = set(_COMMAND.findall(text)) - set(_DEFINITION.findall(text))
    unknown = [command for command in commands if not _PLAIN.fullmatch(command)]
    return unknown + [" ".join(found[0].split()) for found in _NOT_PLAIN.finditer(text)]


def _key(job: Job, command: Sequence[object]) -> str:
    return files.digest(__version__, command, sorted(job.request.jni_headers or ()))
