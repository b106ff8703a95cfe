"""Finds the native frames in a tombstone, in logcat, or in a report that quotes either.

Android's unwinder (libunwindstack, `Unwinder::FormatFrame`) writes

    #00 pc 000000000004a1c8  /data/app/…/base.apk!libx.so (offset 0x8000) (f(int)+8) (BuildId: 5c…)

with each bracket optional. The number is already relative to the library, whatever the offset,
and in a caller's frame it has already been moved back into the call. The Play Console puts `0x`
before it. Sanitizers write `#0 0x7b5e  (/data/…/libx.so+0x4a1c8) (BuildId: 5c…)`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from agent.model import ABIS

_UNWINDER = re.compile(r"#\d+\s+pc\s+(?:0x)?(?P<pc>[0-9a-f]{1,16})\s+(?P<path>[^\s(]\S*)", re.I)
_SANITIZER = re.compile(
    r"#\d+\s+0x[0-9a-f]+\s[^#]*?\((?P<path>[^\s()]+)\+0x(?P<pc>[0-9a-f]{1,16})\)", re.I
)
_BUILD_ID = re.compile(r"\(BuildId:\s*([0-9a-f]+)\)", re.I)
_START = re.compile(r"#\d+\s+(?:pc\s|0x)", re.I)
_ESCAPED_BREAK = re.compile(r"(?:\\r)?\\n")
# An empty line, or one about another file, such as a line of the memory map.
_NO_CONTINUATION = re.compile(r"^\s*$|(^|\s)\\?/|\.(so|apk)\b")
_MOST_WRAPS = 8
_ABI_LINE = re.compile(r"\bABI:\s+\W(\w+)\W")
# As Android names an instruction set, in a tombstone's head and in an app's folders.
_ABI_OF = dict(zip(("arm", "arm64", "x86", "x86_64"), ABIS, strict=True))
_ABI_IN_PATH = re.compile(
    r"/lib/(arm|arm64|x86|x86_64)/|split_config\.(arm|arm64|x86_64|x86)(?:eabi)?[._]"
)
_LONGEST_LINE = 20_000  # templates make long symbols, but nothing makes a frame this long


@dataclass(frozen=True)
class Frame:
    pc: int
    library: str  # a file name; the APK's, where Android has not named the library inside it
    build_id: str | None = None
    abi: str | None = None


def lines_of(text: str) -> list[str]:
    """With at most one frame each, even where a report has a whole backtrace in one JSON string."""
    lines: list[str] = []
    for line in text.removesuffix("\n").split("\n"):
        for part in _ESCAPED_BREAK.split(line) if _START.search(line) else [line]:
            cuts = [found.start() for found in _START.finditer(part)][1:]
            lines += (part[start:end] for start, end in pairwise([0, *cuts, len(part)]))
    return lines


def frames_in(lines: Sequence[str]) -> Iterator[Frame | None]:
    """One for each of `lines_of`, or None where the line is no frame."""
    abi = None
    for after, whole in enumerate(lines, 1):
        start = head.start() if (head := _START.search(whole)) else 0
        line = whole[start : start + _LONGEST_LINE]
        if not (found := _UNWINDER.search(line) or _SANITIZER.search(line)):
            if stated := _ABI_LINE.search(line):
                abi = _ABI_OF.get(stated[1])
            yield None
            continue
        path = found["path"].replace("\\/", "/")
        in_path = _ABI_IN_PATH.search(path)
        yield Frame(
            pc=int(found["pc"], 16),
            library=re.split(r"[/!]", path)[-1].rstrip('",'),
            build_id=_build_id(line[found.end() :], lines[after : after + _MOST_WRAPS]),
            abi=_ABI_OF[in_path[1] or in_path[2]] if in_path else abi,
        )


def _build_id(rest: str, following: Sequence[str]) -> str | None:
    """A mail or a terminal may have wrapped the rest of the frame's line, at any place."""
    wrapped = takewhile(lambda n: not (_START.search(n) or _NO_CONTINUATION.search(n)), following)
    found = _BUILD_ID.search("".join(part.strip() for part in (rest, *wrapped)))
    return found[1].lower() if found else None
