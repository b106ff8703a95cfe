"""All that an AAR offers besides its exports, and how two such lists differ."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from agent.verify import manifest
from agent.verify.aar import METADATA, Aar
from agent.verify.offers import api, declarations, resources, rules
from agent.verify.offers.difference import Difference, Verdict

Offers = dict[str, Any]  # by kind; fit for JSON

KINDS = (
    *("classes", "members", "libraries", "exports", "resources", "assets", "Java resources"),
    *("AIDL", "prefab", "headers", "manifest", "keep rules", "other files"),
)
_FOLDERS = {"jni": "libraries", "assets": "assets", "aidl": "AIDL", "prefab": "prefab"}
_FOLDERS |= {"headers": "headers"}
# These count by what they hold.
_OPENED = re.compile(
    rf"classes\.jar|libs/[^/]+\.jar|R\.txt|proguard\.txt|{manifest.NAME}|{METADATA}"
    rf"|META-INF/MANIFEST\.MF|{resources.FILE.pattern}"
)


def offers_of(aar: Aar) -> Offers:
    def text(name: str) -> str:
        return aar.documents.get(name, b"").decode("utf-8-sig", "replace")

    offers: Offers = {kind: {} for kind in KINDS if kind not in ("members", "exports")}
    for path, checksum in aar.checksums.items():
        folder, _, name = path.partition("/")
        if name and folder in _FOLDERS:
            offers[_FOLDERS[folder]][name] = checksum
        elif checksum and not _OPENED.fullmatch(path):  # Gradle also packs files that are empty
            offers["other files"][path] = checksum
    for path, checksum in aar.java_resources.items():
        # Kotlin names this file after the build's module, and reads any.
        name = re.sub(r"^META-INF/.*\.kotlin_module$", "META-INF/*.kotlin_module", path)
        if name != "META-INF/MANIFEST.MF":
            offers["Java resources"][name] = checksum
    with suppress(ValueError, LookupError, TypeError, RecursionError):  # the gate's business
        offers["prefab"][f"package {json.loads(text('prefab/prefab.json'))['name']}"] = 0
    return offers | {
        "classes": api.api_of({name: each.outline for name, each in aar.classes.items()}),
        "resources": resources.without_borrowed(aar.resources),
        "manifest": declarations.declarations_of(
            aar.documents.get(manifest.NAME, b""), text(METADATA)
        ),
        "keep rules": rules.rules_in(text("proguard.txt")),
    }


def compare(old: Offers, new: Offers) -> Iterator[Difference]:
    """Only of the kinds that both know."""
    for kind in old.keys() & new.keys():
        if kind == "classes":
            yield from api.compare(old[kind], new[kind])
        elif kind == "manifest":
            yield from declarations.compare(old[kind], new[kind])
        elif kind == "resources":
            yield from _without_echoes(list(_by_name(kind, old[kind], new[kind])))
        else:
            yield from _by_name(kind, old[kind], new[kind])


def _by_name(kind: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Difference]:
    for name in old.keys() | new.keys():
        if old.get(name) != new.get(name):
            verdict: Verdict = "changed" if name in old else "added"
            yield Difference(verdict if name in new else "missing", kind, name)


def _without_echoes(found: list[Difference]) -> Iterator[Difference]:
    """A field of R that comes or goes with its resource is not worth a line of its own."""
    told = {(each.verdict, resources.symbol_of(each.name)) for each in found if "/" in each.name}
    return (each for each in found if (each.verdict, each.name) not in told)
