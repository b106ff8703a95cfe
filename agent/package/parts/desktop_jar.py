"""The desktop JAR: the same classes, with each target's libraries as resources."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from agent.config.fields import LocalPath, Some
from agent.config.project import JavaName
from agent.errors import PackageError
from agent.model import DESKTOP_TARGETS, host_target
from agent.package.archive import Content, below
from agent.package.compress import deflated
from agent.package.linkage import Linkage, load_names, read_linkage
from agent.package.parts.base import Assembly, Contents, Part, Stage
from agent.package.parts.java import Java
from agent.package.parts.platform import Platform
from agent.package.smoke import smoke_test
from agent.threads import in_thread

_NOT_MERGED = re.compile(
    # What describes the jar that it came from, and would be false of the merged one.
    r"META-INF/(MANIFEST\.MF|INDEX\.LIST|[^/]+\.(SF|RSA|DSA|EC))|(.*/)?module-info\.class"
    # Folders, and names that would leave the folder that someone unpacks the JAR into.
    r"|.*/|/.*|(.*/)?\.\./.*",
    re.IGNORECASE,
)
_CONCATENATED = re.compile(r"META-INF/(services/.+|(LICENSE|NOTICE)[^/]*)")


def _known_target(name: str) -> str:
    if name not in DESKTOP_TARGETS:
        raise ValueError(f"{name!r} is no desktop target; choose from {', '.join(DESKTOP_TARGETS)}")
    return name


def _needs_a_jar(value: str | None, info: ValidationInfo) -> str | None:
    if value and info.data.get("desktop") == ():
        raise ValueError('runs on the desktop JAR; add desktop = ["linux-x64"]')
    return value


DesktopTarget = Annotated[str, AfterValidator(_known_target)]


class DesktopPlatform(Platform):
    """Shared sources may mention Android's classes, but `java.*` is the JDK's."""

    on_android = False


class DesktopJava(Java):
    on_android = False


class DesktopJar(Part):
    stage = Stage.LIBRARIES

    desktop: Some[DesktopTarget] = ()
    """Targets, such as `linux-x64`, to publish as `<artifact id>-desktop` too."""
    desktop_toolchains: dict[DesktopTarget, LocalPath] = Field(default={})
    """CMake toolchain files by desktop target. Default: the host's compiler, or zig."""
    smoke_class: Annotated[JavaName | None, AfterValidator(_needs_a_jar)] = None
    """A class whose `main` must succeed on the host's desktop JAR before publication."""

    async def make(self, assembly: Assembly, earlier: Contents) -> Contents:
        """The jars are merged, since a JVM does not look into a JAR within a JAR."""
        namespace, cache = assembly.identity.namespace, assembly.cache
        entries = {name: c for name, c in earlier.entries.items() if c not in earlier.jars}
        entries = await in_thread(_merge, earlier.jars, assembly.out) | entries
        for result in assembly.libraries:
            libraries = await deflated(result.libraries, cache)
            entries |= below(_native_folder(namespace, result.abi), libraries)
            if _has_loader(earlier):
                linkage = await in_thread(read_linkage, result, cache)
                entries[f"META-INF/native-libraries/{namespace}/{result.abi}.tsv"] = _index(linkage)
        entries["META-INF/MANIFEST.MF"] = _manifest(namespace, self.smoke_class, entries.keys())
        return replace(earlier, entries=entries)

    async def test(self, assembly: Assembly, contents: Contents) -> None:
        namespace = assembly.identity.namespace
        for host in (result for result in assembly.libraries if result.abi == host_target()):
            assert contents.archive
            loader = f"{namespace}.NativeLoader" if _has_loader(contents) else None
            resources = _native_folder(namespace, host.abi)
            jars = (contents.archive, *(contents.java.libraries if contents.java else ()))
            await smoke_test(assembly, jars, host, resources, loader, self.smoke_class)


def _has_loader(contents: Contents) -> bool:
    return bool(contents.java and contents.java.has_loader)


def _native_folder(namespace: str, target: str) -> str:
    return f"{namespace.replace('.', '/')}/native/{target}"


def _index(linkage: Linkage) -> bytes:
    """A line for each library: its name, its file, then the names to load before it."""
    names = load_names(linkage.bundled)
    rows = (
        [names[file], file, *(names[each] for each in linkage.load_order(file)[:-1])]
        for file in linkage.bundled
    )
    return "".join("\t".join(row) + "\n" for row in rows).encode()


def _merge(jars: Sequence[Path], scratch: Path) -> dict[str, Content]:
    """Unpack jars under numbers for names. As on a class path, the first of a name wins."""
    merged: dict[str, Path] = {}
    for jar in jars:
        try:
            with zipfile.ZipFile(jar) as archive:
                for name in archive.namelist():
                    if _NOT_MERGED.fullmatch(name):
                        continue
                    if name in merged and not _CONCATENATED.fullmatch(name):
                        continue
                    path = merged.setdefault(name, scratch / str(len(merged)))
                    with archive.open(name) as source, path.open("ab") as out:
                        out.write(b"\n" if out.tell() else b"")
                        shutil.copyfileobj(source, out)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise PackageError(f"{jar.name} cannot be read: {error}. Replace it.") from None
    return dict(merged)


def _manifest(namespace: str, main: str | None, entries: Iterable[str]) -> bytes:
    fields = {"Manifest-Version": "1.0", "Automatic-Module-Name": namespace}
    if any(name.startswith("META-INF/versions/") for name in entries):
        fields["Multi-Release"] = "true"
    if main:
        if f"{main.replace('.', '/')}.class" not in entries:
            raise PackageError(
                f"`smoke_class` names {main}, which is not among the desktop classes. "
                "Give the full name of a class under the Java roots."
            )
        fields |= {"Main-Class": main, "Enable-Native-Access": "ALL-UNNAMED"}
    lines = (f"{key}: {value}".encode() for key, value in fields.items())
    # A manifest's lines hold 72 bytes, and go on after a space.
    folded = (b"\r\n ".join(re.findall(rb".{1,70}", line)) for line in lines)
    return b"\r\n".join([*folded, b"", b""])
