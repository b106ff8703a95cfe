"""The POM."""

from collections.abc import Sequence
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
        "dependencies": {"dependency": [_dependency(entry) for entry in dependencies]},
    }
    return serialise(fill(Element("project", _ATTRIBUTES), project))


def _dependency(dependency: Dependency) -> dict[str, str | None]:
    fields = dependency.model_dump()
    return {"groupId": fields.pop("group"), "artifactId": fields.pop("artifact"), **fields}
