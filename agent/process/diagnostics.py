"""Which lines of a tool's output report an error, and how to quote them.

This is the only place that knows. The retry policy, a run's error and the log viewer all go by it.
"""

import re
from collections.abc import Sequence
from enum import IntEnum

INDENT = "    "  # in a message, a line that starts so is quoted from a tool
OURS = "aar-agent: "
ESCAPE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
_WIDTH = 400
_QUOTED_ERRORS, _QUOTED_LINES = 10, 7


class Kind(IntEnum):
    """How much a line says about the cause, the most telling first."""

    COMPILER = 0  # it names a place in a source
    CAUSE = 1  # it does not link, or memory, the disk or a download has failed it
    ERROR = 2
    SUMMARY = 3  # a driver says that something it ran has failed


# What may stand before the word "error": not another severity, a string or a command's options.
_LEAD = r'^(?! *+\d*+ *\| |\$ |aar-agent: )(?:(?!warning: |note: | -[-\w]|").)*?'
COMPILER = (
    _LEAD + r"(\.\w+|[a-z>]:\d+):\d+(:\d+)?: (fatal )?error\b|^error\[E\d+\]|^e: .*\.kts?\b"
    r"|^/[^:='\"]*\.\w+:\d+:\d+: (fatal )?error\b"  # whatever the folders are called
)
LINKER = _LEAD + r"(undefined reference to|multiple definition of|cannot find -l)"
CAUSE = (
    _LEAD + r"(: (No space left on device|Disk quota exceeded|Cannot allocate memory|out of memory)"
    r"|: \d+ computed checksums? did NOT match|\b(ld|lld): error: )"
)
ERROR = (
    _LEAD + r"(^ *(\w+ )?|[:\]] )(?i:error|fatal)(: +(?!not a git repo|No names found)\S|:$)"
    r"|^(Exception in thread .*? |Caused by: )?[\w.$]+(Error|Exception): |^curl: \(\d+\)"
    r"|^ *CMake Error|^\S*( \S+)?: \*\*\* .*Stop\.$|^e: |" + _LEAD + r"\[ERROR\] +\S"
)
SUMMARY = (
    r"^FAILED: |^\* What went wrong:|^\S+: \*\*\* |^subprocess\.CalledProcessError: "
    r"|^error: (could not compile|aborting due to)"
    r"|^\S+: error: (linker command failed with exit|ld returned)"
)
# Every line above but `[ERROR]` has a colon, with one of these around it. Looking only at colons
# is what makes it affordable to read all that a build prints.
CUE = re.compile(
    rb":(?![\d:/])(?:(?<=[rRlLDgn\]m)et]:)"
    rb"(?:(?<=rror:)|(?<=RROR:)|(?<=atal:)|(?<=ATAL:)|(?<=FAILED:)|(?<=wrong:)|(?<=ption:)"
    rb"|(?<=curl:)|(?<=\d\]:)|(?<=\dm:)|(?<=\):)|(?<=\be:)|(?<=\.txt:))"
    rb"| (?:undefined ref|multiple def|cannot find -l|\*\*\* |No space left|Disk quota"
    rb"|Cannot allocate|out of memory|\d+ computed))"
)

_KINDS = (
    (Kind.SUMMARY, re.compile(r"(?!.*Stop\.$)(?:" + SUMMARY + ")")),
    (Kind.COMPILER, re.compile(COMPILER)),
    (Kind.CAUSE, re.compile(f"{LINKER}|{CAUSE}")),
    (Kind.ERROR, re.compile(ERROR)),
)
_UNSEEN = re.compile(rf"{ESCAPE}|[\x00-\x08\x0a-\x1f\x7f-\x9f]")
_WARNING = re.compile(
    r'(?:(?!error[:\[]|").)*?(?:(?:^| )warning(?:\[\w+\])?|:\d+: (?:note|remark)): '
)
_GUTTER = re.compile(r" *+\d*+ *\|( |$)")
_CARET = re.compile(r"[ ~]*\^[ ~^]*$")
_DETAIL = re.compile(r" |>>> |\d+ +\|")


def clean(line: str) -> str:
    """As a terminal would show it. A tab counts as one column, as it does for javac's caret."""
    return _UNSEEN.sub("", line.replace("\t", " ")).rstrip()


def kind_of(line: str) -> Kind | None:
    """For a clean line."""
    return next((kind for kind, pattern in _KINDS if pattern.match(line)), None)


def is_aside(lines: Sequence[str], index: int) -> bool:
    """Whether that is a warning or a line of source, whose words say nothing about a failure."""
    line = lines[index]
    return bool(_WARNING.match(line) or _GUTTER.match(line) or _is_source(lines, index))


def is_caret(line: str) -> bool:
    """javac, kotlinc and older clang mark a line as source only by such a line below it."""
    return bool(_CARET.match(line))


def errors_in(lines: Sequence[str], start: int = 0) -> list[int]:
    """The indices of the lines that report an error of their own."""
    found = (i for i in range(start, len(lines)) if kind_of(lines[i]) not in (None, Kind.SUMMARY))
    return [index for index in found if not _is_source(lines, index)]


def quote_errors(lines: Sequence[str], errors: Sequence[int]) -> list[str]:
    """The first errors, each with its source line and details. Later ones mostly follow on."""
    quoted, starts = [], set(errors)
    for first in errors[:_QUOTED_ERRORS]:
        quoted.append(lines[first])
        for index in range(first + 1, min(first + _QUOTED_LINES, len(lines))):
            if index in starts or not (_DETAIL.match(lines[index]) or _is_source(lines, index)):
                break
            quoted.append(lines[index])
    if (more := len(errors) - _QUOTED_ERRORS) > 0:
        quoted.append(f"... and {more} more error{'s' * (more > 1)} in the log")
    return quoted


def message(opening: str, quoted: Sequence[str], advice: str = "", telling: int = 0) -> str:
    """The first line tells the cause by itself, since lists of runs show no more than that."""
    lines = [line if len(line) <= _WIDTH else f"{line[: _WIDTH - 1]}…" for line in quoted]
    head = lines[telling : telling + 2] or ["it printed nothing"]
    if not (head[0].endswith(":") or head[-1].lstrip().startswith("--> ")):
        del head[1:]
    rest = lines if telling else lines[len(head) :]
    first = f"{opening}: {' '.join(line.strip() for line in head)}"
    return "\n".join([first, *(INDENT + line for line in rest if line), *filter(None, [advice])])


def compiler_message(tool: str, output: str, advice: str = "") -> str:
    """For a tool whose every failure is a mistake in its sources."""
    lines = [line.removeprefix("./") for line in map(clean, output.split("\n")) if line]
    errors = errors_in(lines)
    opening = f"{tool} failed with {len(errors)} errors" if errors[1:] else f"{tool} failed"
    return message(opening, quote_errors(lines, errors) or lines[:10], advice)


def _is_source(lines: Sequence[str], index: int) -> bool:
    return index + 1 < len(lines) and is_caret(lines[index + 1])
