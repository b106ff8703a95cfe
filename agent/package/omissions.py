"""What lies under the Java roots, and would not be in the publication. All of it blocks."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from agent.errors import PackageError
from agent.package.declarations import LANGUAGES, classes_of
from agent.package.export import Export
from agent.package.sources import jar_entries

_NAMED = 5
_NOT_COMPILED = tuple(suffix for suffix in LANGUAGES if suffix != ".kt")
_NO_RESOURCE = re.compile(
    r"(.*/)?(\..*|doc-files/.*|(package|overview)\.html|(README|LICEN[CS]E|NOTICE|COPYING)[^/]*"
    r"|CMakeLists\.txt|Makefile|BUILD|OWNERS|AndroidManifest\.xml|(gradle|local)[^/]*\.properties)"
    r"|.*\.(java|kts|gradle|md|pro|iml|cmake|mk|bazel|bp|gn|sh|py|in|[chS]|cc|[ch]pp|cxx|rsh)"
)


def prebuilt_kotlin(kotlin: Mapping[str, Path], jars: Sequence[Path]) -> dict[str, Path]:
    """The Kotlin files that are not compiled, because the jars hold their classes."""
    held, found, classless = _classes_in(jars), dict[str, Path](), dict[str, Path]()
    for name, path in kotlin.items() if jars else ():
        classes = classes_of(path)
        absent = [each[0] for each in classes if held.isdisjoint(each)]
        if 0 < len(absent) < len(classes):
            raise PackageError(
                f"`jars` holds some classes of {name}, but not {_some(absent).replace('/', '.')}. "
                "Renew the jar, or remove it from `jars` to have the Kotlin compiled."
            )
        if not absent:
            (found if classes else classless)[name] = path
    # A file of type aliases matters only to other Kotlin that is compiled.
    return found | classless if len(found) + len(classless) == len(kotlin) else found


def check_roots(
    source: Export,
    roots: Sequence[str],
    compiled: Collection[str],
    jars: Sequence[Path],
    packaged: Collection[str] = (),
) -> list[str]:
    """Raises for sources whose classes no jar holds, and returns warnings about resources.

    The `compiled` sources and the `packaged` resources are named by path below their root.
    """
    shipped = {*packaged, *(entry for jar in jars for entry in jar_entries(jar))}
    prebuilt = _classes_in(jars)
    with_java = prebuilt | {name.removesuffix(".java") for name in compiled}
    lacking, resources = {}, set()
    for root in roots:
        for name, path in source.folder("java", root, _NOT_COMPILED).items():
            held = with_java if name.endswith(".aidl") else prebuilt
            if absent := [each[0] for each in classes_of(path) if held.isdisjoint(each)]:
                lacking[str(PurePosixPath(root, name))] = absent
        names = _resources(source.tree / root, compiled)
        resources |= {str(PurePosixPath(root, name)) for name in names if name not in shipped}
    if lacking:
        raise PackageError(_refusal(lacking, bool(jars)))
    if not resources:
        return []
    return [
        f"Files under the Java roots are not packaged: {_some(resources)}. If the classes load "
        "them as resources, move them to a folder that `java_resources` names."
    ]


def _classes_in(jars: Sequence[Path]) -> set[str]:
    entries = (entry for jar in jars for entry in jar_entries(jar))
    return {name.removesuffix(".class") for name in entries if name.endswith(".class")}


def _refusal(lacking: Mapping[str, list[str]], has_jars: bool) -> str:
    languages = sorted({LANGUAGES[path[path.rindex(".") :]] for path in lacking})
    missing = f"the classes of {_some(lacking)} would be missing."
    if languages == ["AIDL"]:
        return f"Unless `aidl` names their folder, {missing} Add it."
    classes = [each.replace("/", ".") for absent in lacking.values() for each in absent]
    detail = f" No jar in `jars` holds {_some(classes)}." if has_jars else ""
    return (
        f"aar-agent does not compile {' or '.join(languages)}, so {missing}{detail} "
        'Use recipe = "gradle", or move the files out of the `java` roots.'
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
