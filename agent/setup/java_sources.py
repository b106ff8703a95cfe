"""What a tree's Java and Kotlin files say about it. Blocks."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from agent.gradle.files import Files
from agent.setup.guess import first, is_own, parent
from agent.source.tree import is_under

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_NATIVE = re.compile(r"\bnative\s[^;(){}=]+\(|\bexternal\s+(\w+\s+)*fun\b")
_NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp")


@dataclass(frozen=True)
class SourceFile:
    path: str
    root: str
    package: str
    text: str

    @property
    def is_native(self) -> bool:
        return bool(_NATIVE.search(self.text))

    @property
    def jni_header(self) -> str:
        return f"{self.package}.{PurePosixPath(self.path).stem}".strip(".").replace(".", "_") + ".h"


def sources_in(files: Files, folders: Iterable[str]) -> list[SourceFile]:
    found = []
    for path in (path for folder in folders for path in files.under(folder)):
        if path.endswith((".java", ".kt")) and not path.endswith("module-info.java"):
            text = _COMMENT.sub("", files.text(path) or "")
            package = first(r"\bpackage\s+([\w.]+)", text) or ""
            root = f"/{posixpath.dirname(path)}".removesuffix(f"/{package.replace('.', '/')}")
            found.append(SourceFile(path, root.strip("/") or ".", package, text))
    return found


def own_sources(files: Files, apps: list[str]) -> list[SourceFile]:
    # Only the root is judged: com/example is a package, and no folder of examples.
    found = [each for each in sources_in(files, ["."]) if is_own(each.root)]
    found = [each for each in found if not any(is_under(each.path, app) for app in apps)]
    # Build types and flavours define the same classes over again.
    mains = {each.root.rpartition("src/main/")[0] for each in found if "src/main/" in each.root}
    rivals = tuple(f"{prefix}src/" for prefix in mains)
    return [each for each in found if "src/main/" in each.root or not each.root.startswith(rivals)]


def main_package(sources: list[SourceFile]) -> str | None:
    """By the classes with native methods, where there are any."""
    chosen = [each for each in sources if each.is_native] or sources
    packages = Counter(each.package for each in chosen if each.package)
    shared = posixpath.commonpath([p.replace(".", "/").strip("/") for p in packages] or [""])
    found = (
        shared.replace("/", ".")
        if "/" in shared
        else max(packages, key=packages.__getitem__, default="")
    )
    return found if re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+", found, re.ASCII) else None


def needs_jni_headers(files: Files, sources: list[SourceFile], folder: str = ".") -> bool:
    """Whether native code includes a header that `javac -h` writes, and the tree lacks."""
    headers = {each.jni_header for each in sources if each.is_native}
    absent = headers - {posixpath.basename(path) for path in files.paths}
    paths = (p for p in files.under(folder) if p.endswith(_NATIVE_SUFFIXES) and is_own(parent(p)))
    texts = (files.text(path) or "" for path in paths)
    included = (h for text in texts for h in re.findall(r'#\s*include\s*["<]([\w.]+)', text))
    return bool(absent) and not absent.isdisjoint(included)
