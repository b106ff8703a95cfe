"""The desktop JAR: the same classes, with each target's libraries as resources."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from agent.errors import PackageError
from agent.model import AbiResult
from agent.package.archive import Content, below, write_zip
from agent.package.blueprint import Blueprint
from agent.package.classes import Classes
from agent.package.compress import deflated
from agent.package.linkage import Linkage, read_linkage
from agent.store.cache import Cache
from agent.threads import in_thread

_NOT_MERGED = re.compile(
    # What describes the jar that it came from, and would be false of the merged one.
    r"META-INF/(MANIFEST\.MF|INDEX\.LIST|[^/]+\.(SF|RSA|DSA|EC))|(.*/)?module-info\.class"
    # Folders, and names that would leave the folder that someone unpacks the JAR into.
    r"|.*/|/.*|(.*/)?\.\./.*",
    re.IGNORECASE,
)
_CONCATENATED = re.compile(r"META-INF/(services/.+|(LICENSE|NOTICE)[^/]*)")


async def write_desktop_jar(
    blueprint: Blueprint, classes: Classes, results: Sequence[AbiResult], cache: Cache, out: Path
) -> None:
    libraries = {result.abi: await deflated(result.libraries, cache) for result in results}

    def write() -> None:
        with cache.scratch() as scratch:
            entries = _merge([classes.jar, *blueprint.prebuilt_jars().values()], scratch)
            entries |= below("assets", blueprint.folder("assets", blueprint.assets))
            for result in results:
                entries |= below(native_folder(blueprint, result.abi), libraries[result.abi])
                if blueprint.loader:
                    index = f"META-INF/native-libraries/{blueprint.namespace}/{result.abi}.tsv"
                    entries[index] = _index(read_linkage(result, cache))
            entries["META-INF/MANIFEST.MF"] = _manifest(blueprint, entries.keys())
            write_zip(out, entries)

    await in_thread(write)


def native_folder(blueprint: Blueprint, target: str) -> str:
    return f"{blueprint.namespace_path}/native/{target}"


def load_names(files: Iterable[str]) -> dict[str, str]:
    """What `NativeLoader.load` calls each file: `core` for libcore.so.1 or core.dll."""
    names: dict[str, str] = {}
    for file in sorted(files, key=lambda file: (len(file), file)):
        match = re.fullmatch(r"(?:lib)?(.+?)(\.so(\.\d+)*|(\.\d+)*\.dylib|\.dll)", file, re.I)
        names[file] = match[1] if match and match[1] not in names.values() else file
    return names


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


def _manifest(blueprint: Blueprint, entries: Iterable[str]) -> bytes:
    fields = {"Manifest-Version": "1.0", "Automatic-Module-Name": blueprint.namespace}
    if any(name.startswith("META-INF/versions/") for name in entries):
        fields["Multi-Release"] = "true"
    if main := blueprint.smoke_class:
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
