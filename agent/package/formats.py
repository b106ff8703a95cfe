"""The kinds of publication that a project can ask for: the AAR, and the desktop JAR."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from agent.config.project import Project
from agent.package.parts import AAR_PARTS
from agent.package.parts.assets import Assets
from agent.package.parts.base import Part
from agent.package.parts.build_config import BuildConfig
from agent.package.parts.dependencies import Dependencies
from agent.package.parts.desktop_jar import DesktopJar, DesktopJava, DesktopPlatform
from agent.package.parts.generate import Generate
from agent.package.parts.jars import Jars
from agent.package.parts.java import Javadoc
from agent.package.parts.libraries import DebugSymbols

PARTS: list[type[Part]] = [resolve_name(f"agent.package.parts.{name}") for name in AAR_PARTS]
PARTS_WITH_KEYS: list[type[Part]] = [*PARTS, DesktopJar]
_DESKTOP: list[type[Part]] = [
    *(Dependencies, DesktopPlatform, Jars, BuildConfig, Generate),
    *(DesktopJava, Javadoc, Assets, DebugSymbols, DesktopJar),
]


@dataclass(frozen=True)
class Format:
    suffix: str  # of the artifact id
    extension: str
    targets: Mapping[str, Path | None]  # what is built natively, each with its toolchain file
    parts: tuple[Part, ...]


def formats_of(project: Project, abis: Sequence[str]) -> Iterator[Format]:
    """The AAR comes first."""
    yield Format("", "aar", dict.fromkeys(abis), tuple(part.of(project) for part in PARTS))
    if (jar := DesktopJar.of(project)).desktop:
        targets = {target: jar.desktop_toolchains.get(target) for target in jar.desktop}
        yield Format("-desktop", "jar", targets, tuple(part.of(project) for part in _DESKTOP))
