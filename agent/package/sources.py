"""Gathers all that javac and javadoc read, and names it by its content."""

import os
import re
import zipfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from agent import files
from agent.errors import PackageError
from agent.package.blueprint import Blueprint
from agent.package.jdk import Jdk, find_jdk

TEMPLATES = Path(__file__).parent / "java"
GET_ANDROID_JAR = (
    "Set `android_jar`, or point ANDROID_HOME at an SDK that has a platform "
    "(sdkmanager 'platforms;android-34')."
)
# The packages that android.jar has and a JDK lacks.
ANDROID_PACKAGES = r"\b(?:android|dalvik|javax\.microedition|org\.(?:json|xmlpull|apache\.http))\b"
_USES_ANDROID = re.compile(rf"{ANDROID_PACKAGES}\.".encode())


@dataclass(frozen=True)
class Sources:
    tree: Path
    release: int
    written: dict[str, Path]  # the project's files, by path below their root
    generated: dict[str, bytes]
    visible: dict[str, bytes]  # may be referred to, but get no class file
    class_path: tuple[Path, ...]
    jdk: Jdk | None  # None: there is nothing to compile
    warnings: tuple[str, ...]
    key: str

    def stage(self, scratch: Path) -> list[str | Path]:
        """Write the generated files. Returns what javac and javadoc both take, run in `tree`."""
        for folder, texts in (("generated", self.generated), ("visible", self.visible)):
            (scratch / folder).mkdir()
            for name, text in texts.items():
                files.write_atomically(scratch / folder / name, text)
        # An empty class path would mean $CLASSPATH, or the current folder.
        class_path = os.pathsep.join(map(str, self.class_path or [scratch / "visible"]))
        return [
            *("--release", str(self.release), "-encoding", "UTF-8"),
            *("-classpath", class_path, "-sourcepath", scratch / "visible"),
            *(f"./{path.relative_to(self.tree)}" for path in self.written.values()),
            *(scratch / "generated" / name for name in self.generated),
        ]


def gather(blueprint: Blueprint, *, desktop: bool) -> Sources:
    """Blocks."""
    written = _written(blueprint, desktop)
    android_jar = blueprint.find_android_jar()
    generated: dict[str, bytes] = {}
    visible: dict[str, bytes] = {}
    warnings = []
    if blueprint.loader:
        generated |= _generate(blueprint, "NativeLoader", written)
        if android_jar:
            # Shared sources may mention it in methods that a desktop never calls.
            handles = visible if desktop else generated
            handles |= _generate(blueprint, "NativeHandles", written)
        elif not desktop:
            warnings.append(f"NativeHandles is left out: it needs android.jar. {GET_ANDROID_JAR}")

    jars = list(blueprint.prebuilt_jars().values())
    for jar in jars:
        jar_entries(jar)  # javac's own complaint about a broken jar does not say what to do
    hashes = [files.file_digest(jar) for jar in jars]
    texts = (path.read_bytes() for path in written.values())
    if android_jar and (blueprint.loader or any(map(_USES_ANDROID.search, texts))):
        jars.append(android_jar)
        status = android_jar.stat()
        hashes.append(_remembered_digest(android_jar, status.st_size, status.st_ctime_ns))

    jdk = find_jdk() if written or generated else None
    tree = blueprint.tree.absolute()
    key = files.digest(
        [(name, path.relative_to(tree), files.file_digest(path)) for name, path in written.items()],
        generated,
        visible,
        hashes,
        blueprint.java_release,
        jdk and jdk.identity,
    )
    release = blueprint.java_release
    return Sources(
        tree, release, written, generated, visible, tuple(jars), jdk, tuple(warnings), key
    )


def jar_entries(jar: Path) -> list[str]:
    try:
        with zipfile.ZipFile(jar) as archive:
            return archive.namelist()
    except zipfile.BadZipFile:
        raise PackageError(
            f"{jar.name} is not a jar. If it is stored in Git LFS, install git-lfs; "
            "otherwise commit the real file."
        ) from None


def _written(blueprint: Blueprint, desktop: bool) -> dict[str, Path]:
    roots = blueprint.java
    if desktop and blueprint.desktop_java is not None:
        roots = blueprint.desktop_java
    written: dict[str, Path] = {}
    seen: set[Path] = set()
    for root in roots:
        for name, path in blueprint.folder("java", root, ".java").items():
            # Android has no modules, and one descriptor would put javac into module mode.
            if path.name == "module-info.java" or path in seen:
                continue
            seen.add(path)
            if written.setdefault(name, path) != path:
                raise PackageError(
                    f"{name} is in two of the Java roots ({', '.join(roots)}). Keep one of them."
                )
    return written


def _generate(blueprint: Blueprint, name: str, written: dict[str, Path]) -> dict[str, bytes]:
    path = f"{blueprint.namespace_path}/{name}.java"
    if path in written:
        raise PackageError(
            f"The source has its own {path}, which `loader = true` would generate. "
            "Remove the file, or set `loader = false`."
        )
    template = (TEMPLATES / f"{name}.java").read_text(encoding="utf-8")
    return {path: template.replace("__NAMESPACE__", blueprint.namespace).encode()}


@lru_cache(maxsize=16)
def _remembered_digest(path: Path, size: int, changed_at: int) -> str:
    """android.jar is tens of megabytes, and stays the same from run to run."""
    return files.file_digest(path)
