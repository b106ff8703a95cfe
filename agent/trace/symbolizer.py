"""Resolves frames to functions, files and lines, with llvm-symbolizer and published debug files."""

import asyncio
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from agent.errors import AgentError, ToolError
from agent.files import BAD_ZIP
from agent.process import tool
from agent.trace.backtrace import Frame
from agent.trace.catalogue import Catalogue, Match, Published
from agent.trace.debug_files import DebugFile, open_debug_file
from agent.verify.elf_notes import code_ranges

# With these set, it would ask other hosts about the library, or print another format.
_ENVIRONMENT = {"DEBUGINFOD_URLS": "", "LLVM_SYMBOLIZER_OPTS": ""}


@dataclass(frozen=True)
class Location:
    function: str | None
    place: str | None  # file:line:column


@dataclass
class Resolution:
    locations: dict[Frame, list[Location]] = field(default_factory=dict)  # inlined functions first
    sources: list[Match] = field(default_factory=list)  # whose debug files were read
    problems: list[str] = field(default_factory=list)


async def resolve(
    frames: Iterable[Frame], catalogue: Catalogue, assumed: Sequence[Published], program: Path
) -> Resolution:
    """A frame without a build id is looked for by its library's name, in `assumed` only."""
    resolution, by_library = Resolution(), dict[tuple[Match, ...], list[Frame]]()
    for frame in dict.fromkeys(frames):
        matches, problem = await asyncio.to_thread(_matches, frame, catalogue, assumed)
        if problem:
            resolution.problems.append(problem)
        elif matches:
            by_library.setdefault(tuple(matches), []).append(frame)
    for same, its_frames in by_library.items():
        if debug := await asyncio.to_thread(open_debug_file, same):
            answers = await _symbolize(program, debug, [frame.pc for frame in its_frames])
            for frame, answer in zip(its_frames, answers, strict=True):
                if answer is None:
                    resolution.problems.append(
                        f"The address {frame.pc:#x} is outside the code of {debug.name}. "
                        "The stack may be damaged, or the address not relative to the library."
                    )
                elif answer:
                    resolution.locations[frame] = answer
            resolution.sources.append(debug.match)
        else:
            lack = await asyncio.to_thread(_lack, same[0].published, its_frames[0].library)
            resolution.problems.append(lack)
    resolution.problems = list(dict.fromkeys(resolution.problems))
    return resolution


def _lack(published: Published, name: str) -> str:
    advice = "Build with -g, and leave stripping to aar-agent."
    if published.archive.suffix == ".jar" and not published.summary().commit:
        advice = "aar-agent 0.1 published none for a desktop JAR; a new version will have them."
    return f"{published.coordinates} has no debug symbols for {name}. {advice}"


def _matches(
    frame: Frame, catalogue: Catalogue, assumed: Sequence[Published]
) -> tuple[list[Match], str | None]:
    """The publications with the frame's library; or why there are none, if it may be ours."""
    name = frame.library
    if frame.build_id and (found := catalogue.with_build_id(frame.build_id)):
        return found, None
    if name not in catalogue.library_names:
        return [], None
    if frame.build_id:
        lack = f"No published {name} has the build id {frame.build_id}."
        return [], f"{lack} It was built elsewhere, or its snapshot has been pruned."
    if not assumed:
        return (
            [],
            f"The frames of {name} have no build id. Give its version with --version.",
        )
    named = [
        Match(published, library)
        for published in assumed
        for library in published.summary().libraries
        if library.name == name and frame.abi in (None, library.abi)
    ]
    libraries = [each.library for each in named if each.library]
    if len({library.abi for library in libraries}) > 1:
        return [], f"The ABI of {name} is not known. Include the tombstone's `ABI:` line."
    if len({library.build_id or library.sha256 or id(library) for library in libraries}) > 1:
        choices = (f"{m.published.coordinates.artifact}:{m.published.file_version}" for m in named)
        return [], f"Several builds have a {name}. Give --version one of: {', '.join(choices)}."
    return named, None if named else f"That version has no {name} for {frame.abi or 'any ABI'}."


async def _symbolize(
    program: Path, debug: DebugFile, pcs: Sequence[int]
) -> list[list[Location] | None]:
    """None for an address that is no code, which llvm-symbolizer names after the data before it."""
    with TemporaryDirectory(prefix="aar-agent-symbols-") as folder:
        code = await asyncio.to_thread(_extract, debug, path := Path(folder, "library.so"))
        argv: tool.Argv = [program, f"--obj={path}", "--inlines", "--demangle"]
        addresses = "".join(f"{pc:#x}\n" for pc in pcs).encode()
        done = await tool.run(argv, cwd=path.parent, env=_ENVIRONMENT, stdin=addresses)
    answers = [_locations(block) for block in done.text.split("\n\n")]
    if len(answers) != len(pcs):
        raise ToolError(
            f"{program} gave {len(answers)} answers for {len(pcs)} addresses in {debug.name}. "
            "Check that it is LLVM's own."
        )
    is_code = (any(pc in each for each in code) for pc in pcs)
    return [answer if ok else None for answer, ok in zip(answers, is_code, strict=True)]


def _extract(debug: DebugFile, path: Path) -> list[range]:
    """Returns where its code is."""
    try:
        with debug.stream, path.open("w+b") as out:
            shutil.copyfileobj(debug.stream, out)
            return code_ranges(out)
    except BAD_ZIP as error:
        raise AgentError(
            f"{debug.match.published.symbols} is damaged: {error}. Restore it from a backup."
        ) from None


def _locations(block: str) -> list[Location]:
    """Two lines for each function, with ?? for what is unknown."""
    lines = block.split("\n")
    found = (
        Location(
            None if function == "??" else function,
            None if place.startswith("??") else _in_the_source(place),
        )
        for function, place in zip(lines[::2], lines[1::2], strict=False)
    )
    return [each for each in found if each.function or each.place]


def _in_the_source(place: str) -> str:
    """Our recipes call the build folder `build` and the source `.`, and LLVM joins the two."""
    return place.removeprefix("build/./").removesuffix(":0").removesuffix(":0")
