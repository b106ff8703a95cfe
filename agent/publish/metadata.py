"""Both levels of maven-metadata.xml: an artifact's versions, and a snapshot's newest build."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from agent.model import Coordinates
from agent.publish.layout import Publication, Stamp
from agent.publish.versions import in_order
from agent.publish.xml import fill, serialise


def for_artifact(group: str, artifact: str, versions: Iterable[str]) -> bytes:
    """`release` is the highest release. Maven names the last one deployed, even a backport."""
    ordered = in_order(set(versions))
    releases = [version for version in ordered if not version.endswith("-SNAPSHOT")]
    versioning = {
        "latest": ordered[-1],
        "release": releases[-1] if releases else None,
        "versions": {"version": ordered},
        "lastUpdated": datetime.now(UTC).strftime("%Y%m%d%H%M%S"),
    }
    document = {"groupId": group, "artifactId": artifact, "versioning": versioning}
    return serialise(fill(Element("metadata"), document))


def for_snapshot(publication: Publication) -> bytes:
    coordinates, stamp = publication.coordinates, publication.stamp
    assert stamp
    updated = stamp.timestamp.replace(".", "")
    kinds = sorted((file.classifier or "", file.extension) for file in publication.files)
    value = publication.file_version
    files = [
        {"classifier": classifier, "extension": extension, "value": value, "updated": updated}
        for classifier, extension in kinds
    ]
    document: dict[str, Any] = {
        "groupId": coordinates.group,
        "artifactId": coordinates.artifact,
        "version": coordinates.version,
        "versioning": {
            "snapshot": {"timestamp": stamp.timestamp, "buildNumber": stamp.build},
            "lastUpdated": updated,
            "snapshotVersions": {"snapshotVersion": files},
        },
    }
    return serialise(fill(Element("metadata", modelVersion="1.1.0"), document))


def versions_in(document: bytes) -> set[str]:
    """Like `stamp_in`, raises ValueError if the document is not Maven metadata."""
    found = _parse(document).iterfind("{*}versioning/{*}versions/{*}version")
    return {version for element in found if (version := (element.text or "").strip())}


def stamp_in(document: bytes) -> Stamp | None:
    root = _parse(document)
    timestamp = root.findtext("{*}versioning/{*}snapshot/{*}timestamp", "").strip()
    build = root.findtext("{*}versioning/{*}snapshot/{*}buildNumber") or "0"
    return Stamp(timestamp, int(build)) if timestamp else None


def with_version(document: bytes | None, coordinates: Coordinates) -> bytes:
    """An artifact's metadata, listing this version too. Unchanged if it did already."""
    known = set() if document is None else versions_in(document)
    if document and coordinates.version in known:
        return document
    return for_artifact(coordinates.group, coordinates.artifact, {*known, coordinates.version})


def with_build(document: bytes | None, publication: Publication) -> bytes:
    """A snapshot's metadata, naming this build. Unchanged if it did, or names a newer one."""
    current = None if document is None else stamp_in(document)
    if document and current and publication.stamp and current >= publication.stamp:
        return document
    return for_snapshot(publication)


def _parse(document: bytes) -> Element:
    try:
        root = ElementTree.fromstring(document)
    except (ElementTree.ParseError, LookupError) as error:  # the latter: an unknown encoding
        raise ValueError(str(error)) from None
    if root.tag.rpartition("}")[2] != "metadata":
        raise ValueError("its root element is not <metadata>")
    return root
