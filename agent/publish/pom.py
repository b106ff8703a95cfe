"""The POM."""

import re
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from agent.config.pom import Dependency, Pom, Scm
from agent.model import Coordinates
from agent.publish.xml import fill, serialise

_NAMESPACE = "http://maven.apache.org/POM/4.0.0"
_ATTRIBUTES = {
    "xmlns": _NAMESPACE,
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:schemaLocation": f"{_NAMESPACE} https://maven.apache.org/xsd/maven-4.0.0.xsd",
}
_TAG = re.compile(rb"    <tag>([0-9a-f]+)</tag>\n")


def render_pom(
    coordinates: Coordinates,
    packaging: str,
    pom: Pom,
    dependencies: Sequence[Dependency],
    commit: str | None = None,
) -> bytes:
    scm = pom.scm or Scm()
    project = {
        "modelVersion": "4.0.0",
        "groupId": coordinates.group,
        "artifactId": coordinates.artifact,
        "version": coordinates.version,
        "packaging": packaging,
        "name": pom.name,
        "description": pom.description,
        "url": pom.url,
        "organization": pom.organization.model_dump() if pom.organization else None,
        "licenses": {"license": [entry.model_dump() for entry in pom.licenses]},
        "developers": {"developer": [entry.model_dump() for entry in pom.developers]},
        "scm": {
            "connection": scm.connection,
            "developerConnection": scm.developer_connection,
            "tag": commit,
            "url": scm.url,
        },
        "dependencyManagement": {"dependencies": _listed(d for d in dependencies if d.is_bom)},
        "dependencies": _listed(each for each in dependencies if not each.is_bom),
    }
    return serialise(fill(Element("project", _ATTRIBUTES), project))


def commit_in(document: bytes) -> str | None:
    """Of a POM that `render_pom` wrote."""
    return found[1].decode() if (found := _TAG.search(document)) else None


def without_commit(document: bytes) -> bytes:
    """What `render_pom` would have written without one."""
    return _TAG.sub(b"", document).replace(b"  <scm>\n  </scm>\n", b"")


def _listed(dependencies: Iterable[Dependency]) -> dict[str, object]:
    return {"dependency": [_dependency(each) for each in dependencies]}


def _dependency(dependency: Dependency) -> dict[str, object]:
    excluded = (each.split(":") for each in dependency.exclusions)
    return {
        "groupId": dependency.group,
        "artifactId": dependency.artifact,
        "version": dependency.version,
        "type": "pom" if dependency.is_bom else dependency.type,
        "classifier": dependency.classifier,
        "scope": dependency.scope,
        "exclusions": {"exclusion": [{"groupId": g, "artifactId": a} for g, a in excluded]},
    }
