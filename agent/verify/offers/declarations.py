"""What a manifest adds to an app's, and what the AAR asks of the app."""

import re
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

from agent.verify.manifest import api_level
from agent.verify.offers.difference import Difference, Verdict
from agent.verify.offers.resources import parse_xml

Declarations = dict[str, dict[str, str]]  # the attributes of each element, by its path

_LEVELS = "API levels"
_DEMANDS = ("minSdkVersion", "minCompileSdk")
_COMPONENTS = {"application", "activity", "activity-alias", "service", "receiver", "provider"}
_COMPONENTS |= {"instrumentation"}
_CLASS_ATTRIBUTES = ("name", "targetActivity", "parentActivityName", "backupAgent")
_CONTAINERS = ("application", "queries", "intent", "intent-filter")
_MEANINGLESS = re.compile(r"\{http://schemas.android.com/tools}(ignore|targetApi)")
_DEEPEST = 8


def declarations_of(manifest: bytes, metadata: str) -> Declarations:
    """`metadata` is aar-metadata.properties."""
    compile_sdk = re.search(r"(?m)^minCompileSdk\s*=\s*(\S+)", metadata)
    levels = {"minSdkVersion": "1", "minCompileSdk": compile_sdk[1] if compile_sdk else "1"}
    found = {_LEVELS: levels}
    if (root := parse_xml(manifest)) is None:
        return found
    if package := root.get("package", ""):
        found[f"package {package}"] = {}
    for element in root:
        if element.tag == "uses-sdk":
            levels |= _attributes(element, package)
        else:
            for path, attributes in _flattened(element, package, "", _DEEPEST):
                found.setdefault(path, {}).update(attributes)
    return found


def _flattened(
    element: Element, package: str, above: str, depth: int
) -> Iterator[tuple[str, dict[str, str]]]:
    attributes = _attributes(element, package)
    if element.tag in _CONTAINERS:
        path = f"{above}{element.tag}"
    elif "name" in attributes:
        path = f"{above}{element.tag} {attributes.pop('name')}"
    else:  # such as <data>, which is nothing but its attributes
        words = " ".join(f"{name}={value}" for name, value in sorted(attributes.items()))
        path, attributes = f"{above}{element.tag} {words}".rstrip(), {}
    if attributes or element.tag not in _CONTAINERS:
        yield path, attributes
    for child in element if depth else ():
        yield from _flattened(child, package, f"{path[:500]} > ", depth - 1)


def _attributes(element: Element, package: str) -> dict[str, str]:
    pairs = (pair for pair in element.attrib.items() if not _MEANINGLESS.fullmatch(pair[0]))
    found = {name.rpartition("}")[2]: value.strip() for name, value in pairs}
    for name in found.keys() & _CLASS_ATTRIBUTES if element.tag in _COMPONENTS else ():
        if found[name].startswith(".") or re.fullmatch(r"\w+", found[name]):
            found[name] = f"{package[:500]}.{found[name].removeprefix('.')}"
    return found


def compare(old: Declarations, new: Declarations) -> Iterator[Difference]:
    yield from _compare_levels(old[_LEVELS], new[_LEVELS])
    for path in (old.keys() | new.keys()) - {_LEVELS}:
        before, after = old.get(path), new.get(path)
        if (before is None or after is None) and not path.endswith(_CONTAINERS):
            yield Difference("missing" if after is None else "added", "manifest", path)
        else:
            yield from _compare_attributes(path, before or {}, after or {})


def _compare_attributes(
    path: str, old: Mapping[str, str], new: Mapping[str, str]
) -> Iterator[Difference]:
    for key in old.keys() | new.keys():
        name, before, after = f"{path}: {key}", old.get(key), new.get(key)
        if before is None or after is None:
            yield Difference("missing" if after is None else "added", "manifest", name)
        elif before != after:
            is_closed = key in ("exported", "enabled") and after == "false"
            verdict: Verdict = "missing" if is_closed else "changed"
            yield Difference(verdict, "manifest", name, f"{before} -> {after}")


def _compare_levels(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[Difference]:
    """A raised demand shuts out apps. The others, such as targetSdkVersion, offer them nothing."""
    for key in old.keys() | new.keys():
        before, after = old.get(key, "none"), new.get(key, "none")
        if before != after:
            is_raised = key in _DEMANDS and api_level(after) > api_level(before)
            verdict: Verdict = "missing" if is_raised else "changed"
            yield Difference(verdict, "manifest", key, f"{before} -> {after}")
