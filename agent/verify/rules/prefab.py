"""The rule on the Prefab package, which an app's native build reads."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agent.verify.aar import Library
from agent.verify.app import App
from agent.verify.rules.registry import Gate, Hit, rule
from agent.verify.system import TARGETS

_STL = re.compile(r"none|system|(c\+\+|gnustl|stlport)_(shared|static)")
_VARIANT = re.compile(r"(prefab/modules/[^/]+)/libs/android\.[^/]+")


def _document(app: App, path: str) -> dict[str, Any] | None:
    try:
        value = json.loads(app.aar.documents.get(path, b""))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _package_problems(package: dict[str, Any]) -> Iterator[str]:
    if package.get("schema_version") not in (1, 2):
        yield "schema_version is not 1 or 2"
    if not isinstance(package.get("name"), str):
        yield "name is missing"
    if not isinstance(package.get("dependencies"), list):
        yield "dependencies is not a list"
    version = package.get("version")
    if version is not None and not re.fullmatch(r"\d+(\.\d+){0,3}", str(version)):
        yield "version is not one to four numbers with dots"


def _library_name(app: App, module: str) -> str:
    settings = _document(app, f"{module}/module.json") or {}
    android = settings.get("android")
    override = android.get("library_name") if isinstance(android, dict) else None
    return str(override or settings.get("library_name") or f"lib{module.rpartition('/')[2]}")


def _variant_problems(app: App, folder: str, name: str, about: dict[str, Any]) -> Iterator[str]:
    abi, api, stl = str(about.get("abi")), about.get("api"), str(about.get("stl"))
    if abi not in TARGETS:
        yield f"abi is {abi}, which is not an ABI"
        return
    if not isinstance(api, int) or not isinstance(about.get("ndk"), int):
        yield "api and ndk are not both numbers"
    elif api > (floor := app.floor(abi)):
        yield f"User has minSdkVersion {floor} but library was built for {api}"
    if not _STL.fullmatch(stl):
        yield f"stl is {stl}, which Prefab does not know"
    files = [f"{name}.a"] if about.get("static") else [f"{name}.so"]
    if (_document(app, "prefab/prefab.json") or {}).get("schema_version") == 1:
        files = [f"{name}.so", f"{name}.a"]  # that schema goes by what is there
    if not any(f"{folder}/{file}" in app.aar.entries for file in files):
        yield f"{files[0]} is not beside abi.json"
    elif library := app.aar.natives.get(f"{folder}/{files[0]}"):
        yield from _disagreements(library, abi, stl)


def _disagreements(library: Library, abi: str, stl: str) -> Iterator[str]:
    elf, target = library.elf, TARGETS[abi]
    if elf is None:
        yield f"{library.name} {library.error}"
    elif (elf.bits, elf.machine) != (target.bits, target.machine):
        yield f"{library.name} is not built for {abi}"
    elif "libc++_shared.so" in elf.needed and stl != "c++_shared":
        yield f"stl is {stl}, but {library.name} needs libc++_shared.so"


def _problems(app: App) -> Iterator[tuple[str, str]]:
    entries = [name for name in app.aar.entries if name.startswith("prefab/")]
    variants = {match[0]: match[1] for name in entries if (match := _VARIANT.match(name))}
    documents = [f"{folder}/abi.json" for folder in variants]
    documents += (
        name for name in entries if re.fullmatch(r"prefab/modules/[^/]+/module\.json", name)
    )
    for path in ["prefab/prefab.json", *documents] if entries else ():
        if _document(app, path) is None:
            yield path, "it is missing or is not a JSON object"
    if (package := _document(app, "prefab/prefab.json")) is not None:
        yield from (("prefab/prefab.json", text) for text in _package_problems(package))
    for folder, module in variants.items():
        if (about := _document(app, f"{folder}/abi.json")) is not None:
            for text in _variant_problems(app, folder, _library_name(app, module), about):
                yield f"{folder}/abi.json", text


@rule("PREFAB", Gate.IF_OWN, "Make the files under prefab/ describe the libraries beside them.")
def prefab(app: App) -> Iterator[Hit]:
    """The Prefab package does not parse, lacks a library that it declares, or contradicts it."""
    for path, problem in _problems(app):
        message = f"An app's native build cannot use the Prefab package: {problem}"
        yield Hit(path, message, "error" if app.policy.own else "warning")
