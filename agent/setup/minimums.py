"""The oldest programs and Python packages that work. The README lists them too."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from agent.process import tool
from agent.recipes.toolchain import CMAKE_MINIMUM


@dataclass(frozen=True, order=True)
class Version:
    numbers: tuple[int, ...]

    @classmethod
    def find(cls, text: str) -> "Version | None":
        """The first one in a text such as "git version 2.39.5"."""
        match = re.search(r"\d+(\.\d+)*", text)
        return cls(tuple(map(int, match[0].split(".")))) if match else None

    def __str__(self) -> str:
        return ".".join(map(str, self.numbers))


GIT = Version((2, 31))  # credentials and time limits reach it through GIT_CONFIG_COUNT
GIT_THAT_FETCHES = Version((2, 29))  # --no-write-fetch-head
GIT_LFS_ON_WORKERS = Version((3, 2))  # ls-files --json
CMAKE = Version(CMAKE_MINIMUM)
CMAKE_THAT_REPLIES = Version((3, 14))  # the file API, which names the libraries
SYSTEMD_CREDENTIAL_FOLDER = Version((251,))


async def older(program: str | Path, minimum: Version) -> Version | None:
    """The program's version, if that is too old. One that names no version is given a try."""
    found = Version.find((await tool.run([program, "--version"], timeout=10)).text)
    return found if found and found < minimum else None


def old_packages(extras: Collection[str]) -> Iterator[str]:
    """A problem for each package that is older than pyproject.toml allows. Blocks.

    pip leaves an extra's packages as they are when aar-agent is upgraded without naming it.
    """
    with suppress(metadata.PackageNotFoundError):  # it runs from a clone, and was not installed
        for requirement in metadata.requires("aar-agent") or ():
            bound = re.match(r"([\w.-]+)[^;]*>=([\d.]+)(?:.*extra == .([\w-]+))?", requirement)
            if bound and bound[3] in (None, *extras):
                yield from _if_old(*bound.groups())


def _if_old(name: str, minimum: str, extra: str | None) -> Iterator[str]:
    with suppress(metadata.PackageNotFoundError):  # whatever needs it says that it is missing
        installed = metadata.version(name)
        found, wanted = Version.find(installed), Version.find(minimum)
        if found and wanted and found < wanted:
            needer = f"the {extra} extra" if extra else "aar-agent"
            yield (
                f"{name} is {installed}, and {needer} needs {minimum} or later. "
                f"Run: pip install '{name}>={minimum}'"
            )
