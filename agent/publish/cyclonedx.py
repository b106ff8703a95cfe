"""The bill of materials, in CycloneDX 1.6, and reading ours back.

It has no time, and its serial number comes from its content, so a rebuild gives the same bytes.
"""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agent import __version__, files
from agent.publish.facts import Facts, NativeLibrary, Tool, UsedDependency, as_json

Json = dict[str, Any]
_PREFIX = "aar-agent:"  # of our properties


def render_bom(facts: Facts) -> bytes:
    tools = [
        {"type": "application", "name": tool.name, "version": tool.version} for tool in facts.tools
    ]
    agent = {"type": "application", "name": "aar-agent", "version": __version__}
    direct = [each.purl for each in facts.dependencies if each.is_direct]
    shipped = [library.path for library in facts.libraries]
    content = {
        "metadata": {"tools": {"components": [agent]}, "component": _publication(facts)},
        "components": [*map(_library, facts.libraries), *map(_dependency, facts.dependencies)],
        "dependencies": [{"ref": facts.purl, "dependsOn": [*shipped, *direct]}],
        "formulation": [{"bom-ref": "toolchain", "components": tools}],
    }
    serial = uuid.uuid5(uuid.NAMESPACE_URL, files.digest(content))
    head = {"bomFormat": "CycloneDX", "specVersion": "1.6", "serialNumber": serial.urn}
    return as_json({**head, "version": 1, **content})


def _publication(facts: Facts) -> Json:
    coordinates, source = facts.coordinates, facts.source
    return {
        "type": "library",
        "bom-ref": facts.purl,
        "group": coordinates.group,
        "name": coordinates.artifact,
        "version": coordinates.version,
        "purl": facts.purl,
        "hashes": _hashes(next(iter(facts.files.values()))),
        "licenses": [{"license": {"name": n, "url": url}} for n, url in facts.licenses.items()],
        "externalReferences": [{"type": "vcs", "url": source.url}] if source.url else None,
        "properties": _properties(
            {
                "commit": source.commit,
                "ref": source.ref,
                "uncommitted": source.uncommitted and "true",
            }
        ),
    }


def _library(library: NativeLibrary) -> Json:
    return {
        "type": "library",
        "bom-ref": library.path,
        "name": library.name,
        "hashes": _hashes(library.sha256),
        "properties": _properties(
            {"path": library.path, "abi": library.abi, "build-id": library.build_id}
        ),
    }


def _dependency(dependency: UsedDependency) -> Json:
    return {
        "type": "library",
        "bom-ref": dependency.purl,
        "group": dependency.group,
        "name": dependency.artifact,
        "version": dependency.version,
        "purl": dependency.purl,
        "hashes": _hashes(dependency.sha256),
        "properties": _properties({"scope": dependency.scope}),
    }


def _hashes(sha256: str | None) -> list[Json]:
    return [{"alg": "SHA-256", "content": sha256}] if sha256 else []


def _properties(values: Mapping[str, object]) -> list[Json]:
    return [{"name": _PREFIX + name, "value": value} for name, value in values.items() if value]


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Where a publication came from, and what it ships."""

    commit: str | None = None
    ref: str | None = None
    repository: str | None = None
    uncommitted: bool = False
    toolchain: tuple[str, ...] = ()
    libraries: tuple[NativeLibrary, ...] = ()


def read_bom(document: bytes) -> Summary:
    """Raises `ValueError` unless `render_bom` has written it."""
    try:
        bom = json.loads(document)
        publication = bom["metadata"]["component"]
        source = _properties_of(publication)
        tools = bom["formulation"][0].get("components", ())
        return Summary(
            commit=source["commit"],
            ref=source["ref"],
            repository=next((r["url"] for r in publication.get("externalReferences", ())), None),
            uncommitted="uncommitted" in source,
            toolchain=tuple(str(Tool(tool["name"], tool.get("version", ""))) for tool in tools),
            libraries=tuple(
                NativeLibrary(own["path"], each["hashes"][0]["content"], own.get("build-id"))
                for each in bom.get("components", ())
                if "path" in (own := _properties_of(each))
            ),
        )
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"not a bill of materials of ours: {error!r}") from None


def _properties_of(component: Json) -> dict[str, str]:
    return {p["name"].removeprefix(_PREFIX): p["value"] for p in component.get("properties", ())}
