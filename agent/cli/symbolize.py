"""`aar-agent symbolize`."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import click

from agent import files
from agent.cli.options import config_option, state_dir_option
from agent.cli.report import plain
from agent.cli.trace import commit_of
from agent.config.load import load_state_dir
from agent.errors import AgentError, ConfigError, ToolError, UsageError
from agent.recipes.toolchain import find_llvm, find_ndk
from agent.store.folder import StateFolder
from agent.trace.backtrace import frames_in, lines_of
from agent.trace.catalogue import Catalogue
from agent.trace.origins import origin_of
from agent.trace.symbolizer import Location, resolve

_PROGRAM = "llvm-symbolizer"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # as `logcat -v color` writes it


@click.command()
@config_option
@state_dir_option
@click.option(
    "--version",
    metavar="[ARTIFACT:]VERSION",
    help="The version that crashed, for frames without a build id.",
)
@click.argument("file", type=click.File("rb"), default="-")
def symbolize(
    config_path: Path, state_dir: Path | None, version: str | None, file: BinaryIO
) -> None:
    """Add functions, files and lines to a tombstone or a logcat backtrace in FILE, or on stdin."""
    state = StateFolder(state_dir or load_state_dir(config_path))
    catalogue = Catalogue(state.maven)
    assumed = catalogue.with_version(version) if version else []
    if version and not assumed:
        catalogue.require_whole()
        versions = dict.fromkeys(each.coordinates.version for each in catalogue.publications)
        known = ", ".join(list(versions)[-20:])
        raise UsageError(f"{state.maven} has no version {version!r}. It has: {known or 'none'}.")
    lines = lines_of(_COLOUR.sub("", files.decode(file.read(), "replace")))
    if not any(frames := list(frames_in(lines))):
        raise UsageError(
            "The input has no native frame, such as `#00 pc 0004a1c8  libx.so (BuildId: ...)`. "
            "Give the text of a tombstone, or the output of `adb logcat -d -b crash`."
        )
    found = asyncio.run(resolve(filter(None, frames), catalogue, assumed, _program(config_path)))
    for line, frame in zip(lines, frames, strict=True):
        click.echo(plain(line.expandtabs()))
        for text in _described(found.locations.get(frame, ()) if frame else ()):
            click.echo(" " * (min(line.expandtabs().find("#"), 80) + 4) + plain(text))
    for origin in dict.fromkeys(origin_of(state, match) for match in found.sources):
        click.echo("\n" + plain(f"{origin.library} is from {origin.coordinates}"))
        click.echo(plain(f"commit {commit_of(origin)}"))
    if not found.locations:
        catalogue.require_whole()
    for problem in found.problems:
        click.echo(plain(problem), err=True)
    if not found.locations:
        advice = " Check that this configuration published the library that crashed."
        raise AgentError(
            f"No frame lies in a function of a library with debug symbols in {state.maven}."
            + ("" if found.problems else advice)
        )


def _described(locations: Sequence[Location]) -> Iterator[str]:
    for index, each in enumerate(locations):
        place = f" at {each.place}" if each.place else ""
        yield f"{'inlined into ' if index else ''}{each.function or '??'}{place}"


def _program(config_path: Path) -> Path:
    """An NDK's comes first, since an older LLVM may not read what its compiler writes."""
    from agent.plan.configuration import load_config

    ndk = find_ndk(None, None)
    with suppress(ConfigError):  # it may name secrets that only the daemon has
        ndks = (find_ndk(each.ndk, each.sdk) for each in load_config(config_path).projects)
        ndk = next(filter(None, ndks), ndk)
    if not (program := find_llvm(_PROGRAM, ndk)):
        raise ToolError(
            f"{_PROGRAM} is neither in an NDK nor on PATH. "
            "Set ANDROID_NDK_HOME, or install LLVM (Debian: llvm)."
        )
    return program
