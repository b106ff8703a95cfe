"""The POM."""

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


def render_pom(
    coordinates: Coordinates, packaging: str, pom: Pom, dependencies: Sequence[Dependency]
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
            "url": scm.url,
        },
        "dependencyManagement": {"dependencies": _listed(d for d in dependencies if d.is_bom)},
        "dependencies": _listed(each for each in dependencies if not each.is_bom),
    }
    return serialise(fill(Element("project", _ATTRIBUTES), project))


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
