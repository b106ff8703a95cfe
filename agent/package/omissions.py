"""What lies under the Java roots, and would not be in the publication. All of it blocks."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePosixPath

from agent.errors import PackageError
from agent.package.declarations import LANGUAGES, classes_of
from agent.package.export import Export
from agent.package.sources import jar_entries

_NAMED = 5
_NO_RESOURCE = re.compile(
    r"(.*/)?(\..*|doc-files/.*|(package|overview)\.html|(README|LICEN[CS]E|NOTICE|COPYING)[^/]*"
    r"|CMakeLists\.txt|Makefile|BUILD|OWNERS|AndroidManifest\.xml|(gradle|local)[^/]*\.properties)"
    r"|.*\.(java|kts|gradle|md|pro|iml|cmake|mk|bazel|bp|gn|sh|py|in|[chS]|cc|[ch]pp|cxx|rsh)"
)


def check_roots(
    source: Export, roots: Sequence[str], written: Collection[str], jars: Sequence[Path]
) -> list[str]:
    """Raises for sources whose classes no jar holds, and returns warnings about resources.

    `written` are the Java files, by path below their root.
    """
    shipped = {entry for jar in jars for entry in jar_entries(jar)}
    prebuilt = {name.removesuffix(".class") for name in shipped if name.endswith(".class")}
    # The Java that `aidl` generates is often committed beside its source.
    with_java = prebuilt | {name.removesuffix(".java") for name in written}
    lacking, resources = {}, set()
    for root in roots:
        for name, path in source.folder("java", root, tuple(LANGUAGES)).items():
            held = with_java if name.endswith(".aidl") else prebuilt
            absent = [each[0] for each in classes_of(path) if held.isdisjoint(each)]
            if absent or (not jars and is_uncompiled(name)):
                lacking[str(PurePosixPath(root, name))] = absent
        names = _resources(source.tree / root, written)
        resources |= {str(PurePosixPath(root, name)) for name in names if name not in shipped}
    if lacking:
        classes = [each.replace("/", ".") for absent in lacking.values() for each in absent]
        lack = f" No jar in `jars` holds {_some(classes)}." if jars else ""
        raise PackageError(refusal(lacking, lack))
    if not resources:
        return []
    return [
        f"Files under the Java roots are not packaged: {_some(resources)}. If the classes load "
        "them as resources, put them in a jar and name it in `jars`; otherwise move them."
    ]


def is_uncompiled(path: str) -> bool:
    """Whether its name alone shows that a file needs a jar. For other languages, it is read."""
    return LANGUAGES.get(PurePosixPath(path).suffix) not in (None, "AIDL", "RenderScript")


def refusal(paths: Collection[str], detail: str = "") -> str:
    languages = sorted({LANGUAGES[path[path.rindex(".") :]] for path in paths})
    return (
        f"aar-agent does not compile {' or '.join(languages)}, so the classes of {_some(paths)} "
        f"would be missing.{detail} Compile them elsewhere and name the jar in `jars`, "
        "or move the files out of the `java` roots."
    )


def _resources(root: Path, written: Collection[str]) -> Iterable[str]:
    """A root such as `.` holds much else, so only the usual places of resources count."""
    packages = {f"{folder}/" for name in written if (folder := os.path.dirname(name))}
    places = ("META-INF/", *packages)
    for folder, _, names in os.walk(root):
        for name in (os.path.relpath(os.path.join(folder, each), root) for each in names):
            likely = name.startswith(places) or name.endswith(".properties")
            if likely and not name.endswith(tuple(LANGUAGES)) and not _NO_RESOURCE.fullmatch(name):
                yield name


def _some(paths: Collection[str]) -> str:
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return ", ".join(sorted(paths)[:_NAMED]) + more
